//! The puller's order and timing, on a paused clock with a runtime that only pretends.

use std::collections::HashSet;

use super::*;
use crate::registry::Login;

const SECOND: Duration = Duration::from_secs(1);

/// Each pull takes a second. An image's name says how it goes.
#[derive(Default)]
struct Pretend {
    present: Mutex<HashSet<(String, String)>>,
    /// `NODE IMAGE` for each pull, with when it began.
    pulls: Mutex<Vec<(String, Instant)>>,
}

impl Runtime for Pretend {
    async fn is_present(&self, node: &str, order: &Order) -> Result<Option<bool>, String> {
        Ok(Some(self.present.lock().contains(&(node.to_owned(), order.image.clone()))))
    }

    async fn pull(&self, node: &str, order: &Order, deadline: Duration) -> Attempt {
        self.pulls.lock().push((format!("{node} {}", order.image), Instant::now()));
        sleep(if order.image == "hangs" { deadline } else { SECOND }).await;
        Attempt::Ended(match (&*order.image, &*order.namespace) {
            ("hangs" | "fails", _) => Outcome::Failed("no".into()),
            (_, "full") => Outcome::Blocked("quota".into()),
            _ => {
                self.present.lock().insert((node.to_owned(), order.image.clone()));
                Outcome::Pulled
            }
        })
    }
}

struct Bench {
    puller: Arc<Puller<Pretend>>,
    start: Instant,
}

impl Bench {
    fn new() -> Self {
        Self { puller: Puller::new(Pretend::default(), 600 * SECOND), start: Instant::now() }
    }

    async fn want(&self, node: &str, order: &Order) -> Option<Outcome> {
        let standing =
            self.puller.want(&node.into(), &Arc::new(order.clone()), &Waker::new(0, || {}));
        tokio::task::yield_now().await;
        standing.outcome
    }

    fn pulls(&self) -> Vec<String> {
        self.puller
            .runtime
            .pulls
            .lock()
            .iter()
            .map(|(what, at)| format!("{what} at {}", (*at - self.start).as_secs()))
            .collect()
    }
}

fn order(namespace: &str, image: &str) -> Order {
    Order {
        image: image.into(),
        policy: PullPolicy::IfNotPresent,
        namespace: namespace.into(),
        owner: None,
        pod: Placement::default(),
        logins: Logins::default(),
    }
}

#[tokio::test(start_paused = true)]
async fn each_node_pulls_one_at_a_time_with_namespaces_taking_turns() {
    let bench = Bench::new();
    for (node, namespace, image) in [
        ("a", "shop", "1"),
        ("a", "shop", "2"),
        ("a", "shop", "3"),
        ("a", "lab", "4"),
        ("b", "shop", "5"),
    ] {
        bench.want(node, &order(namespace, image)).await;
    }
    sleep(9 * SECOND).await;
    assert_eq!(bench.pulls(), ["a 1 at 0", "b 5 at 0", "a 4 at 1", "a 2 at 2", "a 3 at 3"]);
    assert!(bench.puller.state.lock().lanes.is_empty());
}

#[tokio::test(start_paused = true)]
async fn requests_merge_if_their_logins_are_equal_and_presence_is_checked_again_in_turn() {
    let bench = Bench::new();
    let with_login = |policy| {
        let logins = Logins { list: vec![Login::IdentityToken("t".into())], ..Logins::default() };
        Order { policy, logins, ..order("lab", "app") }
    };
    let orders = [
        order("shop", "app"),
        order("lab", "app"),
        with_login(PullPolicy::IfNotPresent),
        with_login(PullPolicy::Always),
    ];
    for order in &orders {
        bench.want("a", order).await;
    }
    sleep(9 * SECOND).await;
    for (order, outcome) in orders.iter().zip([
        Outcome::Pulled,
        Outcome::Pulled,
        Outcome::AlreadyPresent,
        Outcome::Pulled,
    ]) {
        assert_eq!(bench.want("a", order).await, Some(outcome));
    }
    assert_eq!(bench.pulls().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_makes_its_namespace_wait_and_no_other() {
    let bench = Bench::new();
    let orders: Vec<_> = (0..15)
        .map(|image| order("shop", &image.to_string()))
        .chain([order("lab", "other")])
        .collect();
    for expected in [12, 16] {
        for order in &orders {
            bench.want("a", order).await;
        }
        sleep(20 * SECOND).await;
        assert_eq!(bench.pulls().len(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_from_ten_seconds_to_five_minutes_without_holding_the_lane() {
    let bench = Bench::new();
    for second in 0..930 {
        bench.want("a", &order("shop", "fails")).await;
        if second == 5 {
            bench.want("a", &order("shop", "sound")).await;
        }
        sleep(SECOND).await;
        tokio::task::yield_now().await;
    }
    let mut pulls = bench.pulls();
    assert_eq!(pulls.remove(1), "a sound at 5");
    assert_eq!(
        pulls,
        [0, 11, 32, 73, 154, 315, 616, 917].map(|second| format!("a fails at {second}"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_pull_that_nobody_wants_any_more_gives_up_the_lane() {
    let bench = Bench::new();
    bench.want("a", &order("shop", "hangs")).await;
    bench.want("a", &order("shop", "outdated")).await;
    let outcome = bench.puller.once(&"a".into(), &Arc::new(order("shop", "newer")), || {}).await;
    assert_eq!(
        (outcome, bench.pulls()),
        (Outcome::Pulled, vec!["a hangs at 0".to_owned(), "a newer at 30".to_owned()])
    );
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_cannot_pull_does_not_fail_another() {
    let bench = Bench::new();
    let (full, other) = (order("full", "app"), order("shop", "app"));
    for expected in [
        [None, None],
        [Some(Outcome::Blocked("quota".into())), None],
        [Some(Outcome::Pulled), Some(Outcome::Pulled)],
    ] {
        assert_eq!([bench.want("a", &full).await, bench.want("a", &other).await], expected);
        sleep(2 * SECOND).await;
    }
}
