//! The servers that the operator lets a plugin notify or read.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use bytesize::ByteSize;
use serde::Deserialize;
use tagwire_core::input::{Confidential, HttpEndpoint};

const DEFAULT_MAX_SIZE: ByteSize = ByteSize::mib(4);

/// One entry of `endpoints` in a plugin's `NAME.yaml`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "Written")]
pub struct Endpoint {
    /// The format of the request body.
    pub format: Format,
    /// Where to find the URL.
    pub address: Confidential,
    /// How it is read, if the operator allows that.
    pub readable: Option<Arc<HttpEndpoint>>,
}

/// The body of a notification.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// The text, the data, and the object that they are about.
    #[default]
    Json,
    /// Only the text, in the format of Slack's incoming webhooks and compatible services.
    Slack,
    /// Only the text, as a card for a workflow of Microsoft Teams.
    Teams,
    /// Only the text, in the format of Discord's webhooks.
    Discord,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    #[serde(default)]
    format: Format,
    url: Option<String>,
    url_file: Option<PathBuf>,
    url_env: Option<String>,
    /// It must be asked for, so that no plugin reads from a URL that was meant for notifications.
    #[serde(default)]
    read: bool,
    bearer_token_file: Option<PathBuf>,
    bearer_token_env: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    header_files: BTreeMap<String, PathBuf>,
    max_size: Option<ByteSize>,
}

impl TryFrom<Written> for Endpoint {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let address = Confidential::url(written.url, written.url_file, written.url_env)?;
        let bearer_token = match (written.bearer_token_file, written.bearer_token_env) {
            (Some(_), Some(_)) => return Err("it has both `bearerTokenFile` and `bearerTokenEnv`"),
            (file, variable) => {
                file.map(Confidential::File).or(variable.map(Confidential::Variable))
            }
        };
        let inline =
            written.headers.into_iter().map(|(name, text)| (name, Confidential::Inline(text)));
        let in_files =
            written.header_files.into_iter().map(|(name, file)| (name, Confidential::File(file)));
        let headers: BTreeMap<_, _> = inline.chain(in_files).collect();
        if !written.read
            && (bearer_token.is_some() || !headers.is_empty() || written.max_size.is_some())
        {
            return Err(
                "a token, headers and `maxSize` are only for an endpoint with `read: true`",
            );
        }

        let max_size = written.max_size.unwrap_or(DEFAULT_MAX_SIZE);
        let readable = HttpEndpoint { url: address.clone(), bearer_token, headers, max_size };
        Ok(Self {
            format: written.format,
            address,
            readable: written.read.then(|| readable.into()),
        })
    }
}
