use std::sync::LazyLock;

use serde_json::{Value, json};
use tagwire_rig::manifests::{
    DEPLOYMENT, Kind, POD, REPLICA_SET, REPLICATION_CONTROLLER, TRIGGERS, WORKLOADS, annotated,
    images,
};

use crate::support::{Offline, Outcome};

const UNCHANGED: [&str; 3] = ["init:0", "app:0", "side:0"];
const APP_MOVED: [&str; 3] = ["init:0", "web:1", "side:0"];
const INIT_MOVED: [&str; 3] = ["web:1", "app:0", "side:0"];
const SIDE_MOVED: [&str; 3] = ["init:0", "app:0", "web:1"];

static PLUGIN: LazyLock<Offline> = LazyLock::new(|| configured(""));

fn configured(yaml: &str) -> Offline {
    let plugin = Offline::bundled("image-triggers", yaml).unwrap();
    let tags = [("prod", "web:1"), ("latest", "web:9"), ("a:b", "web:8"), ("bad", "not an image")];
    plugin.with_stream("web", &tags).with_stream("lab/web", &[("prod", "lab:1")])
}

fn run(annotation: &str) -> Outcome {
    PLUGIN.run(&annotated(
        DEPLOYMENT.workload("web", &["init", "app", "side"]),
        TRIGGERS,
        annotation,
    ))
}

/// A trigger of `app` on `web:prod`, with `patch` merged into it.
fn trigger(patch: &Value) -> Value {
    let mut trigger = DEPLOYMENT.trigger("app", "web:prod");
    json_patch::merge(&mut trigger, patch);
    trigger
}

#[track_caller]
fn check(triggers: &Value, expected: [&str; 3], notes: &[&str]) -> Outcome {
    let outcome = run(&triggers.to_string());
    outcome.assert_notes(notes, triggers);
    assert_eq!(images(&outcome.object), expected, "{triggers}");
    assert_eq!(outcome.writes.len(), usize::from(expected != UNCHANGED), "{triggers}");
    outcome
}

#[test]
fn the_source_names_a_stream_a_tag_and_perhaps_a_namespace() {
    for (from, followed, image) in [
        (json!({}), "shop/web:prod", "web:1"),
        (json!({"name": "web"}), "shop/web:latest", "web:9"),
        (json!({"name": "web:"}), "shop/web:latest", "web:9"),
        (json!({"name": "web:a:b"}), "shop/web:a:b", "web:8"),
        (json!({"namespace": ""}), "shop/web:prod", "web:1"),
        (json!({"namespace": "lab"}), "lab/web:prod", "lab:1"),
        (json!({"apiVersion": "v1"}), "shop/web:prod", "web:1"),
        (json!({"apiVersion": "image.openshift.io/v1"}), "shop/web:prod", "web:1"),
    ] {
        let outcome =
            check(&json!([trigger(&json!({"from": from}))]), ["init:0", image, "side:0"], &[]);
        assert_eq!(outcome.triggers.unwrap(), [followed]);
    }
}

#[test]
fn keys_match_in_any_case_and_unknown_ones_are_ignored() {
    let written = json!([{
        "FROM": {"Kind": "ImageStreamTag", "NAME": "web:prod", "uid": 7},
        "fieldpath": "spec.template.spec.containers[0].image",
        "Paused": null,
        "comment": [],
    }]);
    check(&written, APP_MOVED, &[]);
    assert_eq!(images(&run(&format!("\n  {written:#}\r\n")).object), APP_MOVED);
}

#[test]
fn an_empty_list_or_null_means_no_triggers() {
    for annotation in [json!([]), json!(null)] {
        assert_eq!(check(&annotation, UNCHANGED, &[]).triggers, None);
    }
}

#[test]
fn an_annotation_on_the_template_does_nothing() {
    let mut deployment = DEPLOYMENT.follower("web", &[("app", "web:prod")]);
    deployment["spec"]["template"]["metadata"]["annotations"] =
        deployment["metadata"]["annotations"].take();
    assert_eq!(PLUGIN.run(&deployment).triggers, None);
}

#[test]
fn every_spelling_of_paused_is_honoured_and_the_odd_ones_are_pointed_out() {
    let ignored = "Warning NonstandardTrigger: trigger 1 of image.openshift.io/triggers: \"pause\"";
    let rejected = "OpenShift rejects the whole annotation";
    for (pause, expected, notes) in [
        (json!({"paused": false}), APP_MOVED, &[][..]),
        (json!({"paused": true}), UNCHANGED, &[]),
        (json!({"paused": true, "fieldPath": "nonsense"}), UNCHANGED, &[]),
        (json!({"paused": "false"}), APP_MOVED, &[rejected]),
        (json!({"paused": "true"}), UNCHANGED, &[rejected]),
        (json!({"pause": "false"}), APP_MOVED, &[ignored]),
        (json!({"pause": "true"}), UNCHANGED, &[ignored]),
        (json!({"pause": true, "paused": false}), APP_MOVED, &[]),
        (json!({"paused": 1}), UNCHANGED, &["InvalidTrigger"]),
    ] {
        let outcome = check(&json!([trigger(&pause)]), expected, notes);
        assert_eq!(outcome.triggers.is_some(), expected == APP_MOVED, "{pause}");
    }
}

#[test]
fn a_path_selects_by_index_or_by_a_name_in_either_list() {
    for (path, expected) in [
        ("containers[1].image", SIDE_MOVED),
        ("containers[0]image", APP_MOVED),
        ("initContainers[0].image", INIT_MOVED),
        (r#"containers[?(@.name=="init")].image"#, INIT_MOVED),
        (r#"initContainers[?(@.name=="side")].image"#, SIDE_MOVED),
        ("containers[?(@.name=='side')].image", SIDE_MOVED),
        ("containers[?(@.name='side')].image", SIDE_MOVED),
        (r#"containers[ ?( @.name == "side" ) ].image"#, SIDE_MOVED),
    ] {
        check(
            &json!([trigger(&json!({"fieldPath": format!("spec.template.spec.{path}")}))]),
            expected,
            &[],
        );
    }
}

#[test]
fn a_bad_trigger_is_explained_and_the_others_still_work() {
    let path = |path: &str| json!({"fieldPath": format!("spec.template.spec.{path}")});
    let mend = r#"write spec.template.spec.containers[?(@.name=="app")].image"#;
    for (patch, explanation) in [
        (json!({"fieldPath": null}), mend),
        (json!({"fieldPath": 3}), "\"fieldPath\" is 3; write a string"),
        (
            json!({"fieldPath": "$.spec.template.spec.containers[0].image"}),
            "must begin with `spec.template.spec.`",
        ),
        (json!({"fieldPath": ".spec.template.spec.containers[0].image"}), mend),
        (json!({"fieldPath": "spec.containers[0].image", "from": {"name": "gone:1"}}), mend),
        (path("volumes[0].image"), "names \"volumes\""),
        (path("containers[0.image"), "has no `]`"),
        (path("containers[0].name"), "must end in `.image`"),
        (path("containers[*].image"), "has the selector `*`"),
        (path("containers[-1].image"), "there is no containers[-1]"),
        (path("containers[2].image"), "there is no containers[2]"),
        (
            path("containers[?(@.name==\"ap\")].image"),
            r#"no container is named "ap"; choose one of ["init", "app", "side"]"#,
        ),
        (json!({"from": null}), "has no \"from\" object"),
        (json!({"from": {"kind": "DockerImage"}}), "only \"ImageStreamTag\" can be followed"),
        (json!({"from": {"apiVersion": "v2"}}), "from.apiVersion is \"v2\""),
        (json!({"from": {"name": "lab/web:prod"}}), "put any namespace in from.namespace"),
        (json!("text"), "has no \"from\" object"),
    ] {
        let outcome = check(
            &json!([trigger(&patch), DEPLOYMENT.trigger("side", "web:prod")]),
            SIDE_MOVED,
            &[explanation],
        );
        assert!(outcome.lines()[0].starts_with("Warning InvalidTrigger: trigger 1 "));
    }
}

#[test]
fn an_unreadable_annotation_is_explained() {
    for (annotation, explanation) in [
        ("", "is empty; remove it"),
        ("{}", "must be a JSON array"),
        (
            r#"[{"fieldPath":"containers[?(@.name=="app")]"}]"#,
            "is not valid JSON (expected `,` or `}` at line 1 column 38)",
        ),
    ] {
        let outcome = run(annotation);
        outcome.assert_notes(&[explanation], annotation);
        assert_eq!(outcome.triggers, None);
    }
}

#[test]
fn of_two_triggers_for_one_container_the_later_wins() {
    let earlier = json!({"from": {"name": "web:latest"}});
    let by_index = json!({"fieldPath": "spec.template.spec.containers[0].image"});
    for later in [json!({}), by_index] {
        let outcome = check(
            &json!([trigger(&earlier), trigger(&later)]),
            APP_MOVED,
            &["trigger 2 also sets container \"app\""],
        );
        assert_eq!(outcome.triggers.unwrap(), ["shop/web:prod"]);
    }
    check(&json!([trigger(&json!({})), trigger(&json!({"paused": true}))]), APP_MOVED, &[]);
}

#[test]
fn a_tag_with_no_usable_image_holds_back_no_other() {
    for (source, note) in [
        ("gone:prod", "Normal Waiting: ImageStream shop/gone does not exist"),
        ("web:next", "Normal Waiting: ImageStream shop/web has no image for the tag \"next\""),
        ("web:bad", "Warning InvalidImage"),
    ] {
        check(
            &json!([DEPLOYMENT.trigger("app", source), DEPLOYMENT.trigger("side", "web:prod")]),
            SIDE_MOVED,
            &[note],
        );
    }
}

#[test]
fn all_images_change_in_one_write_and_then_in_none() {
    let triggers =
        ["init", "app", "side"].map(|container| DEPLOYMENT.trigger(container, "web:prod"));
    let outcome = check(&json!(triggers), ["web:1"; 3], &[]);
    assert!(PLUGIN.run(&outcome.object).writes.is_empty());
}

#[test]
fn a_placeholder_or_another_spelling_is_overwritten() {
    for current in [json!(" "), json!(null), json!("docker.io/library/web:1")] {
        let mut deployment = DEPLOYMENT.follower("web", &[("app", "web:prod")]);
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = current;
        assert_eq!(images(&PLUGIN.run(&deployment).object), ["web:1"]);
    }
}

#[test]
fn what_a_controller_stamped_out_is_left_alone() {
    let with_pods = configured("settings: {kinds: [{apiVersion: v1, kind: Pod}]}");
    for kind in WORKLOADS.into_iter().chain([POD]) {
        let mut object = kind.follower("web", &[("app", "web:prod")]);
        assert_eq!(images(&with_pods.run(&object).object), ["web:1"], "{kind:?}");
        assert_eq!(PLUGIN.run(&object).writes.is_empty(), kind == POD, "{kind:?}");

        object["metadata"]["ownerReferences"] = json!([{"kind": "Owner", "controller": true}]);
        let is_stamped = [REPLICA_SET, REPLICATION_CONTROLLER, POD].contains(&kind);
        assert_eq!(with_pods.run(&object).writes.is_empty(), is_stamped, "{kind:?}");
    }
}

#[test]
fn a_job_is_told_that_its_template_is_immutable() {
    let outcome =
        PLUGIN.run(&Kind::new("batch/v1", "Job").follower("once", &[("app", "web:prod")]));
    outcome.assert_notes(&["whose pod template is immutable"], "Job");
    assert_eq!(outcome.triggers, None);
}

#[test]
fn settings_add_kinds_with_their_pod_spec_anywhere() {
    let plugin = configured(
        "settings:
           kinds:
             - {apiVersion: serving.knative.dev/v1, kind: Service}
             - {apiVersion: example.com/v1, kind: Runner, podSpec: spec.pod}",
    );
    for (kind, base) in [
        (Kind::new("serving.knative.dev/v1", "Service"), "spec.template.spec"),
        (Kind::new("example.com/v1", "Runner"), "spec.pod"),
    ] {
        let triggers =
            json!([trigger(&json!({"fieldPath": format!("{base}.containers[0].image")}))]);
        let mut object = annotated(kind.named("web"), TRIGGERS, &triggers.to_string());
        *base.split('.').fold(&mut object, |value, key| &mut value[key]) =
            json!({"containers": [{"image": "a"}]});
        let image = format!("/{}/containers/0/image", base.replace('.', "/"));
        assert_eq!(plugin.run(&object).object.pointer(&image).unwrap(), "web:1");
    }
}

#[test]
fn bad_settings_keep_the_plugin_from_starting() {
    for (settings, fault) in [
        ("{kind: []}", "unknown field `kind`"),
        ("{kinds: [{kind: Rollout}]}", "missing field `apiVersion`"),
        ("{kinds: [{apiVersion: batch/v1, kind: Job}]}", "immutable"),
        ("{kinds: [{apiVersion: v1, kind: Secret}]}", "no grant covers"),
    ] {
        let error = Offline::bundled("image-triggers", &format!("settings: {settings}"))
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(fault), "{error}");
    }
}
