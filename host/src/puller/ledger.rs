//! What is known of each pull, and who waits for it. No I/O.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Order, Outcome};
use crate::{pace::Backoff, plan::PullPolicy, registry::Login};

/// The kubelet's.
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_mins(5));

/// A pull that has not been asked about for this long is no longer needed.
const INTEREST: Duration = Duration::from_secs(30);

/// An outcome that has not been asked about for this long is forgotten. The node may have
/// collected the image, and a failure starts its back-off over.
const MEMORY: Duration = Duration::from_mins(15);

/// Requests with equal keys are one pull.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PullKey {
    pub node: Arc<str>,
    image: String,
    policy: PullPolicy,
    /// Each may have an image store of its own.
    runtime_class: Option<String>,
    logins: Vec<Login>,
    /// For logins that the host could not read, and so cannot compare: where they are.
    unread: Option<(String, Vec<String>)>,
}

impl PullKey {
    pub fn new(node: &Arc<str>, order: &Order) -> Self {
        let remarks = &order.logins.remarks;
        Self {
            node: Arc::clone(node),
            image: order.image.clone(),
            policy: order.policy,
            runtime_class: order.pod.runtime_class_name.clone(),
            logins: order.logins.list.clone(),
            unread: (!remarks.is_empty()).then(|| (order.namespace.clone(), remarks.clone())),
        }
    }
}

/// Tells one asker that a pull has moved on. It must not wait, nor ask again by itself.
#[derive(Clone)]
pub struct Waker {
    id: u64,
    wake: Arc<dyn Fn() + Send + Sync>,
}

impl Waker {
    /// Of several with one `id`, one is woken.
    pub fn new(id: u64, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { id, wake: Arc::new(wake) }
    }
}

/// How a pull stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// Whether it has joined its lane, as one that is not needed never does.
    pub has_begun: bool,
    /// How the last attempt ended. A failure stands while it is tried again.
    pub outcome: Option<Outcome>,
}

struct Entry {
    has_begun: bool,
    is_active: bool,
    result: Option<Verdict>,
    /// Results that hold for one namespace alone.
    blocked: HashMap<String, Verdict>,
    wanted_at: Instant,
    wakers: HashMap<u64, Waker>,
}

struct Verdict {
    outcome: Outcome,
    failures: u32,
    retry_at: Instant,
}

#[derive(Default)]
pub struct Ledger(HashMap<PullKey, Entry>);

impl Ledger {
    /// Notes the interest. The flag says that the caller must now start an attempt.
    pub fn want(
        &mut self,
        key: &PullKey,
        namespace: &str,
        waker: &Waker,
        now: Instant,
    ) -> (Standing, bool) {
        let is_remembered = |entry: &Entry| entry.is_active || now - entry.wanted_at < MEMORY;
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, entry| is_remembered(entry));
        }
        let entry = self.0.entry(key.clone()).or_insert_with(|| Entry::new(now));
        if !is_remembered(entry) {
            *entry = Entry::new(now);
        }
        entry.wanted_at = now;

        let is_done = entry.result.as_ref().is_some_and(|result| result.outcome.is_success());
        let verdict = entry.blocked.get(namespace).or(entry.result.as_ref());
        let is_due =
            !is_done && !entry.is_active && verdict.is_none_or(|verdict| verdict.retry_at <= now);
        let standing = Standing {
            has_begun: entry.has_begun,
            outcome: verdict.map(|verdict| verdict.outcome.clone()),
        };
        entry.is_active |= is_due;
        if !is_done {
            entry.wakers.insert(waker.id, waker.clone());
        }
        (standing, is_due)
    }

    pub fn is_wanted(&self, key: &PullKey, now: Instant) -> bool {
        self.0.get(key).is_some_and(|entry| now - entry.wanted_at < INTEREST)
    }

    /// The attempt has joined its lane.
    pub fn begin(&mut self, key: &PullKey) {
        if let Some(entry) = self.0.get_mut(key).filter(|entry| !entry.has_begun) {
            entry.has_begun = true;
            entry.wakers.values().for_each(|waker| (waker.wake)());
        }
    }

    /// The attempt has ended with no outcome.
    pub fn abandon(&mut self, key: &PullKey) {
        if let Some(entry) = self.0.get_mut(key) {
            entry.is_active = false;
        }
    }

    /// The attempt that `namespace` started has ended.
    pub fn conclude(&mut self, key: &PullKey, namespace: &str, outcome: Outcome, now: Instant) {
        let Some(entry) = self.0.get_mut(key) else { return };
        let after = |earlier: Option<Verdict>, outcome| {
            let failures = earlier.map_or(0, |earlier| earlier.failures);
            Verdict {
                outcome,
                failures: failures.saturating_add(1),
                retry_at: now + BACKOFF.delay(failures),
            }
        };
        if matches!(outcome, Outcome::Blocked(_)) {
            let verdict = after(entry.blocked.remove(namespace), outcome);
            entry.blocked.insert(namespace.to_owned(), verdict);
        } else {
            entry.blocked.clear();
            entry.result = Some(after(entry.result.take(), outcome));
        }
        entry.is_active = false;
        for waker in std::mem::take(&mut entry.wakers).into_values() {
            (waker.wake)();
        }
    }
}

impl Entry {
    fn new(now: Instant) -> Self {
        Self {
            has_begun: false,
            is_active: false,
            result: None,
            blocked: HashMap::new(),
            wanted_at: now,
            wakers: HashMap::new(),
        }
    }
}
