//! The few tags of a long list that can decide a choice. The host works them out once for each rule,
//! so that no follower has to read the whole list.

use std::collections::{BTreeSet, HashMap};

use crate::{
    Order, Pattern, Range, Rule,
    tag::{Dialect, PLAIN, Tag, is_commit, without_v},
};

/// How many tags are kept of each sort. It is well above the candidates that a plugin tries, since a
/// version may have several names.
const KEPT: usize = 100;

/// The most tags that are kept for sharing a rank with the last of those.
const MAX_TIES: usize = 1000;

/// An order, and the form of the tag that is running.
pub struct Shortlist {
    order: Kind,
    form: String,
}

enum Kind {
    Rule(Order),
    /// The matches in the order of their text, as Keel has it.
    Text(Pattern),
}

impl Order {
    /// What a [`Shortlist`] must know of the running tag. It is the same for all the versions of one
    /// variant, so their followers share a shortlist.
    pub fn form_of(&self, running: &str) -> String {
        let is_a_version =
            without_v(running).starts_with(|c: char| c.is_ascii_digit()) && !is_commit(running);
        match (Tag::parse(running, Dialect::COUNTING), self) {
            (Some(tag), _) if is_a_version => tag.variant.into(),
            (_, Self::Regex(_)) => String::new(),
            // A name's variant shows only beside the other tags.
            (_, Self::Semver(_)) => running.to_owned(),
        }
    }
}

impl Shortlist {
    /// `rule` is `semver:RANGE`, `regex:PATTERN` or `text:PATTERN`. `form` is from [`Order::form_of`].
    pub fn parse(rule: &str, form: &str) -> Result<Self, String> {
        let order = match rule.strip_prefix("text:") {
            Some(pattern) => Kind::Text(Pattern::parse(pattern)?),
            None => match Rule::parse(rule)? {
                Rule::Highest(order) => Kind::Rule(order),
                Rule::Digest => return Err("`digest` has no order".into()),
            },
        };
        Ok(Self { order, form: form.to_owned() })
    }

    /// The tags to keep, sorted as text.
    pub fn select<'a>(&self, tags: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
        match &self.order {
            Kind::Rule(Order::Semver(range)) => self.versions(range, tags),
            Kind::Rule(Order::Regex(pattern)) => self
                .highest(tags.filter_map(|tag| Some((pattern.natural_rank(tag)?, tag))).collect()),
            Kind::Text(pattern) => {
                self.highest(tags.filter_map(|tag| Some((pattern.compared(tag)?.0, tag))).collect())
            }
        }
    }

    /// The highest matches, and the highest of those that have the running tag's variant.
    fn highest<'a, R: Ord>(&self, mut matches: Vec<(R, &'a str)>) -> BTreeSet<&'a str> {
        matches.sort_unstable_by(|a, b| b.cmp(a));
        let top = matches.chunk_by(|(a, _), (b, _)| a == b).take(KEPT).flatten().take(MAX_TIES);
        let has_the_form = |(_, tag): &&(R, &str)| {
            !self.form.is_empty()
                && Tag::parse(tag, Dialect::COUNTING).is_some_and(|tag| tag.variant == self.form)
        };
        top.chain(matches.iter().filter(has_the_form).take(KEPT)).map(|(_, tag)| *tag).collect()
    }

    /// The highest of each sort of version that the rule tells apart.
    fn versions<'a>(
        &self,
        range: &Range,
        tags: impl Iterator<Item = &'a str>,
    ) -> BTreeSet<&'a str> {
        let first_word = self.form.split('-').next().filter(|word| *word != PLAIN);
        let (mut versions, mut namesakes) = (Vec::new(), Vec::new());
        for tag in tags {
            if namesakes.len() < KEPT && tag.split('-').any(|word| Some(word) == first_word) {
                namesakes.push(tag);
            }
            versions.extend(Tag::parse(tag, Dialect::COUNTING));
        }
        versions.sort_unstable_by(|a, b| b.compare(a));

        let named = Tag::parse(&self.form, Dialect::COUNTING).map(|tag| tag.variant);
        let may_be_meant = |variant: &str| {
            let suffix = variant.strip_prefix(PLAIN).map(|suffix| suffix.trim_start_matches('-'));
            variant == self.form
                || named.as_deref() == Some(variant)
                || !self.form.starts_with(PLAIN)
                    && suffix.is_some_and(|suffix| self.form.ends_with(suffix))
        };
        let mut counts = HashMap::new();
        let kept = versions.iter().filter(|tag| {
            let variant = Some(&*tag.variant).filter(|variant| may_be_meant(variant));
            let form = [
                tag.is_counted(),
                tag.is_dated(),
                tag.numbers.len() == 1,
                tag.version.is_prerelease(),
            ];
            let count = counts.entry((variant, form, range.includes(&tag.version))).or_insert(0);
            *count += 1;
            *count <= KEPT
        });
        kept.map(|tag| tag.text).chain(namesakes).collect()
    }
}
