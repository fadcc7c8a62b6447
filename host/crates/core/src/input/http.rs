//! Reads from the HTTP endpoints that the operator has named for a plugin.

use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc, time::Duration};

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::text::printable;

/// Servers commonly refuse a longer URL.
const MAX_TARGET_BYTES: usize = 8 << 10;
const MAX_SHOWN_BYTES: usize = 200;

/// Where a text is stored. It is often a secret, so it can be kept out of `NAME.yaml`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Confidential {
    /// In `NAME.yaml`.
    Inline(String),
    /// In a file, such as a mounted Secret.
    File(PathBuf),
    /// In a variable of the host's environment.
    Variable(String),
}

impl Confidential {
    /// The URL that the keys `url`, `urlFile` and `urlEnv` of an endpoint give.
    pub fn url(
        inline: Option<String>,
        file: Option<PathBuf>,
        variable: Option<String>,
    ) -> Result<Self, &'static str> {
        match (inline, file, variable) {
            (Some(url), None, None) => Ok(Self::Inline(url)),
            (None, Some(file), None) => Ok(Self::File(file)),
            (None, None, Some(variable)) => Ok(Self::Variable(variable)),
            _ => Err("an endpoint needs just one of `url`, `urlFile` and `urlEnv`"),
        }
    }
}

/// An endpoint that a plugin may read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HttpEndpoint {
    /// Every request is for something below this.
    pub url: Confidential,
    /// The token for the header `Authorization`.
    pub bearer_token: Option<Confidential>,
    /// Other headers.
    pub headers: BTreeMap<String, Confidential>,
    /// The largest answer.
    pub max_size: ByteSize,
}

/// What is asked of an endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HttpRequest {
    /// The endpoint.
    pub endpoint: Arc<HttpEndpoint>,
    /// The segments of the path below its URL, not encoded.
    pub path: Vec<String>,
    /// The parameters of the query, not encoded.
    pub query: BTreeMap<String, String>,
}

/// A request, made from one namespace. Objects with equal queries share a poll.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HttpQuery {
    /// The namespace whose share of the requests it uses.
    pub namespace: String,
    /// The endpoint's name in `NAME.yaml`.
    pub name: String,
    /// The request.
    pub request: HttpRequest,
    /// How often it is polled, if not at the operator's interval.
    pub interval: Option<Duration>,
}

/// The options of a read from an endpoint.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpOptions {
    /// The parameters of the query, not encoded.
    query: BTreeMap<String, String>,
    /// How often to poll. The operator sets the default, and a floor.
    interval_ms: Option<u32>,
}

impl HttpQuery {
    /// The query for `path` at the endpoint of this name, unless that could lead above its URL.
    pub fn new(
        namespace: &str,
        (name, endpoint): (&str, Arc<HttpEndpoint>),
        path: &str,
        HttpOptions { query, interval_ms }: HttpOptions,
    ) -> Result<Self, String> {
        let bytes: usize = query.iter().map(|(key, value)| key.len() + value.len() + 2).sum();
        if path.len() + bytes > MAX_TARGET_BYTES {
            return Err(format!("the path and the query have over {MAX_TARGET_BYTES} bytes"));
        }
        if path.contains('?') {
            return Err("the path has a `?`; give the query in the option `query`".into());
        }
        // Some servers also take `..;` for the folder above, or a backslash for a slash.
        if path.split(['/', '\\']).any(|own| own.starts_with(".."))
            || path.contains(char::is_control)
        {
            return Err(format!("{path:?} is not a path below the endpoint's URL"));
        }
        let path = path.strip_prefix('/').unwrap_or(path);
        let path = path.split('/').filter(|_| !path.is_empty()).map(str::to_owned).collect();
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            request: HttpRequest { endpoint, path, query },
            interval: interval_ms.map(|ms| Duration::from_millis(ms.into())),
        })
    }
}

/// Never shows the text.
impl fmt::Debug for Confidential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inline(_) => f.write_str("the .yaml file"),
            Self::File(path) => write!(f, "the file {}", path.display()),
            Self::Variable(name) => write!(f, "the variable {name}"),
        }
    }
}

impl fmt::Display for HttpQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let HttpRequest { path, query, .. } = &self.request;
        let parameters: Vec<_> =
            query.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let separator = if query.is_empty() { "" } else { "?" };
        let target = format!("/{}{separator}{}", path.join("/"), parameters.join("&"));
        write!(f, "{} at the endpoint {}", printable(&target, MAX_SHOWN_BYTES), self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segments(path: &str) -> Result<Vec<String>, String> {
        let url = Confidential::Inline("https://a.example/api".into());
        let endpoint =
            HttpEndpoint { url, bearer_token: None, headers: [].into(), max_size: ByteSize(1) };
        let query = HttpQuery::new("shop", ("a", endpoint.into()), path, HttpOptions::default());
        query.map(|query| query.request.path)
    }

    #[test]
    fn a_path_cannot_lead_above_the_endpoints_url() {
        assert_eq!(segments("/v1/a..b/").unwrap(), ["v1", "a..b", ""]);
        assert!(segments("/").unwrap().is_empty());
        for path in
            ["..", "a/../../b", "a/..;/b", "a\\..\\b", "a/.\t./b", "a?b=c", &"a".repeat(9000)]
        {
            assert!(segments(path).is_err(), "{path}");
        }
    }
}
