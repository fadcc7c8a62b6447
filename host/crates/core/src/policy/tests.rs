use serde_json::json;

use super::*;
use crate::{object::Resource, testing::object};

/// A policy of the namespace `shop`, or of the cluster if its name begins with `cluster`.
pub(crate) fn policy(name: &str, spec: &Value) -> Arc<Policy> {
    let resource =
        Resource::guess(Policy::kind(if name.starts_with("cluster") { "" } else { "shop" }));
    let json = json!({"metadata": {"name": name, "namespace": "shop"}, "spec": spec}).to_string();
    Arc::new(Policy::of(&Outline::parse(&resource, &json).unwrap()))
}

fn resolve(policies: &[Arc<Policy>], annotations: &Value) -> Policies {
    let containers = json!([{"name": "app", "image": "r.example/shop/app:1"}, {"name": "proxy", "image": "envoy:1"}]);
    let metadata = json!({"labels": {"tier": "web"}, "annotations": annotations});
    let web = object(&json!({"metadata": metadata, "spec": {"containers": containers}}));
    PolicyScope { policies: policies.into(), error: None }.resolve(&web.outline().unwrap())
}

fn reasons(policies: &Policies) -> Vec<String> {
    policies.problems([].into_iter()).iter().map(|event| event.reason.as_str().to_owned()).collect()
}

#[test]
fn an_error_names_its_key() {
    for (spec, expected) in [
        (json!({"requier": {}}), "unknown field `requier`"),
        (json!({"require": {"approval": "yes"}}), "spec.require.approval: invalid type"),
        (json!({"require": {"minAge": 5}}), "spec.require.minAge: 5 is not a time"),
        (json!({"require": {"minAge": "5M"}}), "is not a time"),
        (json!({"require": {"healthyIn": {"for": "1h"}}}), "missing field `namespace`"),
        (
            json!({"require": {"healthyIn": {"namespace": "Staging"}}}),
            "not the name of a namespace",
        ),
        (json!({"selector": {"tier": "web"}}), "unknown field `tier`"),
        (json!({"images": ["web:1"]}), "write only the repository"),
        (json!({"follow": "semver"}), "spec.follow: write digest"),
        (json!({"namespaceSelector": {}}), "only a ClusterUpdatePolicy"),
        (json!({"annotations": {"tagwire.dev/history": "[]"}}), "is written by tagwire"),
        (json!({"rollout": {"waves": [0]}}), "spec.rollout.waves[0]: 0 is not a count"),
        (json!({"rollout": {"waves": ["101%"]}}), "is not a count"),
        (json!({"rollout": {"waves": ["25%", 5, "25%"]}}), "must be larger"),
        (json!({"rollout": {"waves": ["100%", 5]}}), "must be larger"),
        (json!({"rollout": {"onFailure": "rollback"}}), "expected `Halt` or `Rollback`"),
        (json!([]), "`spec` is not a map"),
    ] {
        let error = policy("a", &spec).error.clone().unwrap_or_default();
        assert!(error.contains(expected), "{spec}: {error}");
    }
    for spec in
        [json!(null), json!({"require": null, "rollout": {"soak": null, "waves": [1, "2", "50%"]}})]
    {
        assert_eq!(policy("a", &spec).error, None, "{spec}");
    }
}

#[test]
fn an_invalid_policy_holds_all_that_it_may_match_and_nothing_else() {
    for (spec, is_held) in [
        (json!({"selector": {"matchLabels": {"tier": "db"}}, "soak": 1}), false),
        (json!({"images": ["postgres"], "soak": 1}), false),
        (json!({"selector": {"matchLabels": {"tier": "web"}}, "soak": 1}), true),
        (json!({"selector": {"matchLabel": {"tier": "db"}}}), true),
        (json!({"images": ["postgres:16"]}), true),
    ] {
        let reasons = reasons(&resolve(&[policy("a", &spec)], &json!({})));
        assert_eq!(reasons == ["InvalidPolicy"], is_held, "{spec}: {reasons:?}");
    }
}

#[test]
fn a_pattern_matches_a_repository_however_it_is_spelled() {
    for (pattern, image, matches) in [
        ("nginx", "docker.io/library/nginx:1", true),
        ("docker.io/library/*", "nginx", true),
        ("docker.io/*", "bitnami/redis:7", true),
        ("*", "r.example:5000/a/b", true),
        ("*/web", "r.example/shop/web:1", true),
        ("r.example/*/a*i*", "r.example/shop/team/api", true),
        ("r.example/shop/*", "r.example/shopping/web", false),
        ("r.example/web", "r.example/web-db", false),
        ("a*a", "a", false),
    ] {
        let parsed = RepositoryPattern::try_from(pattern.to_owned()).unwrap();
        assert_eq!(parsed.matches(image), matches, "{pattern} {image}");
    }
}

#[test]
fn an_annotation_beats_a_namespace_s_policy_which_beats_the_cluster_s() {
    let policies = [
        policy(
            "cluster",
            &json!({"follow": "digest", "annotations": {"a/b": "far", "a/c": "far"}}),
        ),
        policy(
            "own",
            &json!({"images": ["r.example/*"], "follow": "semver:^1", "annotations": {"a/b": "near"}}),
        ),
    ];
    let defaults = |annotations| json!(resolve(&policies, &annotations).defaults());
    assert_eq!(
        defaults(json!({})),
        json!({"a/b": "near", "a/c": "far", "tagwire.dev/follow.app": "semver:^1", "tagwire.dev/follow.proxy": "digest"})
    );
    assert_eq!(defaults(json!({"tagwire.dev/follow": "off", "a/b": "own"})), json!({"a/c": "far"}));
}

#[test]
fn two_of_one_rank_must_agree_unless_a_higher_rank_decides() {
    let rollout = |name, soak| policy(name, &json!({"rollout": {"soak": soak}}));
    let follow = |name, rule| policy(name, &json!({"images": ["envoy"], "follow": rule}));
    for (policies, annotations, disagree) in [
        (vec![follow("a", "digest"), follow("b", "off")], json!({}), true),
        (vec![follow("a", "digest"), follow("b", "digest")], json!({}), false),
        (
            vec![follow("a", "digest"), follow("b", "off")],
            json!({"tagwire.dev/follow": "off"}),
            false,
        ),
        (vec![rollout("a", "1m"), rollout("b", "2m")], json!({}), true),
        (vec![rollout("a", "1m"), rollout("b", "60s")], json!({}), false),
        (
            vec![rollout("cluster-a", "1m"), rollout("cluster-b", "2m"), rollout("c", "3m")],
            json!({}),
            false,
        ),
    ] {
        let reasons = reasons(&resolve(&policies, &annotations));
        assert_eq!(reasons == ["PolicyConflict"], disagree, "{policies:?}");
    }
}

#[test]
fn each_shard_adds_its_count_to_the_status() {
    let (mut own, now) = (Policy::clone(&policy("a", &json!({}))), jiff::Timestamp::UNIX_EPOCH);
    own.status = own.status_with("east", 2, None, now);
    own.status = own.status_with("west", 3, None, now);
    assert_eq!(
        (own.status.matched, &own.status),
        (5, &own.status_with("east", 2, None, jiff::Timestamp::MAX))
    );
    own.version.1 += 1;
    assert_eq!(own.status_with("west", 3, None, now).matched, 3);
}
