//! The latest rankings of this instance. The followers of one image in a namespace share one, since
//! ranking the tags costs more than the rest of a call.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use tagwire_rules::{Ranking, Remark, Repository};

const KEPT: usize = 16;

thread_local! {
    static LATEST: RefCell<VecDeque<Entry>> = const { RefCell::new(VecDeque::new()) };
}

/// What a follower needs of a [`Ranking`].
pub struct Ranked {
    /// Best first.
    pub candidates: Vec<String>,
    pub remark: Option<String>,
    pub is_stuck: bool,
}

struct Entry {
    rule: String,
    running: String,
    tags: Vec<String>,
    ranked: Rc<Ranked>,
}

impl Ranked {
    pub fn of(ranking: &Ranking<'_>) -> Rc<Self> {
        Rc::new(Self {
            candidates: ranking.candidates().map(str::to_owned).collect(),
            remark: ranking.remark.map(|remark| remark.to_string()),
            is_stuck: matches!(ranking.remark, Some(Remark::Stuck(_))),
        })
    }
}

pub fn get(rule: &str, Repository { running, tags }: Repository<'_>) -> Option<Rc<Ranked>> {
    let is_it = |own: &&Entry| own.running == running && own.rule == rule && own.tags == tags;
    LATEST.with_borrow(|latest| latest.iter().find(is_it).map(|own| Rc::clone(&own.ranked)))
}

pub fn insert(
    rule: &str,
    Repository { running, tags }: Repository<'_>,
    ranking: &Ranking<'_>,
) -> Rc<Ranked> {
    let (rule, running, ranked) = (rule.to_owned(), running.to_owned(), Ranked::of(ranking));
    LATEST.with_borrow_mut(|latest| {
        latest.truncate(KEPT - 1);
        latest.push_front(Entry { rule, running, tags: tags.to_vec(), ranked: Rc::clone(&ranked) });
    });
    ranked
}
