//! Posts notifications to the endpoints that the operator has configured.
//!
//! An endpoint's URL is a secret. No error here contains a URL, or any part of a response body.

pub(crate) mod chat;

use std::time::Duration;

use http::{StatusCode, header};
use reqwest::{Certificate, Client, redirect};
use serde_json::{Value, json};
use tagwire_core::{
    WeakMap,
    input::Confidential,
    object::Object,
    plan::Notification,
    rate_limit::{Backoff, retry_after},
};
use tagwire_plugin::{Endpoint, Format, Plugin};
use tagwire_source::read_url;
use tokio::sync::{Mutex, Semaphore};

const TIMEOUT: Duration = Duration::from_secs(10);
const ATTEMPTS: u32 = 6;
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
const MAX_RETRY_DELAY: Duration = Duration::from_mins(2);

/// How many notifications may wait for one endpoint. Further ones fail at once.
const BACKLOG: usize = 1000;

pub(crate) const JSON: &str = "application/json";

/// Sends notifications. Each endpoint gets them in order, and different endpoints are served
/// concurrently.
pub struct Notifier {
    client: Client,
    queues: WeakMap<Endpoint, EndpointQueue>,
}

struct EndpointQueue {
    slots: Semaphore,
    send_lock: Mutex<()>,
}

/// Why a notification did not arrive.
#[derive(Debug, thiserror::Error)]
pub enum NotifyError {
    #[error("its URL cannot be read from {0:?}")]
    Address(Confidential),
    #[error("{BACKLOG} notifications are waiting for it already")]
    Backlog,
    #[error("it cannot be reached")]
    Unreachable,
    #[error("it did not answer")]
    NoResponse,
    #[error("it answered HTTP {}", .0.as_u16())]
    Refused(StatusCode),
    #[error("it is not in the plugin's .yaml file")]
    Unknown,
}

impl Notifier {
    /// Creates a notifier that trusts `authorities` as well as the system's certificate
    /// authorities.
    pub fn new(authorities: Vec<Certificate>) -> reqwest::Result<Self> {
        let client = Client::builder()
            .user_agent(concat!("tagwire/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .tls_certs_merge(authorities)
            .timeout(TIMEOUT)
            .build()?;
        Ok(Self { client, queues: WeakMap::default() })
    }

    /// Posts a plugin's `message`.
    pub async fn send(
        &self,
        plugin: &Plugin,
        object: &Object,
        message: &Notification,
    ) -> Result<(), NotifyError> {
        let endpoint =
            plugin.config.endpoints.get(&message.endpoint).ok_or(NotifyError::Unknown)?;
        let queue = self.queues.get(endpoint.clone(), || EndpointQueue {
            slots: Semaphore::new(BACKLOG),
            send_lock: Mutex::new(()),
        });
        let _slot = queue.slots.try_acquire().map_err(|_| NotifyError::Backlog)?;
        let _send_guard = queue.send_lock.lock().await;
        let body = body(endpoint.format, plugin.name(), object, message);
        self.post(&endpoint.address, JSON, &body.to_string()).await
    }

    /// Retries only after failures where the endpoint cannot have acted on the request.
    pub(crate) async fn post(
        &self,
        address: &Confidential,
        media_type: &'static str,
        body: &str,
    ) -> Result<(), NotifyError> {
        let url = read_url(address).await.ok_or_else(|| NotifyError::Address(address.clone()))?;
        let mut failures = 0;
        loop {
            let request = self.client.post(url.clone()).header(header::CONTENT_TYPE, media_type);
            let (failure, delay) = match request.body(body.to_owned()).send().await {
                Ok(response) => match response.status() {
                    code if code.is_success() => return Ok(()),
                    code @ (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) => {
                        (NotifyError::Refused(code), retry_after(response.headers()))
                    }
                    code => return Err(NotifyError::Refused(code)),
                },
                Err(error) if error.is_connect() => (NotifyError::Unreachable, None),
                Err(_) => return Err(NotifyError::NoResponse),
            };
            if failures + 1 == ATTEMPTS {
                return Err(failure);
            }
            let delay = delay.unwrap_or_else(|| BACKOFF.jittered(failures));
            tokio::time::sleep(delay.min(MAX_RETRY_DELAY)).await;
            failures += 1;
        }
    }
}

fn body(format: Format, plugin: &str, object: &Object, message: &Notification) -> Value {
    let mut body = chat::body(format, &message.text);
    if format == Format::Json {
        body["data"] = message.data.clone();
        body["plugin"] = plugin.into();
        body["object"] = json!(object.key());
        body["object"]["uid"] = object.uid().into();
    }
    body
}
