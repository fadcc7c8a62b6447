//! `tagwire tag`: points a tag of an ImageStream somewhere, by editing the stream's spec.

mod import;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use tagwire_core::{
    ApiError, Platform,
    inquiry::InquirySpec,
    object::{Kind, Resource, is_name},
    text::{printable, shell_word},
};
use tagwire_engine::store::{PUBLIC_NAMESPACE, SHARED_WITH, is_shared_with};
use tagwire_k8s::{Api, Verb};
use tagwire_reference::{Reference, is_digest, is_tag};

use super::operate::{Inquirer, say_undo};
use crate::{
    flags::{cluster::ClusterArgs, values},
    output::say,
};

/// A write is retried on a conflict. The importer writes the stream's status, and may do so between
/// this command's read and its write.
const ATTEMPTS: usize = 10;
const MAX_WAIT: Duration = Duration::from_hours(1);

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// An image with its registry, such as docker.io/library/nginx:1.27, or [NAMESPACE/]STREAM:TAG
    source: String,

    /// The tag to set. Its ImageStream is created if it does not exist
    #[arg(value_name = "STREAM:TAG")]
    target: String,

    /// For an image: import it again at every poll
    #[arg(long, conflicts_with = "alias")]
    scheduled: bool,

    /// For a tag of the same stream: keep following it, instead of copying its current image
    #[arg(long)]
    alias: bool,

    /// For an image: how long to wait for its import
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    wait: Duration,

    /// The namespace of streams that are given without one [default: the context's]
    #[arg(short, long, env = "TAGWIRE_NAMESPACE", value_name = "NAME", value_parser = values::namespace)]
    namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

struct StreamTag<'a> {
    namespace: &'a str,
    stream: &'a str,
    tag: &'a str,
}

pub(super) async fn run(args: &Args) -> anyhow::Result<()> {
    let api = args.cluster.connect().await?;
    let namespace = args.namespace.as_deref().unwrap_or(api.default_namespace());
    let target = StreamTag::parse(&args.target, namespace)?;
    let resource = api.discover(&Kind::image_stream()).await.map_err(|error| match error {
        ApiError::NotServed(_) => {
            anyhow::anyhow!("{error}; install it with `tagwire crds | kubectl apply -f -`")
        }
        error => error.into(),
    })?;
    let streams = Streams { api: &api, resource };

    // An image must name its registry. Otherwise a mistyped stream name would be read as somebody
    // else's image on Docker Hub.
    let is_an_image =
        args.source.parse::<Reference>().is_ok_and(|image| image.names_its_registry());
    let mut entry = if is_an_image {
        ensure!(!args.alias, "--alias needs a tag of the same stream, not an image");
        json!({"from": {"kind": "DockerImage", "name": args.source}})
    } else {
        ensure!(
            !args.scheduled,
            "--scheduled needs an image with its registry, such as docker.io/library/nginx:1.27"
        );
        streams.promotion(&StreamTag::parse(&args.source, namespace)?, &target, args.alias).await?
    };
    if args.scheduled {
        entry["importPolicy"] = json!({"scheduled": true});
    }
    let before = streams.set_tag(&target, &entry).await?;

    let StreamTag { namespace, stream, tag } = target;
    let from = entry["from"]["name"].as_str().unwrap_or_default();
    let result = if is_an_image {
        import::wait(&streams, &target, next_generation(&before), args.wait.min(MAX_WAIT)).await
    } else {
        Ok(Some(from.to_owned()))
    };
    let state = match &result {
        Ok(Some(image)) => format!("now points at {image}"),
        Ok(None) => format!("is to be imported from {from}, which has not happened yet"),
        Err(_) => format!("is to be imported from {from}, and keeps any image that it had"),
    };
    say(&printable(&format!("{namespace}/{stream}:{tag} {state}"), 2048))?;
    if let Some(source) = source_of(&before, &target) {
        say_undo(&args.cluster, &format!("tagwire tag -n {namespace} {source} {stream}:{tag}"))?;
    }
    result.map(drop)
}

/// The arguments with which this command would give `tag` what it has in `stream`.
fn source_of(stream: &Value, tag: &StreamTag<'_>) -> Option<String> {
    let mut specs = stream["spec"]["tags"].as_array().into_iter().flatten();
    let spec = specs.find(|own| own["name"] == tag.tag).unwrap_or(&Value::Null);
    let name = spec["from"]["name"].as_str().unwrap_or_default();
    if spec["importPolicy"]["scheduled"] == true {
        Some(format!("--scheduled {}", shell_word(name)))
    } else if spec["from"]["kind"] == "ImageStreamTag" && is_tag(name) {
        Some(format!("--alias {}:{name}", tag.stream))
    } else {
        let image = status_of(stream, tag.tag)["items"][0]["dockerImageReference"].as_str()?;
        Some(shell_word(image).into_owned())
    }
}

/// The entry of `tag` in the stream's status; null if it has none.
fn status_of<'a>(stream: &'a Value, tag: &str) -> &'a Value {
    let mut tags = stream["status"]["tags"].as_array().into_iter().flatten();
    tags.find(|entry| entry["tag"] == tag).unwrap_or(&Value::Null)
}

fn next_generation(stream: &Value) -> u64 {
    stream["metadata"]["generation"].as_u64().unwrap_or_default().saturating_add(1)
}

impl<'a> StreamTag<'a> {
    fn parse(text: &'a str, default_namespace: &'a str) -> anyhow::Result<Self> {
        let (namespace, name) = text.split_once('/').unwrap_or((default_namespace, text));
        let (stream, tag) = name.split_once(':').unwrap_or((name, "latest"));
        ensure!(
            is_name(namespace) && is_name(stream) && is_tag(tag),
            "{text:?} is not [NAMESPACE/]STREAM:TAG"
        );
        Ok(Self { namespace, stream, tag })
    }
}

struct Streams<'a> {
    api: &'a Api,
    resource: Arc<Resource>,
}

impl Streams<'_> {
    /// Returns the spec entry that promotes the image of `source` to `target`.
    async fn promotion(
        &self,
        source: &StreamTag<'_>,
        target: &StreamTag<'_>,
        is_alias: bool,
    ) -> anyhow::Result<Value> {
        let StreamTag { namespace, stream: name, tag } = *source;
        let is_one_stream = (namespace, name) == (target.namespace, target.stream);
        ensure!(!is_alias || is_one_stream, "--alias works only within one stream");
        ensure!(!is_alias || tag != target.tag, "a tag cannot be an alias of itself");
        let stream = self.get(source).await?.with_context(|| {
            format!("ImageStream {namespace}/{name} does not exist; for an image, give its registry too, such as docker.io/")
        })?;
        let head = &status_of(&stream, tag)["items"][0];
        let mut specs = stream["spec"]["tags"].as_array().into_iter().flatten();
        if is_alias && (head.is_object() || specs.any(|own| own["name"] == tag)) {
            return Ok(json!({"from": {"kind": "ImageStreamTag", "name": tag}}));
        }
        ensure!(
            head.is_object(),
            "ImageStream {namespace}/{name} has no image for the tag {tag:?}"
        );

        // The image is fixed now, so that a hold or an outage cannot let a later one through.
        let by_reference = json!({"from": {"kind": "DockerImage", "name": head["dockerImageReference"]}, "reference": true});
        let digest = head["image"].as_str().filter(|id| is_digest(id));
        let mut entry = digest.map_or(by_reference.clone(), |digest| {
            json!({"from": {"kind": "ImageStreamImage", "name": format!("{name}@{digest}")}})
        });
        if namespace == target.namespace {
            return Ok(entry);
        }
        if self.api.platform().await? == Platform::OpenShift {
            entry["from"]["namespace"] = digest.map(|_| namespace).into();
            return Ok(entry);
        }
        ensure!(
            self.is_shared(&stream, namespace, target.namespace).await,
            "ImageStream {namespace}/{name} is not shared with {0}; add {0} to its annotation {SHARED_WITH}",
            target.namespace
        );
        // tagwire's importer cannot read the history of a stream in another namespace.
        Ok(by_reference)
    }

    /// Whether `reader` may follow `stream`, which is in `namespace`.
    async fn is_shared(&self, stream: &Value, namespace: &str, reader: &str) -> bool {
        let annotation =
            stream["metadata"]["annotations"][SHARED_WITH].as_str().unwrap_or_default();
        if namespace == PUBLIC_NAMESPACE || is_shared_with(annotation, reader) {
            return true;
        }
        let answers = Inquirer::hurried(self.api, reader).ask(InquirySpec::default()).await;
        answers.is_ok_and(|answers| answers.values().any(|answer| answer.shares_all_streams))
    }

    /// Returns the stream as it was before.
    async fn set_tag(&self, target: &StreamTag<'_>, entry: &Value) -> anyhow::Result<Value> {
        for _ in 0..ATTEMPTS {
            let stream = self.get(target).await?;
            let (write, path) = match stream {
                Some(_) => (Verb::MergePatch, self.resource.path(target.namespace, target.stream)),
                None => (Verb::Create, self.resource.collection_path(target.namespace)),
            };
            let stream = stream.unwrap_or_default();
            let body = json!({
                "apiVersion": self.resource.kind.api_version(),
                "kind": self.resource.kind.name(),
                "metadata": {"name": target.stream, "resourceVersion": stream["metadata"]["resourceVersion"]},
                "spec": {"tags": with_tag(&stream, target.tag, entry)},
            });
            match self.api.write(write, &path, body.to_string().into()).await {
                Err(ApiError::Refused { code: 409, .. }) => {}
                answer => return Ok(answer.map(|_| stream)?),
            }
        }
        bail!("ImageStream {}/{} keeps changing; try again", target.namespace, target.stream)
    }

    async fn get(&self, tag: &StreamTag<'_>) -> anyhow::Result<Option<Value>> {
        let json = self.api.get(&self.resource.path(tag.namespace, tag.stream)).await?;
        Ok(json.as_deref().map(serde_json::from_str).transpose()?)
    }
}

/// Returns the stream's spec tags, with `entry` as the source of the tag `name`. The tag's other
/// fields are kept.
fn with_tag(stream: &Value, name: &str, entry: &Value) -> Vec<Value> {
    let mut tags = stream["spec"]["tags"].as_array().cloned().unwrap_or_default();
    let position = tags.iter().position(|tag| tag["name"] == name).unwrap_or_else(|| {
        tags.push(json!({"name": name}));
        tags.len() - 1
    });
    // A new generation makes the importer import the tag again, even if its source is unchanged.
    let generation = next_generation(stream);
    let reset = json!({"from": null, "reference": null, "importPolicy": {"scheduled": null}, "generation": generation});
    json_patch::merge(&mut tags[position], &reset);
    json_patch::merge(&mut tags[position], entry);
    tags
}
