use std::collections::HashSet;

use serde_json::{Value, json};
use tagwire_core::object::{Kind, Resource};

use super::*;

const DIGEST: &str = "sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";

/// Stores the stream `shop/web`, with `patch` merged into it.
fn observe(streams: &mut Streams, patch: &Value) -> HashSet<Trigger> {
    let mut stream = json!({
        "metadata": {"namespace": "shop", "name": "web", "resourceVersion": "opaque"},
        "status": {"dockerImageRepository": "internal:5000/shop/web", "tags": [history("prod", "source:2", DIGEST)]},
    });
    json_patch::merge(&mut stream, patch);
    let resource = Resource {
        kind: Kind::image_stream(),
        plural: String::new(),
        namespaced: true,
        has_status: true,
    };
    let (resource, json) = (Arc::new(resource), stream.to_string());
    streams.observe(&Outline::parse(&resource, &json).unwrap(), ListId(1)).into_iter().collect()
}

fn history(tag: &str, reference: &str, id: &str) -> Value {
    json!({
        "tag": tag,
        "conditions": [{"type": "ImportSuccess", "status": "False"}],
        "items": [{"dockerImageReference": reference, "image": id}, {"dockerImageReference": "source:1"}],
    })
}

fn named(namespace: &str, tag: &str) -> StreamTag {
    StreamTag { stream: StreamName::Object(namespace.into(), "web".into()), tag: tag.into() }
}

fn by_repository(tag: &str) -> StreamTag {
    StreamTag { stream: StreamName::Repository("internal:5000/shop/web".into()), tag: tag.into() }
}

/// The image, or else which kind of answer it is.
fn read(streams: &Streams, tag: &StreamTag, reader: &str) -> String {
    match streams.read(tag, reader) {
        Reading::Present(json) => {
            serde_json::from_str::<Value>(&json.to_string()).unwrap()["image"]
                .as_str()
                .unwrap()
                .into()
        }
        Reading::Absent(_) => "absent".into(),
        Reading::Unknown(_) => "unknown".into(),
    }
}

#[test]
fn a_tag_resolves_by_its_reference_policy() {
    let policy = |policy| json!({"tags": [{"name": "prod", "generation": 9, "referencePolicy": {"type": policy}}]});
    let local = |status| json!({"spec": policy("Local"), "status": status});
    let pinned = format!("internal:5000/shop/web@{DIGEST}");
    let substituted = format!("fallback/shop/web@{DIGEST}");
    for (patch, registry, expected) in [
        (json!({}), None, "source:2"),
        (json!({"spec": policy("Source")}), None, "source:2"),
        (json!({"spec": policy("")}), None, "source:2"),
        (local(json!({"publicDockerImageRepository": "public/web"})), Some("fallback"), &pinned),
        (local(json!({"dockerImageRepository": "internal:5000/shop/web:old"})), None, &pinned),
        (
            local(json!({"tags": [history("prod", "source:2", "abc")]})),
            None,
            "internal:5000/shop/web:abc",
        ),
        (local(json!({"tags": [history("prod", "source:2", "")]})), None, "source:2"),
        (local(json!({"dockerImageRepository": "not valid"})), None, "source:2"),
        (local(json!({"dockerImageRepository": ""})), None, "source:2"),
        (local(json!({"dockerImageRepository": ""})), Some("fallback"), &substituted),
        (local(json!({"tags": [{"tag": "prod", "items": null}]})), None, "absent"),
        (local(json!({"tags": [{"tag": "prod", "items": []}]})), None, "absent"),
        (local(json!(null)), None, "absent"),
        (json!({"status": {"tags": 7}}), None, "unknown"),
    ] {
        let internal_registry = registry.map(str::to_owned);
        let mut streams =
            Streams::new(StreamPolicy { internal_registry, ..StreamPolicy::default() });
        observe(&mut streams, &patch);
        assert_eq!(read(&streams, &named("shop", "prod"), "shop"), expected, "{patch}");
    }
}

#[test]
fn only_the_tag_that_moved_is_announced() {
    let mut streams = Streams::default();
    let tags =
        |next| json!({"status": {"tags": [history("prod", "a:1", ""), history("next", next, "")]}});
    assert_eq!(observe(&mut streams, &tags("a:2")).len(), 4);
    assert_eq!(observe(&mut streams, &tags("a:2")), [].into());
    let moved = [named("shop", "next"), by_repository("next")].map(Trigger::Tag);
    assert_eq!(observe(&mut streams, &tags("a:3")), moved.into());
}

#[test]
fn another_namespace_needs_the_owners_consent() {
    let shared = |with| json!({"metadata": {"annotations": {SHARED_WITH: with}}});
    let mut streams = Streams::default();
    let before_it_exists = streams.read(&named("shop", "prod"), "lab");
    for (with, expected) in
        [("labs", "unknown"), ("qa, lab", "source:2"), ("", "unknown"), ("*", "source:2")]
    {
        assert!(
            observe(&mut streams, &shared(with)).contains(&Trigger::Tag(named("shop", "prod")))
        );
        assert_eq!(read(&streams, &named("shop", "prod"), "lab"), expected, "{with}");
    }

    observe(&mut streams, &json!({}));
    assert_eq!(streams.read(&named("shop", "prod"), "lab"), before_it_exists);
    streams.policy.cross_namespace = CrossNamespace::Any;
    assert_eq!(read(&streams, &named("shop", "prod"), "lab"), "source:2");
}

#[test]
fn the_openshift_namespace_is_public() {
    let mut streams = Streams::default();
    observe(&mut streams, &json!({"metadata": {"namespace": "openshift"}}));
    assert_eq!(read(&streams, &named("openshift", "prod"), "lab"), "source:2");
}

#[test]
fn another_namespace_cannot_take_over_a_repository() {
    let mut streams = Streams::default();
    let claim = |namespace, image| {
        let metadata = json!({"namespace": namespace, "annotations": {SHARED_WITH: "*"}});
        json!({"metadata": metadata, "status": {"tags": [history("prod", image, "")]}})
    };
    observe(&mut streams, &claim("shop", "real:1"));
    assert_eq!(read(&streams, &by_repository("prod"), "lab"), "real:1");

    observe(&mut streams, &claim("evil", "fake:1"));
    assert_eq!(read(&streams, &by_repository("prod"), "shop"), "real:1");
    assert_eq!(read(&streams, &by_repository("prod"), "lab"), "unknown");
}
