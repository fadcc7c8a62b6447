//! Putting images on nodes, one at a time on each.
//!
//! Nobody waits in here. [`Puller::want`] says how a pull stands, starts it if need be, and wakes
//! the caller when that changes. A pull that nobody asks about any more is dropped.

mod cri;
mod daemon_sets;
mod ledger;
mod nodes;
mod outcome;
mod pod;
mod pods;
mod quota;
mod turns;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    cri::Cri,
    daemon_sets::{Fleet, NodeResult},
    ledger::{Standing, Waker},
    nodes::{Nodes, Targets},
    outcome::Outcome,
    pods::Pods,
};
use self::{
    ledger::{Ledger, PullKey},
    turns::Turns,
};
use crate::{
    object::Key,
    plan::{Placement, PullPolicy},
    registry::Logins,
};

/// How long a pull that cannot start yet stays out of its lane.
const DEFERRAL: Duration = Duration::from_millis(500);
const ABANDON_CHECK: Duration = Duration::from_secs(5);
const INSPECT_TIMEOUT: Duration = Duration::from_secs(30);

/// One image that somebody wants on some nodes.
#[derive(Clone, Debug)]
pub struct Order {
    /// The reference.
    pub image: String,
    /// When to pull it.
    pub policy: PullPolicy,
    /// Whose turn it uses, and where any Pod for it runs.
    pub namespace: String,
    /// The object that asked, and its uid.
    pub owner: Option<(Key, String)>,
    /// The pod that will run the image.
    pub pod: Placement,
    /// Its logins.
    pub logins: Logins,
}

/// What an attempt at a pull came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// It ran.
    Ended(Outcome),
    /// It cannot start just yet.
    Deferred,
}

/// A way to reach the image stores of nodes.
pub trait Runtime: Send + Sync + 'static {
    /// Whether `node` has the image; `None` if only a pull can tell.
    fn is_present(
        &self,
        node: &str,
        order: &Order,
    ) -> impl Future<Output = Result<Option<bool>, String>> + Send;

    /// Pulls, giving up after `deadline`. The future may be dropped, and must leave nothing behind.
    fn pull(
        &self,
        node: &str,
        order: &Order,
        deadline: Duration,
    ) -> impl Future<Output = Attempt> + Send;
}

/// The puller.
pub struct Puller<R> {
    runtime: R,
    deadline: Duration,
    state: Mutex<State>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

#[derive(Default)]
struct State {
    ledger: Ledger,
    /// A node has an entry for as long as a task is working off its lane.
    lanes: HashMap<Arc<str>, Turns<(PullKey, Arc<Order>)>>,
}

impl<R: Runtime> Puller<R> {
    /// A puller whose every pull ends within `deadline`.
    pub fn new(runtime: R, deadline: Duration) -> Arc<Self> {
        Arc::new(Self {
            runtime,
            deadline,
            state: Mutex::default(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
        })
    }

    /// Its runtime.
    pub fn runtime(&self) -> &R {
        &self.runtime
    }

    /// How the pull of `order` on `node` stands. Ask again at least every 10 s to keep it going.
    pub fn want(self: &Arc<Self>, node: &Arc<str>, order: &Arc<Order>, waker: &Waker) -> Standing {
        let key = PullKey::new(node, order);
        let (standing, is_due) =
            self.state.lock().ledger.want(&key, &order.namespace, waker, Instant::now());
        if is_due {
            self.spawn(Arc::clone(self).admit(key, Arc::clone(order)));
        }
        standing
    }

    /// Waits for the outcome of one attempt.
    pub async fn once(
        self: &Arc<Self>,
        node: &Arc<str>,
        order: &Arc<Order>,
        mut on_pulling: impl FnMut(),
    ) -> Outcome {
        let changed = Arc::new(tokio::sync::Notify::new());
        let waker = Waker::new(0, {
            let changed = Arc::clone(&changed);
            move || changed.notify_one()
        });
        let mut has_begun = false;
        loop {
            let standing = self.want(node, order, &waker);
            if standing.has_begun && !std::mem::replace(&mut has_begun, true) {
                on_pulling();
            }
            match standing.outcome {
                Some(outcome) => return outcome,
                None => _ = timeout(ABANDON_CHECK, changed.notified()).await,
            }
        }
    }

    /// Drops every pull.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Looks before queueing, so that an image that is there already waits for no other.
    async fn admit(self: Arc<Self>, key: PullKey, order: Arc<Order>) {
        match self.settled_by_presence(&key.node, &order).await {
            Some(outcome) => self.conclude(&key, &order, outcome),
            None => self.enqueue(&key, &order),
        }
    }

    fn enqueue(self: &Arc<Self>, key: &PullKey, order: &Arc<Order>) {
        let State { ledger, lanes } = &mut *self.state.lock();
        let lane = lanes.entry(Arc::clone(&key.node)).or_insert_with_key(|node| {
            self.spawn(Arc::clone(self).work_off(Arc::clone(node)));
            Turns::default()
        });
        if lane.push(&order.namespace, (key.clone(), Arc::clone(order))) {
            ledger.begin(key);
        } else {
            // It is not refused: whoever wants it asks again.
            ledger.abandon(key);
        }
    }

    async fn work_off(self: Arc<Self>, node: Arc<str>) {
        while let Some((key, order)) = self.next_in_lane(&node) {
            let attempt = async {
                // It may have come while this waited, under other logins or for a real pod.
                match self.settled_by_presence(&node, &order).await {
                    Some(outcome) => Attempt::Ended(outcome),
                    None => self.runtime.pull(&node, &order, self.deadline).await,
                }
            };
            let attempt = tokio::select! {
                biased;
                () = self.until_unwanted(&key) => None,
                attempt = attempt => Some(attempt),
            };
            match attempt {
                None => self.state.lock().ledger.abandon(&key),
                Some(Attempt::Ended(outcome)) => self.conclude(&key, &order, outcome),
                Some(Attempt::Deferred) => self.defer(key, order),
            }
        }
    }

    fn defer(self: &Arc<Self>, key: PullKey, order: Arc<Order>) {
        let puller = Arc::clone(self);
        self.spawn(async move {
            sleep(DEFERRAL).await;
            puller.enqueue(&key, &order);
        });
    }

    fn next_in_lane(&self, node: &str) -> Option<(PullKey, Arc<Order>)> {
        let lanes = &mut self.state.lock().lanes;
        let next = lanes.get_mut(node)?.pop();
        if next.is_none() {
            lanes.remove(node);
        }
        next
    }

    async fn until_unwanted(&self, key: &PullKey) {
        while self.state.lock().ledger.is_wanted(key, Instant::now()) {
            sleep(ABANDON_CHECK).await;
        }
    }

    /// The outcome, if the policy calls for no pull.
    async fn settled_by_presence(&self, node: &str, order: &Order) -> Option<Outcome> {
        let inspection = timeout(INSPECT_TIMEOUT, self.runtime.is_present(node, order)).await;
        match (
            inspection.unwrap_or_else(|_| Err("the runtime did not answer in time".into())),
            order.policy,
        ) {
            (Err(error), _) => Some(Outcome::InspectFailed(error)),
            (Ok(Some(true)), PullPolicy::IfNotPresent | PullPolicy::Never) => {
                Some(Outcome::AlreadyPresent)
            }
            (Ok(Some(false)), PullPolicy::Never) => Some(Outcome::NeverPull),
            _ => None,
        }
    }

    fn conclude(&self, key: &PullKey, order: &Order, outcome: Outcome) {
        tracing::debug!(node = %key.node, image = %order.image, ?outcome, "a pull has ended");
        self.state.lock().ledger.conclude(key, &order.namespace, outcome, Instant::now());
    }
}

#[cfg(test)]
mod tests;
