use std::sync::LazyLock;

use serde_json::{Value, json};
use tagwire_rig::manifests::images;

use crate::support::{
    Offline, Outcome,
    openshift::{automatic, deployment_config, merged},
};

const ID: &str = "sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";
const PINNED: &str =
    "source/old@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";
const UNCHANGED: [&str; 3] = ["init:0", "app:0", "side:0"];
const RECORD: &str = "deployment-config.plugin.tagwire.dev/rollout";

static PLUGIN: LazyLock<Offline> = LazyLock::new(|| configured(""));
static REGENERATING: LazyLock<Offline> =
    LazyLock::new(|| configured("settings: {regenerate: true}"));

fn configured(yaml: &str) -> Offline {
    Offline::bundled("deployment-config", yaml)
        .unwrap()
        .with_stream("web", &[("prod", "web:1"), ("next", "web:2"), ("latest", "web:9")])
        .with_stream("lab/web", &[("prod", "lab:1")])
        .with_stream("lab/old", &[("v1", PINNED), ("latest", "old:9")])
}

/// A trigger of `app` on `web:prod`, with `patch` merged into it.
fn params(patch: &Value) -> Value {
    merged(automatic("web:prod", &["app"]), patch)
}

fn legacy(patch: &Value) -> Value {
    merged(params(&json!({"from": null, "repositoryName": "internal/old", "tag": "v1"})), patch)
}

#[track_caller]
fn check(triggers: &[Value], expected: [&str; 3], notes: &[&str]) -> Outcome {
    let outcome = PLUGIN.run(&deployment_config("web", triggers));
    outcome.assert_notes(notes, json!(triggers));
    assert_eq!(images(&outcome.object), expected, "{triggers:?}");
    assert!(outcome.writes.len() <= 1);
    outcome
}

fn last_image(config: &Value, index: usize) -> &Value {
    &config["spec"]["triggers"][index]["imageChangeParams"]["lastTriggeredImage"]
}

fn running(config: Value, container: usize, image: &str) -> Value {
    let mut config = config;
    config["spec"]["template"]["spec"]["containers"][container]["image"] = json!(image);
    config
}

fn cause(image: &str) -> Value {
    json!({"type": "ImageChange", "imageTrigger": {"from": {"kind": "DockerImage", "name": image}}})
}

#[test]
fn only_automatic_triggers_on_stream_tags_fire_or_block() {
    let unresolved = json!({"from": {"name": "gone:1"}, "containerNames": ["side"]});
    for (patch, notes) in [
        (json!({"automatic": false}), &[][..]),
        (json!({"automatic": null}), &[]),
        (json!({"from": {"kind": "DockerImage"}}), &["only \"ImageStreamTag\" can be followed"]),
        (json!({"from": null}), &["it follows nothing"]),
    ] {
        let outcome = check(
            &[merged(params(&unresolved), &patch), params(&json!({}))],
            ["init:0", "web:1", "side:0"],
            notes,
        );
        assert_eq!(outcome.triggers.unwrap(), ["shop/web:prod"]);
        assert_eq!(*last_image(&outcome.object, 0), Value::Null);
    }
    let without_triggers =
        merged(deployment_config("web", &[]), &json!({"spec": {"triggers": null}}));
    assert_eq!(PLUGIN.run(&without_triggers).triggers, None);
}

#[test]
fn the_defaults_of_openshifts_server_are_applied() {
    for (from, followed, image) in [
        (json!({"kind": null}), "shop/web:prod", "web:1"),
        (json!({"namespace": "lab"}), "lab/web:prod", "lab:1"),
        (json!({"kind": "ImageStream", "name": "web"}), "shop/web:latest", "web:9"),
        (json!({"kind": "ImageStream", "name": "web:next"}), "shop/web:next", "web:2"),
        (json!({"name": "web"}), "shop/web:latest", "web:9"),
    ] {
        let outcome = check(&[params(&json!({"from": from}))], ["init:0", image, "side:0"], &[]);
        assert_eq!(outcome.triggers.unwrap(), [followed]);
    }
}

#[test]
fn a_trigger_that_has_never_had_an_image_holds_back_all_the_others() {
    let waiting = ["Normal Waiting: ImageStream shop/gone does not exist"];
    for first in [json!({}), json!({"lastTriggeredImage": "app:0"})] {
        let outcome = check(&[params(&first), automatic("gone:1", &["side"])], UNCHANGED, &waiting);
        assert!(outcome.writes.is_empty());
    }
}

#[test]
fn an_unresolved_trigger_that_has_fired_before_keeps_its_last_image() {
    let gone = merged(automatic("gone:1", &["side"]), &json!({"lastTriggeredImage": "side:7"}));
    check(&[params(&json!({})), gone], ["init:0", "web:1", "side:7"], &["Waiting"]);
}

#[test]
fn the_target_goes_into_every_named_container_and_the_later_trigger_wins() {
    let unknown = r#"containerNames is ["nobody"]; choose from ["init", "app", "side"]"#;
    for (second, expected, notes) in [
        (&["side"][..], ["web:1", "web:1", "web:2"], &[][..]),
        (&["app"], ["web:1", "web:2", "side:0"], &[]),
        (&["nobody"], ["web:1", "web:1", "side:0"], &[unknown]),
    ] {
        let outcome = check(
            &[automatic("web:prod", &["init", "app"]), automatic("web:next", second)],
            expected,
            notes,
        );
        assert_eq!([0, 1].map(|index| last_image(&outcome.object, index)), ["web:1", "web:2"]);
        assert!(PLUGIN.run(&outcome.object).writes.is_empty());
    }
}

#[test]
fn drift_is_corrected_in_either_list_even_when_paused_and_the_status_is_not_touched() {
    let current =
        merged(automatic("web:prod", &["init", "app"]), &json!({"lastTriggeredImage": "web:1"}));
    let state = json!({"spec": {"paused": true}, "status": {"latestVersion": 4}});
    let outcome = PLUGIN.run(&merged(deployment_config("web", &[current]), &state));
    assert_eq!(images(&outcome.object), ["web:1", "web:1", "side:0"]);
    assert_eq!(outcome.object["status"], state["status"]);
    assert_eq!(outcome.object["metadata"]["annotations"], Value::Null);
}

#[test]
fn a_config_is_kept_only_if_some_trigger_names_a_container_that_exists() {
    for names in [&[][..], &["nobody"]] {
        assert_eq!(
            check(&[automatic("web:prod", names)], UNCHANGED, &["Warning InvalidTrigger"]).triggers,
            None
        );
    }
}

#[test]
fn a_malformed_trigger_is_named_and_nothing_fires() {
    for (patch, place) in [
        (
            json!({"automatic": "true"}),
            "spec.triggers[1].imageChangeParams.automatic: invalid type",
        ),
        (json!({"containerNames": "app"}), "spec.triggers[1].imageChangeParams.containerNames"),
        (json!({"from": {"name": 7}}), "spec.triggers[1].imageChangeParams.from.name"),
    ] {
        assert_eq!(
            check(&[params(&json!({})), params(&patch)], UNCHANGED, &[place]).triggers,
            None
        );
    }
    let config = merged(
        deployment_config("web", &[]),
        &json!({"spec": {"triggers": "none", "template": 3}}),
    );
    PLUGIN
        .run(&config)
        .assert_notes(&["Warning InvalidTrigger: spec.triggers: invalid type"], &config);
}

#[test]
fn the_older_form_matches_by_name_if_it_has_one_and_else_by_repository() {
    let from = |name, namespace| json!({"from": {"kind": "ImageRepository", "name": name, "namespace": namespace}});
    let absent = |stream| format!("Waiting: {stream}");
    for (patch, followed, image, note) in [
        (json!({}), Some("internal/old:v1"), PINNED, None),
        (json!({"tag": null}), Some("internal/old:latest"), "old:9", None),
        (json!({"automatic": false}), None, "app:0", None),
        (merged(from("web", ""), &json!({"tag": "next"})), Some("shop/web:next"), "web:2", None),
        (from("old", "lab"), Some("lab/old:v1"), PINNED, None),
        (
            from("old", ""),
            Some("shop/old:v1"),
            "app:0",
            Some(absent("ImageStream shop/old does not exist")),
        ),
        (
            json!({"tag": "v2"}),
            Some("internal/old:v2"),
            "app:0",
            Some(absent("ImageStream lab/old has no image")),
        ),
        (
            json!({"repositoryName": "internal/ol"}),
            Some("internal/ol:v1"),
            "app:0",
            Some(absent("no ImageStream")),
        ),
        (json!({"repositoryName": ""}), None, "app:0", Some("it follows nothing".into())),
    ] {
        let outcome =
            check(&[legacy(&patch)], ["init:0", image, "side:0"], note.as_deref().as_slice());
        assert_eq!(outcome.triggers, followed.map(|tag| vec![tag.to_owned()]));
    }
}

#[test]
fn the_older_form_compares_image_ids_and_skips_an_image_that_it_cannot_parse() {
    let same_id = format!("mirror/old@{ID}");
    for (current, expected, notes) in [
        (&*same_id, &*same_id, &[][..]),
        ("mirror/old:v0", PINNED, &[]),
        (" ", PINNED, &[]),
        ("Not An Image", "Not An Image", &["Warning InvalidImage: container \"app\" is skipped"]),
    ] {
        let outcome =
            REGENERATING.run(&running(deployment_config("web", &[legacy(&json!({}))]), 0, current));
        outcome.assert_notes(notes, current);
        assert_eq!(images(&outcome.object)[1], expected);
        assert_eq!(
            outcome.object["status"]["latestVersion"] == 1,
            current != expected,
            "{current}"
        );
    }
}

#[test]
fn the_older_form_gives_its_cause_as_a_repository_and_a_tag() {
    let named = json!({"from": {"name": "old", "namespace": "lab"}, "repositoryName": null});
    let cause = |name: &str| json!([{"type": "ImageChange", "imageTrigger": {"repositoryName": name, "tag": "v1"}}]);
    let stream = json!({
        "apiVersion": "image.openshift.io/v1", "kind": "ImageStream", "metadata": {"name": "bare"},
        "status": {"tags": [tagwire_rig::manifests::tag_history("v1", PINNED)]},
    });
    for (patch, causes) in [
        (json!({"containerNames": ["app", "side"]}), cause("internal/old")),
        (
            merged(named.clone(), &json!({"repositoryName": "ignored/in/matching"})),
            cause("ignored/in/matching"),
        ),
        (named, cause(&format!("internal/old:{ID}"))),
        (json!({"from": {"name": "bare"}, "repositoryName": null}), json!([])),
    ] {
        let outcome =
            REGENERATING.with(stream.clone()).run(&deployment_config("web", &[legacy(&patch)]));
        let status =
            json!({"latestVersion": 1, "details": {"message": "image change", "causes": causes}});
        assert_eq!(outcome.object["status"], status, "{patch}");
    }
}

#[test]
fn a_firing_raises_the_version_once_with_distinct_causes_whichever_write_came_last() {
    let triggers = [automatic("web:prod", &["init", "app"]), automatic("web:next", &["side"])];
    let outcome = REGENERATING.run(&merged(
        deployment_config("web", &triggers),
        &json!({"status": {"latestVersion": 4}}),
    ));
    let [images_only, both] = &outcome.writes[..] else { panic!("{outcome:?}") };
    let details = json!({"message": "image change", "causes": [cause("web:1"), cause("web:2")]});
    assert_eq!(images_only["status"], json!({"latestVersion": 4}));
    assert_eq!(both["status"], json!({"latestVersion": 5, "details": details}));

    assert_eq!(REGENERATING.run(images_only).writes, std::slice::from_ref(both));
    assert!(REGENERATING.run(both).writes.is_empty());

    // Still owed if the triggers go meanwhile, but not by a copy of the config.
    let untriggered = merged(images_only.clone(), &json!({"spec": {"triggers": []}}));
    assert_eq!(REGENERATING.run(&untriggered).object["status"], both["status"]);
    let copy = merged(both.clone(), &json!({"metadata": {"uid": "another"}, "status": null}));
    assert!(REGENERATING.run(&copy).writes.is_empty());
}

#[test]
fn what_counts_as_a_firing() {
    for (version, last, app, init, expected) in [
        (0, "", "web:1", "web:1", 1),
        (3, "", "web:1", "web:1", 3),
        (3, "web:1", "web:1", "web:1", 3),
        (3, "web:1", "drifted:1", "web:1", 4),
        (3, "web:1", "web:1", "drifted:1", 4),
    ] {
        let trigger =
            merged(automatic("web:prod", &["init", "app"]), &json!({"lastTriggeredImage": last}));
        let pod = json!({"initContainers": [{"name": "init", "image": init}], "containers": [{"name": "app", "image": app}]});
        let state =
            json!({"spec": {"template": {"spec": pod}}, "status": {"latestVersion": version}});
        let outcome = REGENERATING.run(&merged(deployment_config("web", &[trigger]), &state));
        assert_eq!(outcome.object["status"]["latestVersion"], expected, "{state} after {last:?}");
    }
}

#[test]
fn a_pause_or_a_placeholder_puts_off_the_rollout_and_firings_meanwhile_share_it() {
    let config = deployment_config("web", &[params(&json!({}))]);
    for (held, reason) in [
        (merged(config.clone(), &json!({"spec": {"paused": true}})), "spec.paused"),
        (running(config, 1, " "), "every container has an image"),
    ] {
        let first = REGENERATING.run(&held);
        first.assert_notes(&[reason], &held);
        assert_eq!((&*images(&first.object)[1], &first.object["status"]), ("web:1", &Value::Null));
        assert!(first.object["metadata"]["annotations"][RECORD].is_string());

        let moved = REGENERATING.with_stream("web", &[("prod", "web:3")]);
        let released = running(
            merged(moved.run(&first.object).object, &json!({"spec": {"paused": false}})),
            1,
            "side:0",
        );
        let status = &moved.run(&released).object["status"];
        assert_eq!(
            (&status["latestVersion"], &status["details"]["causes"]),
            (&json!(1), &json!([cause("web:1"), cause("web:3")]))
        );
    }
}
