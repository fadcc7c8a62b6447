//! Registry inputs. The host polls, authenticates and shares the results. A plugin only says what
//! it wants to read.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Inputs, PodSpec, Problem, Reading, Reference, Value,
    bindings::{host, to_json},
};

/// How a registry is polled: with which credentials, and how often.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Access {
    pull_secrets: Vec<String>,
    service_account: String,
    poll: bool,
    interval_ms: Option<u32>,
    round: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    shortlist: Option<Shortlist>,
}

#[derive(Clone, Debug, Serialize)]
struct Shortlist {
    rule: String,
    form: String,
}

impl Default for Access {
    /// Uses the pull secrets of the namespace's `default` service account, and the operator's poll
    /// interval.
    fn default() -> Self {
        Self {
            pull_secrets: Vec::new(),
            service_account: "default".into(),
            poll: true,
            interval_ms: None,
            round: 0,
            shortlist: None,
        }
    }
}

impl Access {
    /// Uses the pull secrets of `pod` and of its service account.
    pub fn of(pod: &PodSpec<'_>) -> Self {
        let (pod, mut access) = (pod.excerpt, Self::default());
        let secrets = pod["imagePullSecrets"].as_array().into_iter().flatten();
        access.pull_secrets =
            secrets.filter_map(|secret| secret["name"].as_str().map(str::to_owned)).collect();
        let account = ["serviceAccountName", "serviceAccount"]
            .into_iter()
            .filter_map(|key| pod[key].as_str());
        if let Some(name) = account.into_iter().find(|name| !name.is_empty()) {
            name.clone_into(&mut access.service_account);
        }
        access
    }

    /// Tries this Secret of the object's namespace before the others.
    pub fn with_secret(mut self, name: &str) -> Self {
        self.pull_secrets.retain(|other| other != name);
        self.pull_secrets.insert(0, name.to_owned());
        self
    }

    /// Polls at this interval, or at the operator's minimum interval if that is longer.
    pub fn every(self, interval: Duration) -> Self {
        Self { interval_ms: Some(interval.as_millis().try_into().unwrap_or(u32::MAX)), ..self }
    }

    /// For [`Inputs::tags`]: lets the host cut a long list down to the highest tags by `rule`, and the
    /// highest of the variant `form`. The WIT's `registry-tags` describes both.
    pub fn shortlisted(self, rule: &str, form: &str) -> Self {
        Self { shortlist: Some(Shortlist { rule: rule.to_owned(), form: form.to_owned() }), ..self }
    }

    /// Polls once for each value of `round`, and again after a webhook, instead of at an interval.
    pub fn once(self, round: u64) -> Self {
        Self { poll: false, round, ..self }
    }
}

/// The result of the last complete poll of a registry or an endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Fetched<T> {
    /// The digest, the tags, the pushes, the facts, the attestations or the body.
    #[serde(
        alias = "digest",
        alias = "tags",
        alias = "pushes",
        alias = "facts",
        alias = "attestations",
        alias = "body"
    )]
    pub value: T,
    /// Why the host could not poll again since then, if the value is stale.
    pub stale: Option<Problem>,
}

/// A push that a webhook announced and the registry confirmed.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Push {
    /// The tag.
    pub tag: String,
    /// The tag's digest at that time.
    pub digest: String,
    /// When it was confirmed, in milliseconds since 1970.
    pub at: u64,
}

/// What a registry says about one image. For an index, the fields from `created` on describe its
/// `linux/amd64` image, or else its first.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct ImageFacts {
    /// Its digest.
    pub digest: String,
    /// Such as `linux/amd64` and `linux/arm/v7`. An artifact, such as a Helm chart, has none.
    pub platforms: Vec<String>,
    /// Whether it is an index with no image in it.
    pub empty: bool,
    /// When it was built, in milliseconds since 1970, if it says so.
    pub created: Option<u64>,
    /// The labels of its configuration.
    pub labels: BTreeMap<String, String>,
    /// The annotations of its manifest and of its index.
    pub annotations: BTreeMap<String, String>,
    /// Whether the longest labels or annotations were left out for their size.
    pub truncated: bool,
    /// The bytes that a node downloads.
    pub size: u64,
}

/// A statement about an image, by a signer that a policy names.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Attestation {
    /// Such as `https://slsa.dev/provenance/v1`.
    pub predicate_type: String,
    /// Who has signed it, as text for people.
    pub signer: String,
    /// What it says.
    pub predicate: Value,
}

impl Inputs {
    /// The verified attestations of `image` that have this predicate type, in no particular order.
    /// They are unknown unless a policy's `signedBy` says who may attest. Not for `health`.
    pub fn attestations(
        &self,
        image: &Reference,
        predicate_type: &str,
        access: &Access,
    ) -> Reading<Fetched<Vec<Attestation>>> {
        let (image, options) = (image.to_string(), to_json(access));
        Reading::decode(host::inputs::registry_attestations(&image, predicate_type, &options))
    }

    /// The facts of `image`. If it has no digest, those of whatever its tag points at.
    pub fn facts(&self, image: &Reference, access: &Access) -> Reading<Fetched<ImageFacts>> {
        Reading::decode(host::inputs::registry_image(&image.to_string(), &to_json(access)))
    }

    /// The digest of `image`'s tag. If `image` has a digest, returns that one, provided that the
    /// registry has it.
    pub fn digest(&self, image: &Reference, access: &Access) -> Reading<Fetched<String>> {
        Reading::decode(host::inputs::registry_digest(&image.to_string(), &to_json(access)))
    }

    /// All tags of `image`'s repository, sorted as text.
    pub fn tags(&self, image: &Reference, access: &Access) -> Reading<Fetched<Vec<String>>> {
        Reading::decode(host::inputs::registry_tags(image.repository(), &to_json(access)))
    }

    /// The recent pushes to `image`'s repository, oldest first. A restart of the host forgets them.
    pub fn pushes(&self, image: &Reference, access: &Access) -> Reading<Fetched<Vec<Push>>> {
        Reading::decode(host::inputs::registry_pushes(image.repository(), &to_json(access)))
    }
}

impl<T> Reading<Fetched<T>> {
    /// Treats a stale value as unknown. Call this before changing an image, because a stale value
    /// could move the image backwards.
    pub fn fresh(self) -> Reading<T> {
        match self {
            Self::Present(Fetched { stale: Some(problem), .. }) => Reading::Unknown(problem),
            reading => reading.map(|fetched| fetched.value),
        }
    }
}
