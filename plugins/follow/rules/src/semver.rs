//! The rule `semver`: the versions in a range that have the running tag's variant.

mod running;

use std::{cell::LazyCell, cmp::Ordering, collections::HashSet};

use self::running::Running;
use crate::{
    Assumption, Range, Ranking, Remark, Repository, Standing, Stuck,
    tag::{SMALLEST_YEAR, Tag},
};

/// A date looks like a very high version. Fewer dates than this are strays, and no scheme.
const DATES_IN_A_SCHEME: usize = 5;

pub(crate) fn rank<'a>(
    range: &Range,
    repository: Repository<'a>,
    refuted: &[Assumption<'a>],
) -> Ranking<'a> {
    let dialect = running::dialect(repository);
    let mut all = Vec::with_capacity(repository.tags.len());
    all.extend(repository.tags.iter().filter_map(|tag| Tag::parse(tag, dialect)));
    // Among spellings of one version, the one with the most numbers comes first, and then the one
    // whose `v` matches the running tag's.
    let has_a_v = repository.running.starts_with('v');
    let spelling =
        |tag: &Tag<'a>| (tag.numbers.len(), tag.text.starts_with('v') == has_a_v, tag.text);
    all.sort_unstable_by(|a, b| b.compare(a).then_with(|| spelling(b).cmp(&spelling(a))));

    let stuck = |stuck| Ranking {
        remark: Some(Remark::Stuck(stuck)),
        ..Ranking::of(all.iter().map(|tag| (tag.text, Standing::MaybeLower)).collect())
    };
    let Some(running) = Running::of(repository, dialect, &all, !range.is_open()) else {
        return stuck(Stuck::Incomparable { running: repository.running });
    };
    let mut judge = Judge { range, all: &all, running, takes_dates: false, takes_counters: false };
    let dates_are_newer = judge.choose_schemes(refuted);
    let mut ranking = judge.rank();

    let Some(best) = ranking.tags.iter().position(|(_, standing)| *standing == Standing::Candidate)
    else {
        let fault = ranking.fault(repository.running).map(Remark::Stuck);
        ranking.remark = judge.other_forms().or(fault).or_else(|| judge.other_schemes());
        return ranking;
    };
    let best = &all[best];
    let best_is_newer = Assumption { newer: best.text, older: repository.running };
    if refuted.contains(&best_is_newer) {
        return stuck(Stuck::OnlyOlder { best: best.text, running: repository.running });
    }
    ranking.assumption = dates_are_newer.or(judge.may_be_past(best).then_some(best_is_newer));
    ranking
}

struct Judge<'t, 'a> {
    range: &'t Range,
    /// The repository's versions, highest first.
    all: &'t [Tag<'a>],
    running: Running<'a>,
    takes_dates: bool,
    takes_counters: bool,
}

impl<'t, 'a> Judge<'t, 'a> {
    /// Decides whether dates and build counters are in use. A version shows that by itself. For a
    /// name, it is what the project's highest tags have, unless those are strays.
    fn choose_schemes(&mut self, refuted: &[Assumption<'a>]) -> Option<Assumption<'a>> {
        let (dates, versions): (Vec<_>, Vec<_>) = self.alike().partition(|tag| tag.is_dated());
        let highest = |tags: &[&Tag<'a>]| {
            Some(tags.iter().find(|tag| self.range.includes(&tag.version))?.text)
        };
        let rivals = highest(&dates)
            .zip(highest(&versions))
            .map(|(newer, older)| Assumption { newer, older });
        let has_moved_to_dates = dates.len() >= DATES_IN_A_SCHEME
            && rivals.is_none_or(|rivals| !refuted.contains(&rivals));
        let is_certain = self.range.names_a_date() || versions.is_empty();
        let running = self.running.version();
        let rivals = rivals.filter(|_| has_moved_to_dates && !is_certain && running.is_none());
        self.takes_dates = is_certain || running.map_or(has_moved_to_dates, Tag::is_dated);

        let meant =
            self.alike().filter(|tag| self.is_wanted(tag) && self.running.may_stand_for(tag));
        let meant: Vec<_> = meant.collect();
        let uncounted = meant.iter().find(|tag| !tag.is_counted()).map(|tag| &tag.version);
        let has_moved_to_counters =
            meant.get(1).is_some_and(|second| Some(&second.version) > uncounted);
        self.takes_counters =
            has_moved_to_counters || self.running.version().is_some_and(Tag::is_counted);
        rivals
    }

    fn rank(&self) -> Ranking<'a> {
        let (aliases, mut last) = (LazyCell::new(|| self.aliases()), None::<&Tag<'a>>);
        let standing =
            |tag: &'t Tag<'a>| match (self.running.version().map(|own| tag.compare(own)), last) {
                _ if let Some(standing) =
                    self.form_mismatch(tag).or_else(|| self.version_mismatch(tag)) =>
                {
                    standing
                }
                (Some(Ordering::Less), _) => Standing::Lower,
                (Some(Ordering::Equal), _) => Standing::Equal,
                _ if tag.is_a_plain_release() && aliases.contains(&*tag.numbers) => Standing::Alias,
                (_, Some(last)) if last.compare(tag).is_eq() => Standing::Alias,
                (_, Some(last)) if self.running.may_stand_for(last) => Standing::MaybeLower,
                _ => {
                    last = Some(tag);
                    Standing::Candidate
                }
            };
        Ranking::of(
            self.all.iter().map(|tag| tag.text).zip(self.all.iter().map(standing)).collect(),
        )
    }

    /// The tags that have the running tag's variant.
    fn alike(&self) -> impl Iterator<Item = &'t Tag<'a>> {
        self.all
            .iter()
            .filter(|tag| tag.variant == self.running.variant() && !self.is_a_single_number(tag))
    }

    /// A single number is a version only beside a running tag of the same form, such as `19beta3`.
    fn is_a_single_number(&self, tag: &Tag<'_>) -> bool {
        let is_alike = |own: &Tag<'_>| own.numbers.len() == 1 && !own.is_only_a_major();
        tag.is_only_a_major()
            || tag.numbers.len() == 1 && !self.running.version().is_some_and(is_alike)
    }

    fn form_mismatch(&self, tag: &Tag<'_>) -> Option<Standing> {
        if tag.variant != self.running.variant() {
            Some(Standing::OtherVariant)
        } else if self.is_a_single_number(tag) {
            Some(Standing::SingleNumber)
        } else {
            (tag.is_counted() && !self.takes_counters).then_some(Standing::Counted)
        }
    }

    fn version_mismatch(&self, tag: &Tag<'_>) -> Option<Standing> {
        if tag.is_dated() && !self.takes_dates {
            Some(Standing::Date)
        } else if self.range.includes(&tag.version) {
            None
        } else if self.range.spans(&tag.version) {
            Some(Standing::PreRelease)
        } else {
            Some(Standing::OutOfRange)
        }
    }

    fn is_wanted(&self, tag: &Tag<'_>) -> bool {
        self.version_mismatch(tag).is_none()
    }

    /// The numbers of the tags that stand for a more exact one. Taking such a tag could bring in a
    /// version that the range excludes, or that has just been refused.
    fn aliases(&self) -> HashSet<&'t [u64]> {
        let exact = self
            .alike()
            .filter(|tag| !tag.version.is_prerelease() && self.form_mismatch(tag).is_none());
        let shorter = |tag: &'t Tag<'_>| {
            let end = tag.numbers.len() + usize::from(!tag.counters.is_empty());
            (2..end).map(|length| &tag.numbers[..length])
        };
        exact.flat_map(shorter).collect()
    }

    /// The wanted versions above `tag` that only their form keeps out, highest first.
    fn missed_above(&self, tag: &Tag<'a>) -> impl Iterator<Item = &'t Tag<'a>> {
        let higher = self.all.iter().take_while(|other| other.version > tag.version);
        higher.filter(|other| {
            !self.is_a_single_number(other)
                && self.form_mismatch(other).is_some()
                && self.is_wanted(other)
        })
    }

    /// Whether the running tag may point at something newer than `best`. A project can stop making
    /// versions of a variant, and still move `latest`.
    fn may_be_past(&self, best: &Tag<'a>) -> bool {
        self.running.may_stand_for(best)
            && self.missed_above(best).any(|tag| self.running.may_stand_for(tag))
    }

    /// Of the missed versions whose form is most like the running tag's, it names the lowest. So the
    /// remark stays the same as more are published.
    fn other_forms(&self) -> Option<Remark<'a>> {
        let running = self.running.version()?;
        let likeness = |tag: &&Tag<'a>| {
            tag.variant.bytes().zip(running.variant.bytes()).take_while(|(a, b)| a == b).count()
        };
        Some(Remark::HigherInAnotherForm(self.missed_above(running).max_by_key(likeness)?.text))
    }

    /// What may be newer than the running tag, but cannot be compared with it.
    fn other_schemes(&self) -> Option<Remark<'a>> {
        let running = self.running.version()?;
        let included = || self.alike().filter(|tag| self.range.includes(&tag.version));
        if !self.takes_dates && included().filter(|tag| tag.is_dated()).count() >= DATES_IN_A_SCHEME
        {
            return Some(Remark::HigherAsDates);
        }
        let may_be_a_pre_release =
            running.numbers.len() == 3 && matches!(running.counters[..], [..SMALLEST_YEAR]);
        let release =
            included().find(|tag| tag.is_a_plain_release() && tag.numbers == running.numbers);
        Some(Remark::Uncounted(release.filter(|_| may_be_a_pre_release)?.text))
    }
}
