//! What the running tag says about the version and the variant that a container has.

use std::collections::HashSet;

use crate::{
    Repository,
    tag::{Dialect, PLAIN, PRE_RELEASES, Tag, is_commit, without_v},
};

/// The names that are no variant, and from which it is no step back to take the best release.
const CHANNELS: [&str; 12] = [
    "current",
    "git",
    "latest",
    "lts",
    "main",
    "mainline",
    "master",
    "prod",
    "production",
    "release",
    "sha",
    "stable",
];

/// The names, besides those of pre-releases, of builds that are ahead of the releases.
const AHEAD: [&str; 11] = [
    "devel",
    "develop",
    "edge",
    "experimental",
    "next",
    "rawhide",
    "rolling",
    "sid",
    "testing",
    "tip",
    "unstable",
];

/// Words that begin a variant even in a repository that has no version of it.
const VARIANTS: [&str; 14] = [
    "alpine",
    "amd64",
    "apache",
    "arm",
    "cuda",
    "debian",
    "debug",
    "distroless",
    "fpm",
    "jdk",
    "jre",
    "slim",
    "ubi",
    "windows",
];

pub(super) enum Running<'a> {
    Version(Tag<'a>),
    /// A name such as `latest` or `lts-alpine`, which stands for some version of this variant.
    Name {
        variant: String,
    },
}

/// How the project that made the running tag means its suffixes.
pub(super) fn dialect(Repository { running, tags }: Repository<'_>) -> Dialect {
    let mut dialect = Dialect::COUNTING;
    // One version with and without `-dev` is also what a pre-release and its release look like.
    if running.split('-').any(|word| word == "dev") {
        let listed: HashSet<_> = tags.iter().map(String::as_str).collect();
        let has_a_twin =
            |tag: &&String| tag.contains("-dev") && listed.contains(&*tag.replace("-dev", ""));
        dialect.has_a_dev_variant = tags.iter().filter(has_a_twin).count() > 1;
    }
    dialect.counts_bare_numbers = Tag::parse(running, dialect).is_some_and(|tag| tag.is_counted());
    dialect
}

impl<'a> Running<'a> {
    /// Reads the running tag, beside the `versions` that the repository lists. `names_a_line` says
    /// that the range has an upper bound, so that its author has chosen where to go.
    pub(super) fn of(
        repository: Repository<'a>,
        dialect: Dialect,
        versions: &[Tag<'a>],
        names_a_line: bool,
    ) -> Option<Self> {
        let text = repository.running;
        let version =
            || Tag::parse(text, dialect).map(|tag| Self::Version(resolved(tag, versions)));
        if without_v(text).starts_with(|c: char| c.is_ascii_digit()) && !is_commit(text) {
            return version();
        }
        let variants: HashSet<_> = versions.iter().map(|tag| &*tag.variant).collect();
        let words: Vec<_> = text.split('-').collect();
        let name =
            |words: &[&str]| listed_variant(words, &variants).map(|variant| Self::Name { variant });
        // The number in `jdk-alpine-3.23` is Alpine's, so a listed variant comes before a version.
        name(&words).or_else(version).or_else(|| {
            let (first, rest) = words.split_first()?;
            let is_shared = || {
                let others = repository.tags.iter().filter(|tag| *tag != text);
                others.flat_map(|tag| tag.split('-')).any(|word| word == *first)
            };
            // A word that other tags share is a code name, and may be that of a coming release.
            let says_nothing = !is_ahead(first)
                && !is_of_a_variant(first, versions)
                && (names_a_line || rest.is_empty() && !is_shared());
            name(rest).filter(|_| says_nothing)
        })
    }

    pub(super) fn variant(&self) -> &str {
        match self {
            Self::Version(tag) => &tag.variant,
            Self::Name { variant } => variant,
        }
    }

    pub(super) fn version(&self) -> Option<&Tag<'a>> {
        match self {
            Self::Version(tag) => Some(tag),
            Self::Name { .. } => None,
        }
    }

    /// Whether it may point at the image of `tag` already, as `latest` and `1.4` may for `1.4.2`.
    pub(super) fn may_stand_for(&self, tag: &Tag<'_>) -> bool {
        self.version().is_none_or(|own| {
            own.numbers.len() < 3
                && own.is_a_plain_release()
                && tag.numbers.starts_with(&own.numbers)
        })
    }
}

/// The pre-release that a tag such as `8.5-rc` stands for, which may be one of 8.5.10.
fn resolved<'a>(tag: Tag<'a>, versions: &[Tag<'a>]) -> Tag<'a> {
    let is_moving = tag.numbers.len() < 3 && tag.version.pre_release().len() == 1;
    let is_meant = |other: &&Tag<'a>| {
        other.variant == tag.variant
            && other.numbers.len() > tag.numbers.len()
            && other.numbers.starts_with(&tag.numbers)
            && other.version.pre_release().starts_with(tag.version.pre_release())
    };
    is_moving.then(|| versions.iter().find(is_meant)).flatten().cloned().unwrap_or(tag)
}

/// The variant that `words` name, after any that name only a channel or a commit.
fn listed_variant(mut words: &[&str], variants: &HashSet<&str>) -> Option<String> {
    loop {
        let variant = [&[PLAIN], words].concat().join("-");
        match words {
            [first, ..] if is_ahead(first) && *first != "dev" => return None,
            _ if words.is_empty() || variants.contains(&*variant) => return Some(variant),
            [first, rest @ ..] if CHANNELS.contains(first) || is_commit(first) => words = rest,
            _ => return None,
        }
    }
}

fn is_ahead(word: &str) -> bool {
    AHEAD.contains(&word) || word.len() > 1 && PRE_RELEASES.contains(&word)
}

fn is_of_a_variant(word: &str, versions: &[Tag<'_>]) -> bool {
    // `trixie-20260803` is a build of a release, and no variant of one.
    let mut variants =
        versions.iter().filter(|tag| !tag.is_dated() || tag.variant.starts_with(PLAIN));
    VARIANTS.iter().any(|known| word.starts_with(known))
        || variants.any(|tag| tag.variant.split('-').any(|own| own == word))
}
