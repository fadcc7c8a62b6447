//! ImageStreams, reduced to where each tag points and who may see that.

mod stream;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::SystemTime,
};

use tagwire_core::{
    input::{Reading, StreamName, StreamTag, Trigger},
    object::{Key, Outline},
    wire,
};

use self::stream::Stream;
pub use self::stream::{SHARED_WITH, is_shared_with};
use super::ListId;

/// Every namespace may follow the streams in this one.
pub const PUBLIC_NAMESPACE: &str = "openshift";

/// Whose streams an object may follow, besides those of its own namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum CrossNamespace {
    /// Those in `openshift`, and those whose tagwire.dev/shared-with annotation lists it
    #[default]
    Shared,
    /// All, as in OpenShift
    Any,
}

/// The operator's settings for ImageStreams.
#[derive(Clone, Debug, Default)]
pub struct StreamPolicy {
    /// Who may follow what.
    pub cross_namespace: CrossNamespace,
    /// The registry for `Local` tags of streams that name no repository.
    pub internal_registry: Option<String>,
}

/// A namespace and a name.
type Name = (String, String);

/// All ImageStreams.
#[derive(Debug, Default)]
pub(crate) struct Streams {
    policy: StreamPolicy,
    by_name: HashMap<Name, (Stream, ListId)>,
    by_repository: HashMap<String, BTreeSet<Name>>,
}

impl Streams {
    /// No streams yet.
    pub(crate) fn new(policy: StreamPolicy) -> Self {
        Self { policy, ..Self::default() }
    }

    pub(crate) fn policy(&self) -> &StreamPolicy {
        &self.policy
    }

    /// Stores a stream, and returns the tags that now read differently.
    pub(crate) fn observe(&mut self, object: &Outline<'_>, list: ListId) -> Vec<Trigger> {
        let new = Stream::new(object, self.policy.internal_registry.as_deref());
        let old = self.take(object.key());
        let name = name_of(object.key());

        let moved = |tag: &&String| !old.as_ref().is_some_and(|old| old.agrees_with(&new, tag));
        let mut changed = Vec::new();
        for stream in old.iter().chain([&new]) {
            for tag in stream.tags.keys().filter(moved) {
                let by_name = StreamName::Object(name.0.clone(), name.1.clone());
                let by_repository = stream.repository.clone().map(StreamName::Repository);
                let names = by_repository.into_iter().chain([by_name]);
                changed.extend(
                    names.map(|stream| Trigger::Tag(StreamTag { stream, tag: tag.clone() })),
                );
            }
        }

        if let Some(repository) = &new.repository {
            self.by_repository.entry(repository.clone()).or_default().insert(name.clone());
        }
        self.by_name.insert(name, (new, list));
        changed
    }

    /// Removes a stream. No follower is queued: each keeps the image that it has.
    pub(crate) fn remove(&mut self, key: &Key) {
        self.take(key);
    }

    fn take(&mut self, key: &Key) -> Option<Stream> {
        let (name, (stream, _)) = self.by_name.remove_entry(&name_of(key))?;
        if let Some(repository) = &stream.repository
            && let Some(names) = self.by_repository.get_mut(repository)
            && names.remove(&name)
            && names.is_empty()
        {
            self.by_repository.remove(repository);
        }
        Some(stream)
    }

    pub(super) fn unseen_in(&self, list: ListId) -> impl Iterator<Item = Key> {
        let unseen = self.by_name.values().filter(move |(_, seen_in)| *seen_in < list);
        unseen.map(|(stream, _)| Arc::clone(&stream.key))
    }

    /// What an object in the namespace `reader` may know of a tag.
    pub(crate) fn read(&self, tag: &StreamTag, reader: &str) -> Reading {
        self.find(&tag.stream, reader)
            .map_or_else(|reading| reading, |stream| resolve(stream, &tag.tag))
    }

    /// The stream that [`Self::read`] answers from.
    pub(crate) fn stream_key(&self, tag: &StreamTag, reader: &str) -> Option<Key> {
        self.find(&tag.stream, reader).ok().map(|stream| Arc::clone(&stream.key))
    }

    /// When a tag got its image, if its stream says.
    pub(crate) fn moved_at(&self, tag: &StreamTag, reader: &str) -> Option<SystemTime> {
        self.find(&tag.stream, reader).ok()?.tags.get(&tag.tag)?.created
    }

    fn find(&self, stream: &StreamName, reader: &str) -> Result<&Stream, Reading> {
        match stream {
            StreamName::Object(namespace, name) => self.named(namespace, name, reader),
            StreamName::Repository(repository) => self.with_repository(repository, reader),
        }
    }

    fn named(&self, namespace: &str, name: &str, reader: &str) -> Result<&Stream, Reading> {
        match self.by_name.get(&(namespace.to_owned(), name.to_owned())) {
            Some((stream, _)) if self.is_visible(stream, reader) => Ok(stream),
            None if self.is_open(namespace, reader) => {
                Err(Reading::Absent(format!("ImageStream {namespace}/{name} does not exist")))
            }
            // Missing and unshared streams get the same answer, so that no name is leaked.
            _ => Err(Reading::unavailable(format!(
                "ImageStream {namespace}/{name} does not exist or is not shared; its owner can \
                 list {reader:?} in its {SHARED_WITH} annotation"
            ))),
        }
    }

    /// Finds the stream that has `repository`. Any tenant can put any repository into their own
    /// stream, so the reader's namespace takes precedence, and several matches are an error.
    fn with_repository(&self, repository: &str, reader: &str) -> Result<&Stream, Reading> {
        let names = self.by_repository.get(repository).into_iter().flatten();
        let streams = names.filter_map(|name| self.by_name.get(name)).map(|(stream, _)| stream);
        let (own, others): (Vec<_>, Vec<_>) = streams
            .filter(|stream| self.is_visible(stream, reader))
            .partition(|stream| *stream.key.namespace == *reader);
        match if own.is_empty() { &others[..] } else { &own[..] } {
            [stream] => Ok(stream),
            [] => Err(Reading::Absent(format!(
                "no ImageStream that {reader:?} may follow has the repository {repository}"
            ))),
            [first, second, ..] => Err(Reading::unavailable(format!(
                "{} and {} both have the repository {repository}; name the stream instead",
                first.key, second.key
            ))),
        }
    }

    fn is_open(&self, namespace: &str, reader: &str) -> bool {
        namespace == reader
            || namespace == PUBLIC_NAMESPACE
            || self.policy.cross_namespace == CrossNamespace::Any
    }

    fn is_visible(&self, stream: &Stream, reader: &str) -> bool {
        self.is_open(&stream.key.namespace, reader) || stream.is_shared_with(reader)
    }
}

fn resolve(stream: &Stream, tag: &str) -> Reading {
    match (stream.tags.get(tag), &stream.parse_error) {
        (_, Some(parse_error)) => {
            Reading::unavailable(format!("{} cannot be read: {parse_error}", stream.key))
        }
        (None, _) => Reading::Absent(format!("{} has no image for the tag {tag:?}", stream.key)),
        (Some(head), _) => Reading::Present(
            serde_json::to_string(&wire::ResolvedTag {
                image: &head.image,
                id: &head.id,
                source: &head.source,
                namespace: &stream.key.namespace,
                name: &stream.key.name,
                repository: stream.repository.as_deref().unwrap_or_default(),
            })
            .unwrap_or_default()
            .into(),
        ),
    }
}

fn name_of(key: &Key) -> Name {
    (key.namespace.to_string(), key.name.to_string())
}

#[cfg(test)]
mod tests;
