//! What the Deployments follow: the tags of ImageStreams, or the versions in a registry.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Instant,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tagwire_cluster::{Registry, RegistryOptions, free_port};
use tagwire_rig::{
    Namespace, Rig,
    manifests::{DEPLOYMENT, IMAGE_STREAM, TRIGGERS, annotated, tag_history},
};

use super::workload;

/// The streams in this namespace are shared with all namespaces.
const STREAM_NAMESPACE: &str = "openshift";

/// A tag that has moved.
pub struct Move {
    pub image: String,
    /// The time just before the request that makes it known.
    pub at: Instant,
}

/// Streams or repositories, each with a name.
pub trait Sources: Sync {
    /// How many the Deployments that are never updated are spread over.
    fn quiet_ones(&self) -> u32;

    /// Creates one, and returns its image.
    fn create(&self, name: &str) -> Result<String>;

    /// `object`, as a follower of `name`.
    fn followed_by(&self, name: &str, object: Value) -> Value;

    /// Gives `name` a new image.
    fn advance(&self, name: &str) -> Result<Move>;

    /// What tagwire needs to follow them.
    fn flags(&self) -> Vec<String> {
        Vec::new()
    }
}

pub struct Streams(Namespace);

impl Streams {
    pub fn new(rig: &Rig) -> Result<Self> {
        rig.namespace(STREAM_NAMESPACE).map(Self)
    }

    pub fn move_to(&self, name: &str, image: String) -> Result<Move> {
        let (status, at) =
            (json!({"status": {"tags": [tag_history("prod", &image)]}}), Instant::now());
        self.0.patch(IMAGE_STREAM, &format!("{name}/status"), &status)?;
        Ok(Move { image, at })
    }
}

impl Sources for Streams {
    fn quiet_ones(&self) -> u32 {
        100
    }

    fn create(&self, name: &str) -> Result<String> {
        let image = workload::new_image(name);
        self.0.move_tag(&format!("{name}:prod"), &image)?;
        Ok(image)
    }

    fn followed_by(&self, name: &str, object: Value) -> Value {
        let mut trigger = DEPLOYMENT.trigger("app", &format!("{name}:prod"));
        trigger["from"]["namespace"] = json!(STREAM_NAMESPACE);
        annotated(object, TRIGGERS, &json!([trigger]).to_string())
    }

    fn advance(&self, name: &str) -> Result<Move> {
        self.move_to(name, workload::new_image(name))
    }
}

/// Repositories in a real registry, which are followed with `semver:^1`.
pub struct Versions {
    pub registry: Registry,
    /// How many tags a new repository has.
    tags: u32,
    next: AtomicU32,
    webhook_port: u16,
}

impl Versions {
    pub fn new(tags: u32) -> Result<Self> {
        let registry = Registry::start(&RegistryOptions::default())?;
        Ok(Self { registry, tags, next: tags.into(), webhook_port: free_port()? })
    }

    /// Pushes a version that is higher than all others, and tells nobody.
    fn push(&self, name: &str) -> Result<String> {
        self.registry.push(name, &self.next_version())
    }

    pub fn next_version(&self) -> String {
        version(self.next.fetch_add(1, Ordering::Relaxed))
    }

    /// Calls the controller's webhook. The registry's own would pile up while no controller runs.
    pub fn announce(&self, name: &str, image: String) -> Result<Move> {
        let tag = image.split('@').next().and_then(|own| own.rsplit(':').next());
        let body = json!({"name": format!("{}/{name}", self.registry.address()), "tag": tag.context("no tag")?}).to_string();
        let url = format!("http://127.0.0.1:{}/v1/webhooks/native?token=bench", self.webhook_port);
        let at = Instant::now();
        match ureq::post(url).config().proxy(None).build().send(body) {
            // A controller that starts later finds the version by itself.
            Ok(_) | Err(ureq::Error::Io(_)) => Ok(Move { image, at }),
            Err(error) => Err(error.into()),
        }
    }
}

impl Sources for Versions {
    fn quiet_ones(&self) -> u32 {
        10
    }

    fn create(&self, name: &str) -> Result<String> {
        let earlier: Vec<_> = (1..self.tags).map(version).collect();
        self.registry.push_tags(name, &earlier)?;
        self.push(name)
    }

    fn followed_by(&self, name: &str, mut object: Value) -> Value {
        object["spec"]["template"]["spec"]["serviceAccountName"] = name.into();
        annotated(object, "tagwire.dev/follow", "semver:^1")
    }

    fn advance(&self, name: &str) -> Result<Move> {
        self.announce(name, self.push(name)?)
    }

    fn flags(&self) -> Vec<String> {
        vec![
            format!("--insecure-registry={}", self.registry.address()),
            format!("--webhook-listen=127.0.0.1:{}", self.webhook_port),
            "--webhook-token=bench".into(),
        ]
    }
}

fn version(number: u32) -> String {
    format!("1.{}.{}", number / 10, number % 10)
}
