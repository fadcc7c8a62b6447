//! Container image references: `[host[:port]/]path[:tag][@digest]`.
//!
//! The host and the Rust SDK share this parser, so they agree on what is valid. It uses no regular
//! expression, because a plugin would have to compile that again in every call.

mod grammar;

use std::{fmt, str::FromStr};

pub use grammar::{is_digest, is_tag};

const DOCKER_HUB: &str = "docker.io";
const MAX_PATH_LENGTH: usize = 255;

/// A valid image reference, in the spelling that it was written in.
///
/// ```
/// use tagwire_reference::Reference;
///
/// let image: Reference = "nginx:1.27".parse()?;
/// assert_eq!(image.repository(), "nginx");
/// assert_eq!(image.canonical_repository(), "docker.io/library/nginx");
/// assert_eq!(image.with_tag("1.28")?.to_string(), "nginx:1.28");
/// # Ok::<(), tagwire_reference::InvalidReference>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
}

/// Why some text is not an image reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidReference {
    /// The text is empty or blank.
    #[error("it is empty")]
    Empty,
    /// The text is an image id, which names no repository.
    #[error("64 hexadecimal digits alone are an image id")]
    ImageId,
    /// The part before the first `/` looks like a registry but is not a valid one.
    #[error(
        "the registry must be a host name or an IP address, with an optional port and no scheme"
    )]
    Registry,
    /// The repository's path has a character or a separator that is not allowed.
    #[error(
        "the path may hold only lower-case letters and digits, joined by `/`, `.`, `_`, `__` or dashes"
    )]
    Path,
    /// The repository's path is too long.
    #[error("the path is longer than {MAX_PATH_LENGTH} characters")]
    PathLength,
    /// The part after `:` is not a tag.
    #[error(
        "a tag is 1 to 128 letters, digits, `_`, `.` or `-`, and begins with neither of the last two"
    )]
    Tag,
    /// The part after `@` is not a digest.
    #[error(
        "a digest is `sha256:`, `sha384:` or `sha512:` and 64, 96 or 128 lower-case hexadecimal digits"
    )]
    Digest,
}

impl Reference {
    /// The reference as written, without its tag and digest.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// The tag, if one is written.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// The digest, if one is written. It identifies the image even when there is a tag.
    pub fn digest(&self) -> Option<&str> {
        self.digest.as_deref()
    }

    /// The tag that a runtime would use: `latest` when neither a tag nor a digest is written.
    pub fn effective_tag(&self) -> Option<&str> {
        self.tag().or(self.digest.is_none().then_some("latest"))
    }

    /// The registry's host and port; `docker.io` when none is written.
    pub fn registry(&self) -> &str {
        match split_registry(&self.repository).0 {
            None | Some("index.docker.io") => DOCKER_HUB,
            Some(registry) => registry,
        }
    }

    /// Whether a registry is written, and not just implied.
    pub fn names_its_registry(&self) -> bool {
        split_registry(&self.repository).0.is_some()
    }

    /// The repository's path at its registry, with the `library/` that Docker Hub implies.
    pub fn path(&self) -> String {
        let path = split_registry(&self.repository).1;
        if self.registry() == DOCKER_HUB && !path.contains('/') {
            format!("library/{path}")
        } else {
            path.to_owned()
        }
    }

    /// The one spelling that all spellings of this repository share.
    pub fn canonical_repository(&self) -> String {
        format!("{}/{}", self.registry(), self.path())
    }

    /// The same repository at `tag`, with no digest.
    pub fn with_tag(&self, tag: &str) -> Result<Self, InvalidReference> {
        require(is_tag(tag), InvalidReference::Tag)?;
        Ok(Self { repository: self.repository.clone(), tag: Some(tag.to_owned()), digest: None })
    }

    /// The same repository and tag, pinned to `digest`.
    pub fn with_digest(&self, digest: &str) -> Result<Self, InvalidReference> {
        require(is_digest(digest), InvalidReference::Digest)?;
        Ok(Self { digest: Some(digest.to_owned()), ..self.clone() })
    }
}

impl FromStr for Reference {
    type Err = InvalidReference;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        require(!text.trim().is_empty(), InvalidReference::Empty)?;
        require(!grammar::is_hex(text, 64), InvalidReference::ImageId)?;

        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) => (name, Some(digest)),
            None => (text, None),
        };
        // A colon before the last slash belongs to the registry's port.
        let (repository, tag) = match name.rsplit_once(':') {
            Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
            _ => (name, None),
        };
        let (registry, path) = split_registry(repository);
        require(registry.is_none_or(grammar::is_registry), InvalidReference::Registry)?;
        require(grammar::is_path(path), InvalidReference::Path)?;
        require(tag.is_none_or(is_tag), InvalidReference::Tag)?;
        require(digest.is_none_or(is_digest), InvalidReference::Digest)?;

        let reference = Self {
            repository: repository.to_owned(),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::to_owned),
        };
        require(reference.path().len() <= MAX_PATH_LENGTH, InvalidReference::PathLength)?;
        Ok(reference)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@{digest}")?;
        }
        Ok(())
    }
}

fn split_registry(repository: &str) -> (Option<&str>, &str) {
    let names_a_host = |first: &str| {
        first == "localhost" || first.contains(|c: char| matches!(c, '.' | ':' | 'A'..='Z'))
    };
    match repository.split_once('/') {
        Some((first, path)) if names_a_host(first) => (Some(first), path),
        _ => (None, repository),
    }
}

fn require(holds: bool, otherwise: InvalidReference) -> Result<(), InvalidReference> {
    if holds { Ok(()) } else { Err(otherwise) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{InvalidReference::*, *};

    fn digest() -> String {
        format!("sha256:{}", "a".repeat(64))
    }

    #[test]
    fn spellings_are_split_into_repository_and_tag() {
        for (text, repository, tag) in [
            ("app", "docker.io/library/app", Some("latest")),
            ("docker.io/app:1", "docker.io/library/app", Some("1")),
            ("index.docker.io/library/app", "docker.io/library/app", Some("latest")),
            ("team/app", "docker.io/team/app", Some("latest")),
            ("localhost:5000", "docker.io/library/localhost", Some("5000")),
            ("localhost/app", "localhost/app", Some("latest")),
            ("Registry/app", "Registry/app", Some("latest")),
            ("reg.example:5000/app", "reg.example:5000/app", Some("latest")),
            ("reg.example:5000/a__b/c--d.e:_V1", "reg.example:5000/a__b/c--d.e", Some("_V1")),
            ("[2001:db8::1]:5000/app:1", "[2001:db8::1]:5000/app", Some("1")),
            (&format!("reg.example:5000/app@{}", digest()), "reg.example:5000/app", None),
            (&format!("app:1@{}", digest()), "docker.io/library/app", Some("1")),
        ] {
            let reference: Reference = text.parse().unwrap();
            assert_eq!(reference.canonical_repository(), repository, "{text}");
            assert_eq!(reference.effective_tag(), tag, "{text}");
        }
    }

    #[test]
    fn each_fault_is_named() {
        for (text, fault) in [
            ("", Empty),
            (" ", Empty),
            (&"a".repeat(64), ImageId),
            ("https://reg.example/app", Registry),
            ("-reg.example/app", Registry),
            ("reg.example:http/app", Registry),
            ("App", Path),
            ("app ", Path),
            ("team//app", Path),
            ("a___b", Path),
            ("a..b", Path),
            ("app-", Path),
            (&"x".repeat(248), PathLength),
            ("app:", Tag),
            ("app:-1", Tag),
            (&format!("app:{}", "1".repeat(129)), Tag),
            ("app@sha256:abc", Digest),
            (&format!("app@{}", digest().to_uppercase()), Digest),
        ] {
            assert_eq!(text.parse::<Reference>(), Err(fault), "{text}");
        }
    }

    proptest! {
        #[test]
        fn whatever_parses_prints_as_it_was_written(text in "[a-cA0-2./:@_\\[\\]é -]{0,24}") {
            if let Ok(reference) = text.parse::<Reference>() {
                prop_assert_eq!(reference.to_string(), text);
            }
        }

        #[test]
        fn the_canonical_spelling_is_its_own_canonical_spelling(
            text in "([a-z]{1,4}\\.io(:[0-9]{2})?/)?[a-z]{1,4}(/[a-z]{1,3}[._-][0-9]){0,2}(:v[0-9])?",
        ) {
            let canonical = text.parse::<Reference>()?.canonical_repository();
            prop_assert_eq!(canonical.parse::<Reference>()?.canonical_repository(), canonical);
        }
    }
}
