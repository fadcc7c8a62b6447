//! Cuts a long tag list down to what one rule can choose from, once for all of its followers.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use tagwire_core::{
    WeakMap,
    input::{SharedJson, ShortlistOption},
};
use tagwire_rules::Shortlist;
use tagwire_source::{Announcements, Content, FetchError, Fetched, Freshness, Source};
use tokio::sync::{Mutex, OnceCell, Semaphore};

/// A list with no more JSON than this is cheap enough for each follower to read.
const SHORT_ENOUGH: usize = 2 << 10;

/// A tenant writes the pattern, and it runs outside the sandbox.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const CONCURRENT_SELECTIONS: usize = 2;

/// A list, and what has been selected from it.
pub(super) struct Selected {
    list: SharedJson,
    shortlist: OnceCell<Result<SharedJson, String>>,
}

/// What all shortlists share.
pub(super) struct Shortlists {
    /// By the list's address, since equal lists are held once. Each value keeps its list alive.
    selected: WeakMap<(usize, ShortlistOption), Selected>,
    threads: Semaphore,
    /// A namespace waits for a thread with one list at a time, so namespaces take turns.
    turns: WeakMap<String, Mutex<()>>,
}

/// A tag list as a source, less the tags that a rule has no use for.
pub(super) struct Shortlisted {
    pub tags: Box<dyn Source>,
    pub namespace: String,
    pub option: ShortlistOption,
    pub shared: Arc<Shortlists>,
    /// Kept, so that a poll which finds the same list selects nothing again.
    pub last: Option<Arc<Selected>>,
}

#[async_trait]
impl Source for Shortlisted {
    async fn fetch(&mut self, freshness: Freshness, announced: Announcements) -> Fetched {
        let mut fetched = self.tags.fetch(freshness, announced).await;
        if let Ok(Some(Content { json, .. })) = &mut fetched.result
            && json.len() > SHORT_ENOUGH
        {
            match self.shorten(json).await {
                Ok(shortlist) => *json = shortlist,
                Err(message) => {
                    fetched.result = Err(FetchError {
                        reason: "InternalError",
                        message,
                        keeps_last_value: true,
                    });
                }
            }
        }
        fetched
    }
}

impl Shortlisted {
    async fn shorten(&mut self, list: &SharedJson) -> Result<SharedJson, String> {
        let Self { namespace, option, shared, last, .. } = self;
        let key = (list.as_ptr().addr(), option.clone());
        let new = || Selected { list: list.clone(), shortlist: OnceCell::new() };
        let selected = last.insert(shared.selected.get(key, new));
        let select = async || {
            let turn = shared.turns.get(namespace.clone(), Mutex::default);
            let (_turn, _thread) = (turn.lock().await, shared.threads.acquire().await);
            let (list, option) = (selected.list.clone(), option.clone());
            let selecting = tokio::task::spawn_blocking(move || select(&list, &option, TIME_LIMIT));
            selecting.await.map_err(|error| error.to_string())?
        };
        selected.shortlist.get_or_init(select).await.clone()
    }
}

impl Default for Shortlists {
    fn default() -> Self {
        Self {
            selected: WeakMap::default(),
            threads: Semaphore::new(CONCURRENT_SELECTIONS),
            turns: WeakMap::default(),
        }
    }
}

fn select(list: &str, option: &ShortlistOption, limit: Duration) -> Result<SharedJson, String> {
    let (shortlist, start) = (Shortlist::parse(&option.rule, &option.form)?, Instant::now());
    let tags: Vec<&str> = serde_json::from_str(list).map_err(|error| error.to_string())?;
    let mut tags = tags.into_iter();
    let selected =
        shortlist.select(std::iter::from_fn(|| (start.elapsed() < limit).then(|| tags.next())?));
    if tags.next().is_some() {
        return Err(format!(
            "the rule takes over {limit:?} to match its tags; write a simpler pattern"
        ));
    }
    Ok(serde_json::json!(selected).to_string().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selection_that_runs_out_of_time_gives_no_tags_at_all() {
        let option = ShortlistOption { rule: "regex:^b".into(), form: String::new() };
        let select = |limit| select(r#"["a", "b"]"#, &option, limit);
        assert_eq!(select(TIME_LIMIT), Ok(r#"["b"]"#.into()));
        assert!(select(Duration::ZERO).unwrap_err().contains("write a simpler pattern"));
    }
}
