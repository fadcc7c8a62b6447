//! The Kubernetes API server, as raw JSON over kube's client.

mod discovery;
mod watch;

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::{HeaderValue, Method, header};
use parking_lot::Mutex;

pub use self::{discovery::Platform, watch::RawObject};
use crate::{
    object::{Kind, Resource},
    text::printable,
};

/// Longer than an admission webhook may take.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);

/// Why a request got no useful answer.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The server said no.
    #[error("{message} (HTTP {code})")]
    Refused {
        /// The status code.
        code: u16,
        /// The server's explanation.
        message: String,
    },
    /// Discovery does not list the kind.
    #[error("the cluster does not serve {0}")]
    NotServed(Kind),
    /// The kind has no namespaces, and the request must stay in one.
    #[error("{0} is cluster-scoped, and so outside the namespace")]
    ClusterScoped(Kind),
    /// The request may or may not have been carried out.
    #[error("the API server did not answer in time")]
    Timeout,
    /// The connection failed, before or after the request was carried out.
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    /// The answer was not what Kubernetes sends.
    #[error("the API server's answer cannot be read: {0}")]
    Garbled(String),
}

impl ApiError {
    /// The HTTP status code, if the server gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether it will stand until somebody changes the cluster.
    pub fn is_lasting(&self) -> bool {
        matches!(
            self,
            Self::NotServed(_)
                | Self::ClusterScoped(_)
                | Self::Refused { code: 400 | 403..=405, .. }
        )
    }

    /// For an answer that failed to parse.
    pub fn garbled(error: impl std::error::Error) -> Self {
        Self::Garbled(printable(&error.to_string(), 512))
    }

    fn refused(status: &kube::core::Status) -> Self {
        Self::Refused { code: status.code, message: printable(&status.message, 2048) }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::refused(&status),
            kube::Error::SerdeError(error) => Self::garbled(error),
            error => Self::Unreachable(printable(
                &anyhow::Error::new(error).root_cause().to_string(),
                512,
            )),
        }
    }
}

/// A request that changes something.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// A POST.
    Create,
    /// A POST that is checked and then not carried out.
    Trial,
    /// A JSON Patch.
    JsonPatch,
    /// A JSON merge patch.
    MergePatch,
    /// A DELETE.
    Delete,
}

/// A client that gives every request a deadline and repeats none by itself.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    resources: Arc<Mutex<HashMap<Kind, Arc<Resource>>>>,
}

impl Api {
    /// A client for the cluster in `config`.
    pub fn new(mut config: kube::Config) -> Result<Self, kube::Error> {
        // kube would repeat even a POST, and for minutes. The queues decide about retries.
        config.default_retry = false;
        let agent = HeaderValue::from_static(concat!("tagwire/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        Ok(Self { client: config.try_into()?, resources: Arc::default() })
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The JSON at `path`, or `None` for a 404.
    pub async fn get(&self, path: &str) -> Result<Option<String>, ApiError> {
        match self.send(http::Request::get(path), Vec::new()).await {
            Err(ApiError::Refused { code: 404, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The list at `path`, which may have a query.
    pub async fn list<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        serde_json::from_str(&self.send(http::Request::get(path), Vec::new()).await?)
            .map_err(ApiError::garbled)
    }

    /// Sends `body` to `path` under the field manager `tagwire`, and returns the answer's JSON.
    pub async fn change(
        &self,
        change: Change,
        path: &str,
        body: Vec<u8>,
    ) -> Result<String, ApiError> {
        let (method, content_type) = match change {
            Change::Create | Change::Trial => (Method::POST, "application/json"),
            Change::JsonPatch => (Method::PATCH, "application/json-patch+json"),
            Change::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Change::Delete => (Method::DELETE, "application/json"),
        };
        let dry_run = if matches!(change, Change::Trial) { "&dryRun=All" } else { "" };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{path}?fieldManager=tagwire{dry_run}"));
        self.send(request.header(header::CONTENT_TYPE, content_type), body).await
    }

    async fn send(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<String, ApiError> {
        let request = request.header(header::ACCEPT, "application/json").body(body);
        let answer = self.client.request_text(request.map_err(kube::Error::HttpError)?);
        Ok(tokio::time::timeout(REQUEST_TIMEOUT, answer).await.map_err(|_| ApiError::Timeout)??)
    }
}
