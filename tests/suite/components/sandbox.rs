use std::time::Duration;

use serde_json::{Value, json};
use tagwire_cluster::wait_for;
use tagwire_plugin::Origin;
use tagwire_rig::manifests::{DEPLOYMENT, annotated};

use crate::support::{Offline, Outcome, PROBE, probe_config, scripted};

fn probe(config: &Value) -> Offline {
    Offline::load(&PROBE, Origin::Directory, &probe_config("probe", DEPLOYMENT, config)).unwrap()
}

fn react(probe: &Offline, script: &Value) -> Outcome {
    probe.run(&scripted(DEPLOYMENT.workload("web", &["app"]), "probe", script))
}

fn index(probe: &Offline, script: &Value) -> Outcome {
    probe.run(&annotated(
        DEPLOYMENT.workload("web", &["app"]),
        "probe.example/index",
        &script.to_string(),
    ))
}

fn index_and_react(probe: &Offline, index: &Value, react: &Value) -> Outcome {
    let object = scripted(DEPLOYMENT.workload("web", &["app"]), "probe", react);
    probe.run(&annotated(object, "probe.example/index", &index.to_string()))
}

#[track_caller]
fn assert_fails(outcome: &Outcome, cause: &str) {
    assert!(
        outcome.error.as_ref().is_some_and(|error| error.contains(cause)),
        "expected {cause:?}: {outcome:?}"
    );
    assert!(outcome.writes.is_empty());
}

#[test]
fn each_limit_can_be_reached_but_not_passed() {
    let probe = probe(&json!({"limits": {"steps": 3, "triggers": 2, "planSize": "2KiB"}}));
    let steps = |count: u8| json!([{"repeat": [count, {"event": ["Seen", ""]}]}]);
    let reads = |count: u8| {
        (0..count).map(|tag| json!({"follow": ["/image", "web", tag.to_string()]})).collect()
    };
    let text = |bytes: usize| json!([{"repeat": [2, {"setField": ["/metadata/annotations/probe.plugin.tagwire.dev~1a", "a".repeat(bytes)]}]}]);
    for (within, beyond, limit) in [
        (steps(3), steps(4), "limits.steps"),
        (reads(2), reads(3), "limits.triggers"),
        (text(900), text(1100), "limits.planSize"),
        (text(900), text(3000), "limits.planSize"),
    ] {
        assert_eq!(react(&probe, &within).error, None);
        assert_fails(&react(&probe, &beyond), limit);
    }
    assert_eq!(index(&probe, &json!([{"followMany": 2}])).triggers.unwrap().len(), 2);
    assert_fails(&index(&probe, &json!([{"followMany": 3}])), "limits.triggers");
}

#[test]
fn a_failed_call_takes_nothing_from_the_next() {
    let probe = probe(&json!({}));
    let set = json!({"setImage": ["/spec/template/spec/containers/0/image", "app:1"]});
    // More failures than the pool has slots.
    for _ in 0..10 {
        for (action, cause) in
            [("trap", "panicked"), ("recurse", "crashed"), ("hoard", "limits.memory")]
        {
            assert_fails(&react(&probe, &json!([set, action])), cause);
        }
    }
    assert_eq!(react(&probe, &json!([set])).writes.len(), 1);
}

/// How often the instance that reacts to an object in `namespace` has counted, this time included.
fn count_in(probe: &Offline, namespace: &str) -> u32 {
    let mut object = scripted(DEPLOYMENT.workload("web", &["app"]), "probe", &json!(["count"]));
    object["metadata"]["namespace"] = json!(namespace);
    probe.run(&object).notes[0].message.parse().unwrap()
}

/// An instance may be dropped at any time, so no single call is sure to find one.
fn wait_for_reuse(probe: &Offline) {
    wait_for("a reused instance", || (count_in(probe, "shop") > 1).then_some(())).unwrap();
}

#[test]
fn only_a_plugin_that_asks_for_it_reacts_in_the_instance_that_has_indexed() {
    let counts = |probe: &Offline| -> Vec<_> {
        let outcome = index_and_react(probe, &json!(["itself", "count"]), &json!(["count"]));
        outcome.notes.into_iter().map(|own| own.message).collect()
    };
    let by_default = probe(&json!({}));
    assert_eq!([counts(&by_default), counts(&by_default)], [["1", "1"]; 2]);
    assert_eq!(counts(&probe(&json!({"settings": {"reusesInstances": true}}))), ["1", "2"]);
}

#[test]
fn a_reused_instance_sees_one_namespace_and_ends_with_a_crash_or_a_reload() {
    let config = json!({"settings": {"reusesInstances": true}});
    let reusing = probe(&config);
    for namespace in ["bank", "", ""] {
        wait_for_reuse(&reusing);
        assert_eq!(count_in(&reusing, namespace), 1, "{namespace:?}");
    }
    for action in ["trap", "loop", "hoard"] {
        wait_for_reuse(&reusing);
        assert!(react(&reusing, &json!([action])).error.is_some());
        assert_eq!(count_in(&reusing, "shop"), 1, "{action}");
    }
    let reloaded = probe(&config);
    wait_for_reuse(&reusing);
    assert_eq!(count_in(&reloaded, "shop"), 1);
}

#[test]
fn a_call_in_a_reused_instance_inherits_no_steps_and_no_spent_limits() {
    let limits = json!({"steps": 2, "triggers": 1, "planSize": "1KiB", "memory": "32MiB"});
    let probe = probe(&json!({"settings": {"reusesInstances": true}, "limits": limits}));
    let path = "/spec/template/spec/containers/0/image";
    for number in 0..100 {
        let failing = json!([{"setImage": [path, "app:1"]}, {"fail": "no"}]);
        assert_fails(&react(&probe, &failing), "no");

        let (read, note) = (json!([path, "web", number.to_string()]), "a".repeat(100));
        let outcome = react(&probe, &json!(["leak", {"follow": read}, {"event": ["Seen", note]}]));
        assert_eq!((outcome.error, outcome.notes.len(), outcome.writes.len()), (None, 1, 0));
    }
}

#[test]
fn a_reused_instance_keeps_the_two_calls_apart() {
    let probe = probe(&json!({"settings": {"reusesInstances": true}, "limits": {"time": "1s"}}));
    let (keep, read) = (json!(["itself"]), json!({"follow": ["/a", "b", "c"]}));
    for (action, cause) in
        [("itself", "only `index`"), ("trap", "panicked"), ("loop", "limits.time")]
    {
        let outcome = index_and_react(&probe, &keep, &json!([action]));
        assert_fails(&outcome, cause);
        assert!(outcome.triggers.is_some(), "the result of `index` is lost after {action}");
    }
    assert_fails(&index_and_react(&probe, &json!([read]), &json!([])), "may read inputs");
    let unfollowed = index_and_react(&probe, &json!([]), &json!(["trap"]));
    assert_eq!((unfollowed.error, unfollowed.triggers), (None, None));
}

#[test]
fn a_guest_reaches_no_environment_files_or_sockets() {
    assert_fails(&react(&probe(&json!({})), &json!(["escape"])), "reached []");
}

#[test]
fn a_breach_of_the_contract_is_named() {
    let probe = probe(&json!({}));
    let pod = json!({"apiVersion": "v1", "kind": "Pod"});
    for (action, cause) in [
        (json!("itself"), "only `index` may name triggers"),
        (json!({"setImage": ["spec.image", "a"]}), "not a JSON Pointer"),
        (json!({"setField": ["/a".repeat(5000), 1]}), "more than 128 keys"),
        (json!({"create": [{"kind": "Pod"}, {}]}), "has no valid kind"),
        (json!({"create": [pod, {"independant": true}]}), "unknown field `independant`"),
        (json!({"delete": ["v1", "Pod", "", {}]}), "not the name of an object"),
        (json!({"delete": ["v1", "Pod", "../secrets/a", {}]}), "not the name of an object"),
        (json!({"patch": ["v1/namespaces/a", "Pod", "a", {}]}), "not an apiVersion"),
        (json!({"post": ["exec?command=sh", {}]}), "not a subresource"),
        (json!({"event": ["two words", ""]}), "not one CamelCase word"),
        (json!({"copyValue": ["a", "/a"]}), "not in the description's `reads`"),
    ] {
        assert_fails(&react(&probe, &json!([action])), cause);
    }
    assert_fails(
        &index(&probe, &json!([{"removeField": "/a"}])),
        "only `react`, `gate` and `health` may add to the plan",
    );
    assert_fails(
        &index(&probe, &json!([{"follow": ["/a", "b", "c"]}])),
        "only `react`, `gate` and `health` may read inputs",
    );
}

#[test]
fn a_guests_text_stays_text() {
    let outcome = react(
        &probe(&json!({})),
        &json!([{"warning": ["Odd", format!("a\n\x1b[2J{}", "b".repeat(5000))]}]),
    );
    assert!(outcome.notes[0].message.starts_with("a\\n\\u{1b}[2Jbbb"));
    assert_eq!(outcome.notes[0].message.len(), 1024);
}

#[test]
fn a_rerun_is_neither_at_once_nor_never() {
    let probe = probe(&json!({}));
    for (asked, given) in
        [(0, Duration::from_millis(100)), (u64::MAX, Duration::from_hours(24 * 30))]
    {
        assert_eq!(react(&probe, &json!([{"runAgainAfter": asked}])).run_again_after, Some(given));
    }
}
