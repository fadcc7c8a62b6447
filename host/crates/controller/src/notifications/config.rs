//! The operator's file of endpoints.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use tagwire_core::{
    input::Confidential,
    policy::Subscription,
    text::{is_dns_label, is_token},
    yaml,
};
use tagwire_plugin::Format;

/// The file of `--notify-config`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct NotifyConfig {
    /// What the messages call this cluster.
    pub(super) cluster: Option<String>,
    pub(super) endpoints: BTreeMap<String, NamedEndpoint>,
    /// For the objects that no policy with `notify` matches.
    pub(super) default: Vec<Subscription>,
    /// Where every transition goes.
    pub(super) cloud_events: Option<NamedEndpoint>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct NamedEndpoint {
    pub format: Format,
    pub address: Confidential,
    /// The only namespaces that it is for, if it is confined.
    namespaces: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    #[serde(default)]
    format: Format,
    url: Option<String>,
    url_file: Option<PathBuf>,
    url_env: Option<String>,
    #[serde(default, deserialize_with = "listed")]
    namespaces: Option<Vec<String>>,
}

/// `namespaces:` with its items commented out means none of them, not all.
fn listed<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

impl TryFrom<Written> for NamedEndpoint {
    type Error = String;

    fn try_from(
        Written { format, url, url_file, url_env, namespaces }: Written,
    ) -> Result<Self, String> {
        if let Some(name) = namespaces.iter().flatten().find(|name| !is_dns_label(name)) {
            return Err(format!("{name:?} is not the name of a namespace"));
        }
        Ok(Self { format, address: Confidential::url(url, url_file, url_env)?, namespaces })
    }
}

impl NamedEndpoint {
    /// What is cluster-wide belongs to the operator, and may use any endpoint.
    pub(super) fn is_for(&self, namespace: &str) -> bool {
        namespace.is_empty()
            || self.namespaces.as_ref().is_none_or(|all| all.iter().any(|own| own == namespace))
    }
}

impl NotifyConfig {
    /// Reads the file's bytes. An empty file means no endpoints.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let config: Self = yaml::single_document(bytes)?.unwrap_or_default();
        let mut defaults = config.default.iter().map(|own| &own.endpoint);
        if let Some(name) = config.endpoints.keys().find(|name| !is_dns_label(name)) {
            Err(format!(
                "the endpoint {name:?} is not up to 63 lower-case letters, digits and dashes"
            ))
        } else if let Some(name) = defaults.find(|name| !config.endpoints.contains_key(*name)) {
            Err(format!("`default` names the endpoint {name:?}, which is not in `endpoints`"))
        } else if let Some(name) = config.cluster.as_ref().filter(|name| !is_token(name)) {
            Err(format!("the cluster {name:?} is not up to 128 letters, digits and `._+-/`"))
        } else if config.cloud_events.as_ref().is_some_and(|own| own.format != Format::Json) {
            Err("`cloudEvents` has a format of its own, so leave `format` out".into())
        } else {
            Ok(config)
        }
    }

    /// Whether `namespace` may use the endpoint with this name.
    pub(super) fn check(&self, endpoint: &str, namespace: &str) -> Result<(), &'static str> {
        match self.endpoints.get(endpoint) {
            Some(found) if found.is_for(namespace) => Ok(()),
            _ => Err("the operator has set up no such endpoint for this namespace"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_and_the_url_is_not() {
        for (rest, expected) in [
            (", format: slak}}", "slak"),
            (", urlEnv: A}}", "just one of"),
            (", namespaces: [a b]}}", "\"a b\" is not the name"),
            ("}}\ndefault: [{endpoint: b}]", "\"b\", which is not in"),
            ("}}\ndefault: [{endpoint: a, on: [Faild]}]", "Faild"),
            ("}}\ndefaults: []", "defaults"),
            ("}", "line"),
        ] {
            let text = format!("endpoints: {{a: {{url: 'https://chat.example/hunter2'{rest}");
            let error = NotifyConfig::parse(text.as_bytes()).unwrap_err();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn an_emptied_list_of_namespaces_opens_the_endpoint_to_none() {
        let config =
            NotifyConfig::parse(b"endpoints:\n  a:\n    urlEnv: A\n    namespaces:\n").unwrap();
        assert!(config.check("a", "shop").is_err());
    }
}
