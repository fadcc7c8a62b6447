use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::SystemTime,
};

use serde_json::json;
use tagwire_core::{
    input::{Collection, Query, Reading, SourceValue},
    object::Kind,
    queue::{Depth, Priority},
    testing::{object, registry_key},
};
use tagwire_plugin::{CallError, PluginSet, testing::plugin};
use tokio::time::{Instant, advance};

use super::*;
use crate::{
    Leadership,
    store::ListId,
    testing::{Fixture, plan, set_image, wanting},
};

const SECOND: Duration = Duration::from_secs(1);

/// Its plugin sets whatever image the source `web:main` reads as.
fn following_a_source() -> Fixture {
    let script = |_: &Object, inputs: &dyn tagwire_core::input::Inputs| match inputs
        .read(&Query::Source(registry_key("shop", "main")))
    {
        Reading::Present(image) => plan(vec![set_image(&image.to_string())]),
        _ => plan(vec![set_image("app:guessed")]),
    };
    Fixture::new(&[plugin(&json!({}), script)], &json!({}))
}

fn publish(fixture: &Fixture, image: &str) {
    let value = SourceValue {
        reading: Reading::Present(image.into()),
        warnings: Vec::new(),
        fetched_at: Some(Instant::now()),
        since: SystemTime::now(),
    };
    fixture.store.set_source_value(&registry_key("shop", "main"), value);
}

#[tokio::test(start_paused = true)]
async fn a_plan_made_without_a_source_is_dropped_and_the_value_wakes_the_object() {
    let fixture = following_a_source();
    fixture.work().await;
    assert_eq!(fixture.take_calls(), ["start reg.example/web:main"]);

    publish(&fixture, "app:2");
    assert_eq!((fixture.work().await, fixture.image()), (1, json!("app:2")));
    publish(&fixture, "app:2");
    assert_eq!(fixture.work().await, 0, "the same value wakes nobody");
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_older_than_the_object_is_fetched_again_before_any_write() {
    let fixture = following_a_source();
    publish(&fixture, "app:2");
    advance(SECOND).await;
    fixture.set_image_as("a-pipeline", "app:3");
    fixture.work().await;
    assert_eq!(fixture.take_calls(), ["refresh reg.example/web:main"]);

    publish(&fixture, "app:2");
    assert_eq!((fixture.work().await, fixture.image()), (1, json!("app:2")));
}

#[tokio::test]
async fn an_object_that_is_not_watched_is_fetched_and_the_plugin_is_called_again() {
    let reads = json!({"reads": [{"apiVersion": "v1", "kind": "ConfigMap", "watch": false}]});
    let query = |name: String| {
        Query::Object(Collection::new(Kind::new("v1", "ConfigMap").unwrap(), "shop"), name)
    };
    let once = plugin(&reads, move |_, inputs| match inputs.read(&query("settings".into())) {
        Reading::Absent(_) => plan(vec![set_image("app:2")]),
        _ => plan(vec![]),
    });
    let fixture = Fixture::new(&[once], &json!({}));
    assert_eq!(fixture.react().await.0, Outcome::Changed);
    assert_eq!(fixture.take_calls(), ["get settings", "patch"]);

    let count = AtomicU32::new(0);
    let endless = plugin(&reads, move |_, inputs| {
        inputs.read(&query(count.fetch_add(1, Ordering::Relaxed).to_string()));
        plan(vec![set_image("app:2")])
    });
    let fixture = Fixture::new(&[endless], &json!({}));
    assert_eq!(fixture.react().await.0, Outcome::Failed { permanent: false });
    assert_eq!(
        (fixture.take_calls().len(), fixture.image()),
        (outcome::MAX_ROUNDS, json!("app:1"))
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_retryable_failure_is_retried() {
    for (error, retrying) in
        [(CallError::Retryable as fn(String) -> CallError, 1), (CallError::Permanent, 0)]
    {
        let fixture =
            Fixture::new(&[plugin(&json!({}), move |_, _| Err(error("no".into())))], &json!({}));
        fixture.work().await;
        assert_eq!(fixture.queues[0].1.depth(), Depth { active: 0, retrying });
        assert_eq!(fixture.take_reasons(), ["ReactionFailed"]);
        advance(SECOND).await;
        assert_eq!(fixture.work().await, retrying);
    }
}

#[tokio::test]
async fn a_condition_enters_the_journal_once_and_the_end_of_its_cause_wakes_the_object() {
    let fixture = Fixture::new(&[wanting("follow", "app:2")], &json!({}));
    let hold = fixture.fake.add_directive(&json!({"action": "Hold"}));
    fixture.observe("Directive", &hold);
    fixture.work().await;
    fixture.store.resync();
    assert_eq!((fixture.work().await, fixture.take_reasons()), (1, vec!["Held".into()]));

    let mut narrowed = hold;
    narrowed["spec"]["selector"] = json!("tier=db");
    fixture.observe("Directive", &narrowed);
    *fixture.fake.directives.lock() = vec![narrowed];
    assert_eq!((fixture.work().await, fixture.take_reasons()), (1, vec!["ImageUpdated".into()]));
}

#[tokio::test]
async fn a_standby_writes_nothing_and_a_new_leader_nothing_until_it_has_listed_again() {
    let mut fixture = Fixture::new(&[wanting("follow", "app:2")], &json!({}));
    fixture.workers.leadership = Leadership::default();
    assert_eq!((fixture.work().await, fixture.image()), (1, json!("app:1")));

    let stale = fixture.store.require_relist();
    fixture.workers.leadership.set_leading();
    fixture.store.resync();
    assert_eq!((fixture.work().await, fixture.image()), (1, json!("app:1")));

    for watch in fixture.store.watches().iter().filter(|watch| stale.contains(&watch.selection)) {
        fixture.store.end_list(watch, fixture.store.begin_list());
    }
    assert_eq!((fixture.work().await, fixture.image()), (1, json!("app:2")));
}

#[tokio::test]
async fn a_plugin_that_converges_is_not_called_for_its_own_write() {
    for (converges, calls) in [(true, 0), (false, 1)] {
        let plugin =
            plugin(&json!({"converges": converges}), |_, _| plan(vec![set_image("app:2")]));
        let fixture = Fixture::new(&[plugin], &json!({}));
        fixture.work().await;
        fixture.change(&json!({}));
        assert_eq!(fixture.work().await, calls);
    }
}

#[tokio::test]
async fn a_listed_object_takes_one_job_unless_its_plan_writes() {
    for (image, jobs) in [("app:1", 1), ("app:2", 2)] {
        let calls = Arc::new(AtomicU32::new(0));
        let counted = Arc::clone(&calls);
        let plugin = plugin(&json!({"reusesInstances": true}), move |_, _| {
            counted.fetch_add(1, Ordering::Relaxed);
            plan(vec![set_image(image)])
        });
        let fixture =
            Fixture::unlisted(&PluginSet { plugins: vec![plugin], ..PluginSet::default() });
        fixture.list_all();
        let (web, watch) = (object(&json!({})), fixture.watch("Deployment"));
        *fixture.fake.web.lock() = serde_json::from_str(web.json()).unwrap();
        fixture.store.observe(
            &watch,
            web.outline().unwrap(),
            ListId::default(),
            Priority::Indexing,
        );

        assert_eq!((fixture.work().await, fixture.image()), (jobs, json!(image)));
        assert_eq!(calls.load(Ordering::Relaxed) as usize, jobs);
        assert_eq!(fixture.store.is_up_to_date(web.key()), Some(true));
    }
}
