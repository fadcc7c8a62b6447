//! A tag as a version, its build counters and a variant.
//!
//! ```text
//! 2.8.1-debian-12-r9     2.8.1         counter 9    variant *-debian-12-r#
//! 3.15.0rc1-slim         3.15.0-rc.1                variant *-slim
//! 11.0.20.1_1-jdk        11.0.20 and 1, counter 1   variant *_#-jdk
//! cli-2.12.0-php8.2      2.12.0                     variant cli-*-php8.2
//! ```

use std::{borrow::Cow, cmp::Ordering};

use nodejs_semver::{Identifier, Version};
use smallvec::{SmallVec, smallvec};

/// A major version this large is a date.
pub(crate) const SMALLEST_YEAR: u64 = 1900;

/// A number this large, such as `20260803`, is a day.
const SMALLEST_DAY: u64 = SMALLEST_YEAR * 10_000;

/// The words that mark a pre-release, if they come right after the version.
pub(crate) const PRE_RELEASES: [&str; 12] = [
    "a", "alpha", "b", "beta", "canary", "dev", "m", "nightly", "pre", "preview", "rc", "snapshot",
];

/// The words whose number counts builds. After any other word, as in `jdk17` or `debian-12`, a
/// number is part of the variant.
const COUNTERS: [&str; 13] =
    ["build", "ea", "eksbuild", "gke", "k0s", "k3s", "ls", "p", "patch", "r", "rev", "rke2r", "u"];

/// The variant of a tag with no prefix and no suffix.
pub(crate) const PLAIN: &str = "*";

/// Each follower parses many tags, and most of those need no allocation.
type Numbers = SmallVec<[u64; 3]>;

/// How to read the suffixes that mean one thing in some projects, and another in others.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    /// Whether `1.4.2-1` is a build of `1.4.2`, and not a pre-release of it.
    pub counts_bare_numbers: bool,
    /// Whether `1.4.2-dev` is `1.4.2` with development tools, and not a pre-release of it.
    pub has_a_dev_variant: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Tag<'a> {
    pub text: &'a str,
    /// The first three numbers, and any pre-release.
    pub version: Version,
    /// All of the dotted numbers, as far as they are written.
    pub numbers: Numbers,
    pub counters: Vec<u64>,
    /// The tag with `*` for its version, and `#` for a named counter's number or a commit.
    pub variant: Cow<'a, str>,
}

impl Dialect {
    /// The dialect in which nothing is taken for a pre-release without saying so.
    pub(crate) const COUNTING: Self = Self { counts_bare_numbers: true, has_a_dev_variant: false };
}

impl<'a> Tag<'a> {
    pub(crate) fn parse(text: &'a str, dialect: Dialect) -> Option<Self> {
        // Most tags are only numbers.
        if let Some(numbers) = dotted_numbers(without_v(text)) {
            return Some(Self::new(text, numbers, Vec::new(), Vec::new(), PLAIN.into()));
        }
        let words: Vec<_> = text.split('-').collect();
        let (start, Core { numbers, rest, is_java }) = find_core(&words)?;
        let mut variant: Cow<'_, str> =
            words[..start].iter().flat_map(|word| [word, "-"]).collect();
        variant += PLAIN;
        let (mut pre_release, mut counters) = (Vec::new(), Vec::new());

        if let Some(counter) = rest.strip_prefix('_').and_then(number) {
            counters.push(counter);
            variant += "_#";
        } else if let Some(word) = attached_pre_release(rest) {
            pre_release = identifiers(word);
        } else if numbers.len() > 1 || rest.is_empty() {
            variant += rest;
        } else {
            return None;
        }

        let mut words = words[start + 1..].iter().copied().peekable();
        let is_pre_release = |word: &&str| match dotted_numbers(word) {
            Some(_) => !dialect.counts_bare_numbers,
            None if *word == "dev" => !dialect.has_a_dev_variant,
            None => {
                !is_java
                    && (is_named_pre_release(word)
                        || word.split('.').next().and_then(number).is_some())
            }
        };
        if let Some(word) = words.next_if(|word| rest.is_empty() && is_pre_release(word)) {
            pre_release = identifiers(word);
            // Maven writes `4.0.0-rc-5`.
            if word.bytes().all(|byte| byte.is_ascii_alphabetic()) {
                pre_release.extend(
                    words.next_if_map(|word| number(word).ok_or(word)).map(Identifier::Numeric),
                );
            }
        }
        while let Some(bare) = words.next_if_map(|word| dotted_numbers(word).ok_or(word)) {
            counters.extend(bare);
        }
        while let Some(word) = words.next() {
            let named = named_counter(word, is_java).or_else(|| {
                let is_counted = ["build", "ea", "rev"].contains(&word);
                Some((
                    word,
                    words.next_if_map(|next| number(next).filter(|_| is_counted).ok_or(next))?,
                ))
            });
            variant += "-";
            match named {
                Some((name, counter)) => {
                    counters.push(counter);
                    variant.to_mut().extend([name, "#"]);
                }
                None => variant += if is_commit(word) { "#" } else { word },
            }
        }

        Some(Self::new(text, numbers, pre_release, counters, variant))
    }

    fn new(
        text: &'a str,
        numbers: Numbers,
        pre_release: Vec<Identifier>,
        counters: Vec<u64>,
        variant: Cow<'a, str>,
    ) -> Self {
        let number = |index: usize| numbers.get(index).copied().unwrap_or_default();
        let version = Version::new(number(0), number(1), number(2), pre_release, Vec::new());
        Self { text, version, numbers, counters, variant }
    }

    /// Orders by version, and then by build. Variants play no part.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }

    fn rank(&self) -> (&Version, &[u64], &[u64]) {
        (&self.version, self.numbers.get(3..).unwrap_or_default(), &self.counters)
    }

    /// Whether it has a build counter. A fourth number is one.
    pub(crate) fn is_counted(&self) -> bool {
        self.numbers.len() > 3 || !self.counters.is_empty()
    }

    pub(crate) fn is_dated(&self) -> bool {
        self.version.major() >= SMALLEST_YEAR
    }

    /// Whether it is a single number with nothing to make it one release, such as `16` or `7-alpine`.
    pub(crate) fn is_only_a_major(&self) -> bool {
        self.numbers.len() == 1 && self.version.major() < SMALLEST_DAY && self.is_a_plain_release()
    }

    /// Whether it is neither a pre-release nor one build. Only such a tag can move.
    pub(crate) fn is_a_plain_release(&self) -> bool {
        self.counters.is_empty() && !self.version.is_prerelease()
    }
}

/// The word of a tag that has its version.
struct Core<'a> {
    numbers: Numbers,
    /// What follows the numbers in the same word.
    rest: &'a str,
    /// Java 8 writes its version 8.0.502, build 7, as `8u502-b07`.
    is_java: bool,
}

/// The first word that is a version, and its position.
fn find_core<'a>(words: &[&'a str]) -> Option<(usize, Core<'a>)> {
    words.iter().enumerate().find_map(|(position, word)| {
        let core = Core::parse(word)?;
        // After a prefix, a small single number belongs to that prefix, as in `otp-27`.
        let is_whole = core.numbers.len() > 1 || core.numbers[0] >= SMALLEST_DAY;
        (position == 0 || is_whole).then_some((position, core))
    })
}

impl<'a> Core<'a> {
    fn parse(word: &'a str) -> Option<Self> {
        let word = without_v(word);
        if let Some((major, update)) = word.split_once('u')
            && let Some((major, update)) = number(major).zip(number(update))
        {
            return Some(Self { numbers: smallvec![major, 0, update], rest: "", is_java: true });
        }
        let end = word.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(word.len());
        let (numbers, rest) = word.split_at(word[..end].trim_end_matches('.').len());
        Some(Self { numbers: dotted_numbers(numbers)?, rest, is_java: false })
            .filter(|_| !is_commit(word))
    }
}

/// `text` without a `v` before its first number.
pub(crate) fn without_v(text: &str) -> &str {
    let rest = text.strip_prefix(['v', 'V']);
    rest.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())).unwrap_or(text)
}

/// Whether `word` looks like a Git commit, perhaps after the `g` of `git describe`.
pub(crate) fn is_commit(word: &str) -> bool {
    let hash = word.strip_prefix('g').unwrap_or(word);
    hash.len() >= 7
        && hash.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        && !word.bytes().all(|byte| byte.is_ascii_digit())
}

/// The name and the number of a word such as `r9` or `gke.100`. A day counts builds by itself.
fn named_counter(word: &str, is_java: bool) -> Option<(&str, u64)> {
    let (name, digits) = word.split_at(word.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (name, counter) = (name.trim_end_matches('.'), number(digits)?);
    let is_counter = match name {
        "" => counter >= SMALLEST_DAY,
        "b" => is_java,
        name => COUNTERS.contains(&name),
    };
    is_counter.then_some((name, counter))
}

/// The pre-release in `3.15.0rc1` or `6.0.beta`. The letter in `1.1.1a` is none.
fn attached_pre_release(rest: &str) -> Option<&str> {
    Some(rest.trim_start_matches('.')).filter(|word| word.len() > 1 && is_named_pre_release(word))
}

fn is_named_pre_release(word: &str) -> bool {
    let name =
        word.split('.').next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit());
    PRE_RELEASES.iter().any(|known| name.eq_ignore_ascii_case(known)) && !is_commit(word)
}

/// Splits `RC10` into `rc` and 10, because as text it would sort before `rc9`.
fn identifiers(pre_release: &str) -> Vec<Identifier> {
    let name_length =
        pre_release.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(pre_release.len());
    let (name, rest) = pre_release.split_at(name_length);
    let identifier = |part: &str| {
        number(part).map_or_else(
            || Identifier::AlphaNumeric(part.to_ascii_lowercase()),
            Identifier::Numeric,
        )
    };
    [name]
        .into_iter()
        .chain(rest.split('.'))
        .filter(|part| !part.is_empty())
        .map(identifier)
        .collect()
}

fn dotted_numbers(text: &str) -> Option<Numbers> {
    let mut numbers = Numbers::new();
    for digits in text.as_bytes().split(|byte| *byte == b'.') {
        let add = |sum: u64, digit: &u8| {
            sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
        };
        numbers.push(digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())?);
    }
    Some(numbers)
}

fn number(text: &str) -> Option<u64> {
    text.parse().ok()
}
