//! The Kubernetes API client. Kinds that plugins choose are sent as raw JSON. Kinds that are known
//! at compile time go through [`Typed`].

mod directives;
mod discovery;
mod throttle;
mod typed;
mod watch;

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use http::{HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use tagwire_core::{
    ApiError,
    object::{Kind, Resource},
    rate_limit::{TokenBucket, retry_after},
    text::printable,
};
use tokio::time::Instant;

use self::throttle::Throttle;
pub use self::{
    typed::Typed,
    watch::{Change, Watcher},
};

const LOG: &str = "tagwire::api";

type Request = http::Request<Vec<u8>>;

/// Turns off field validation. By default the server checks for unknown fields, but it only returns
/// warnings, which tagwire does not read.
const WRITE_PARAMETERS: &str = "fieldManager=tagwire&fieldValidation=Ignore";

/// Longer than an admission webhook may take.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);

const ATTEMPTS_WHILE_THROTTLED: u32 = 5;

/// The kind of write request to send with a raw JSON body.
#[derive(Clone, Copy, Debug)]
pub enum Verb {
    /// A POST.
    Create,
    /// A JSON Patch.
    JsonPatch,
    /// A JSON merge patch.
    MergePatch,
    /// A DELETE.
    Delete,
}

impl Verb {
    fn request(self, path: &str, body: Vec<u8>) -> Result<Request, ApiError> {
        let (method, content_type) = match self {
            Self::Create => (Method::POST, "application/json"),
            Self::JsonPatch => (Method::PATCH, "application/json-patch+json"),
            Self::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Self::Delete => (Method::DELETE, "application/json"),
        };
        let request = http::Request::builder().method(method).uri(path);
        request.header(header::CONTENT_TYPE, content_type).body(body).map_err(not_sent)
    }
}

/// A client that gives every request a deadline and retries only throttled requests.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    config: Arc<kube::Config>,
    resources: Arc<Mutex<HashMap<Kind, Arc<Resource>>>>,
    throttle: Arc<Mutex<Throttle>>,
}

impl Api {
    /// A client for the cluster in `config`.
    pub fn new(mut config: kube::Config) -> Result<Self, kube::Error> {
        // kube would retry even a POST, and for minutes. The work queues decide about retries.
        config.default_retry = false;
        let agent = HeaderValue::from_static(concat!("tagwire/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        Self::connect(Arc::new(config))
    }

    fn connect(config: Arc<kube::Config>) -> Result<Self, kube::Error> {
        let client = kube::Config::clone(&config).try_into()?;
        Ok(Self { client, config, resources: Arc::default(), throttle: Arc::default() })
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The JSON at `path`, or `None` for a 404.
    pub async fn get(&self, path: &str) -> Result<Option<String>, ApiError> {
        let request = http::Request::get(path).body(Vec::new()).map_err(not_sent)?;
        ignore_not_found(self.send_read(&request).await)
    }

    /// Sends `body` to `path` under the field manager `tagwire`, and returns the answer's JSON.
    pub async fn write(&self, verb: Verb, path: &str, body: Vec<u8>) -> Result<String, ApiError> {
        self.send_write(&verb.request(path, body)?).await
    }

    /// Waits until a write may be sent.
    pub async fn write_permit(&self) -> WritePermit<'_> {
        let wait = self.throttle.lock().cap.as_mut().map(|cap| cap.reserve(Instant::now()));
        if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
            tokio::time::sleep(wait).await;
        }
        self.wait_while_paused().await;
        WritePermit(self)
    }

    /// From now on, sends at most this many writes a second.
    pub fn cap_writes(&self, per_second: NonZeroU32) {
        self.throttle.lock().cap =
            Some(TokenBucket::new(Duration::from_secs(1) / per_second.get(), 1));
    }

    /// Refuses every write from `end` on, unless a later call moves `end`. Leader election uses
    /// this to stop writes when the leader's term ends.
    pub fn allow_writes_until(&self, end: Instant) {
        self.throttle.lock().writes_allowed_until = Some(end);
    }

    /// A client for the same cluster that shares nothing with this one: no connection, throttling
    /// pause, write cap or write deadline. Its background task runs on the current runtime.
    pub(crate) fn independent(&self) -> Result<Self, kube::Error> {
        Self::connect(Arc::clone(&self.config))
    }

    /// How many requests the server has throttled.
    pub fn times_throttled(&self) -> u64 {
        self.throttle.lock().times_throttled
    }

    async fn send_read(&self, request: &Request) -> Result<String, ApiError> {
        let attempt = || async {
            self.wait_while_paused().await;
            self.send(request.clone()).await
        };
        retry_while_throttled(attempt).await
    }

    async fn send_write(&self, request: &Request) -> Result<String, ApiError> {
        retry_while_throttled(|| async { self.write_permit().await.send(request.clone()).await })
            .await
    }

    async fn wait_while_paused(&self) {
        let paused_until = || self.throttle.lock().paused_until(Instant::now());
        while let Some(until) = paused_until() {
            tokio::time::sleep_until(until).await;
        }
    }

    async fn send(&self, mut request: Request) -> Result<String, ApiError> {
        request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        let exchange = async {
            let (head, body) = self.client.send(request.map(Into::into)).await?.into_parts();
            Ok((head, body.collect_bytes().await?))
        };
        let answer = tokio::time::timeout(REQUEST_TIMEOUT, exchange).await;
        let (head, body) = answer.map_err(|_| ApiError::Timeout)?.map_err(from_kube)?;
        if head.status.is_success() {
            self.throttle.lock().reset_backoff();
            return String::from_utf8(body.into()).map_err(ApiError::decode);
        }

        let status = serde_json::from_slice::<kube::core::Status>(&body).ok();
        // API Priority and Fairness answers in plain text. A 429 with a Status concerns only this
        // request: a tenant's admission webhook or disruption budget must not be able to pause all
        // requests.
        if head.status == StatusCode::TOO_MANY_REQUESTS && status.is_none() {
            if let Some(pause) =
                self.throttle.lock().throttled(retry_after(&head.headers), Instant::now())
            {
                tracing::warn!(target: LOG, ?pause, "the API server is throttling requests");
            }
            return Err(ApiError::Throttled);
        }
        let message = status.map_or_else(
            || String::from_utf8_lossy(&body).trim().to_owned(),
            |status| status.message,
        );
        Err(ApiError::refused(head.status.as_u16(), &message))
    }
}

/// Permission to send one write immediately.
pub struct WritePermit<'a>(&'a Api);

impl WritePermit<'_> {
    /// Like [`Api::write`], but it does not wait and does not retry.
    pub async fn write(self, verb: Verb, path: &str, body: Vec<u8>) -> Result<String, ApiError> {
        self.send(verb.request(path, body)?).await
    }

    async fn send(self, mut request: Request) -> Result<String, ApiError> {
        let uri = request.uri();
        let uri = match uri.query().unwrap_or_default().trim_start_matches('&') {
            "" => format!("{}?{WRITE_PARAMETERS}", uri.path()),
            query => format!("{}?{WRITE_PARAMETERS}&{query}", uri.path()),
        };
        *request.uri_mut() = uri.try_into().map_err(not_sent)?;
        if self.0.throttle.lock().is_term_over(Instant::now()) {
            return Err(ApiError::NotLeading);
        }
        self.0.send(request).await
    }
}

fn ignore_not_found<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(ApiError::Refused { code: 404, .. }) => Ok(None),
        answer => answer.map(Some),
    }
}

fn from_kube(error: kube::Error) -> ApiError {
    match error {
        kube::Error::Api(status) => ApiError::refused(status.code, &status.message),
        kube::Error::SerdeError(error) => ApiError::decode(error),
        error => not_sent(error),
    }
}

fn not_sent(error: impl Into<anyhow::Error>) -> ApiError {
    ApiError::Unreachable(printable(&error.into().root_cause().to_string(), 512))
}

/// A throttled request was certainly not carried out, so it is safe to repeat.
async fn retry_while_throttled<F: Future<Output = Result<String, ApiError>>>(
    attempt: impl Fn() -> F,
) -> Result<String, ApiError> {
    for _ in 1..ATTEMPTS_WHILE_THROTTLED {
        match attempt().await {
            Err(ApiError::Throttled) => {}
            answer => return answer,
        }
    }
    attempt().await
}
