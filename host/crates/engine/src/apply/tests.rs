use serde_json::{Value, json};
use tagwire_core::{
    history::History,
    plan::{Notification, Request, Step},
};
use tagwire_plugin::{PluginSet, testing::plugin};

use super::*;
use crate::testing::{Fixture, observe, plan, set_image, wanting};

/// A plugin that may post to the subresources `a`, `b` and `c`, and notify `chat`.
fn with_steps(steps: impl Fn() -> Vec<Step> + Send + Sync + 'static) -> Fixture {
    let grants = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "post": ["a", "b", "c"]}]);
    let description = json!({"grants": grants, "notifies": ["chat"]});
    Fixture::new(&[plugin(&description, move |_, _| plan(steps()))], &json!({}))
}

fn post(subresource: &str, options: &Value) -> Step {
    let request = Request::Post { subresource: subresource.into(), body: json!({}) };
    Step::Request(request, serde_json::from_value(options.clone()).unwrap())
}

fn notify() -> Step {
    Step::Notify(Notification { endpoint: "chat".into(), text: String::new(), data: Value::Null })
}

#[tokio::test]
async fn an_image_its_history_and_its_event_come_from_one_transition() {
    let fixture = Fixture::new(&[wanting("follow", "app:2")], &json!({}));
    fixture.react().await;
    assert_eq!(fixture.take_calls(), ["patch"]);
    let history = fixture.fake.web.lock()["metadata"]["annotations"][history::ANNOTATION].clone();
    let history = History::parse(history.as_str().unwrap());
    let [change] = &history.summaries()[..] else { panic!("{history:?}") };
    assert_eq!(
        (change.place, change.from, change.to, change.actor),
        ("app", Some("app:1"), Some("app:2"), "follow")
    );
    assert!(change.time.is_some());

    let applied = fixture.fake.journal.lock().pop().unwrap();
    let new = &applied.images[0];
    assert_eq!(
        (
            &**applied.actor.name(),
            new.field.as_ref().unwrap().place(),
            new.previous(),
            &*new.used.image
        ),
        ("follow", "app", Some("app:1"), "app:2")
    );
    assert_eq!(applied.events(), [Event::normal("ImageUpdated", "Set app to app:2")]);
}

#[tokio::test]
async fn what_follows_a_refusal_depends_on_the_options() {
    let failed = |permanent| Outcome::Failed { permanent };
    let means = |meaning| json!({"answers": [{"code": 400, "means": meaning}]});
    let (plain, independent) = (json!({}), json!({"independent": true}));
    for (first, second, outcome, sent) in [
        (plain.clone(), independent.clone(), failed(false), 1),
        (independent.clone(), plain.clone(), failed(false), 1),
        (independent.clone(), independent, failed(false), 2),
        (json!({"permanent": true}), plain.clone(), failed(true), 1),
        (means("success"), plain.clone(), Outcome::Changed, 2),
        (means("wait"), plain, Outcome::Waiting, 1),
    ] {
        let case = format!("{first} {second}");
        let fixture = with_steps(move || vec![post("a", &first), post("b", &second)]);
        fixture.fake.answers.lock().push_back(Err(ApiError::refused(400, "no")));
        assert_eq!(fixture.react().await.0, outcome, "{case}");
        assert_eq!(fixture.take_calls(), ["get web", "post to a", "post to b"][..=sent], "{case}");
        let is_reported = fixture.take_reasons() == ["UpdateFailed"];
        assert_eq!(is_reported, matches!(outcome, Outcome::Failed { .. }), "{case}");
    }
}

#[tokio::test]
async fn a_notification_is_sent_only_after_a_change() {
    for (image, expected) in [("app:1", 0), ("app:2", 1)] {
        let fixture = with_steps(move || vec![notify(), set_image(image), notify()]);
        fixture.react().await;
        let journal = fixture.fake.journal.lock();
        let sent = journal.iter().filter(|transition| {
            matches!(transition.effect, Effect::Applied(Operation::Notify(_)))
        });
        assert_eq!(sent.count(), expected, "{image}");
    }
}

#[tokio::test]
async fn a_422_is_a_failure_only_if_the_object_has_not_changed() {
    for (change, outcome) in [
        (json!({"status": {"replicas": 9}}), Outcome::Failed { permanent: false }),
        (json!({"metadata": {"generation": 2}}), Outcome::Stale),
    ] {
        let fixture = with_steps(|| vec![set_image("app:2")]);
        json_patch::merge(&mut fixture.fake.web.lock(), &change);
        fixture.fake.answers.lock().push_back(Err(ApiError::refused(422, "")));
        assert_eq!(fixture.react().await.0, outcome, "{change}");
    }
}

#[tokio::test]
async fn no_request_is_made_for_an_object_that_has_changed_unseen() {
    let fixture = with_steps(|| vec![post("a", &json!({}))]);
    fixture.fake.web.lock()["spec"]["paused"] = json!(true);
    assert_eq!(fixture.react().await.0, Outcome::Stale);
    assert_eq!(fixture.take_calls(), ["get web"]);
}

#[tokio::test]
async fn a_write_is_dropped_if_a_hold_comes_or_its_plugin_goes_while_it_waits() {
    for is_a_hold in [true, false] {
        let fixture = Fixture::new(&[wanting("follow", "app:2")], &json!({}));
        let (store, watch) = (Arc::clone(&fixture.store), fixture.watch("Directive"));
        let hold =
            json!({"metadata": {"namespace": "shop", "name": "a"}, "spec": {"action": "Hold"}});
        *fixture.fake.before_sending.lock() = Some(Box::new(move || {
            if is_a_hold {
                observe(&store, &watch, &hold, store.begin_list());
            } else {
                store.install(&PluginSet {
                    plugins: vec![wanting("follow", "app:3")],
                    ..PluginSet::default()
                });
            }
        }));
        assert_eq!((fixture.react().await.0, fixture.image()), (Outcome::Stale, json!("app:1")));
    }
}

#[tokio::test]
async fn a_dry_run_sends_nothing_and_takes_no_image_to_be_in_place() {
    let mut fixture = with_steps(|| vec![set_image("app:2"), post("a", &json!({}))]);
    fixture.workers.engine.settings.dry_run = true;
    for _ in 0..4 {
        assert_eq!(fixture.react().await, (Outcome::Changed, vec![]));
    }
    assert_eq!(fixture.take_calls(), [""; 0]);
    let journal = fixture.fake.journal.lock();
    assert_eq!(
        journal.iter().filter(|transition| matches!(transition.effect, Effect::Skipped(_))).count(),
        8
    );
}
