//! OpenShift's objects. The tests serve their kinds as CRDs.

use serde_json::{Value, json};
use tagwire_rig::manifests::{Kind, POD, REPLICATION_CONTROLLER};

pub const DEPLOYMENT_CONFIG: Kind<'_> = Kind::new("apps.openshift.io/v1", "DeploymentConfig");
pub const BUILD_CONFIG: Kind<'_> = Kind::new("build.openshift.io/v1", "BuildConfig");
pub const BUILD: Kind<'_> = Kind::new("build.openshift.io/v1", "Build");

pub const ENCODED: &str = "openshift.io/encoded-deployment-config";
pub const PHASE: &str = "openshift.io/deployment.phase";
pub const CANCELLED: &str = "openshift.io/deployment.cancelled";
pub const REASON: &str = "openshift.io/deployment.status-reason";
pub const POD_FOR: &str = "openshift.io/deployer-pod-for.name";

/// `base` with a JSON merge patch applied.
pub fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// A config with the init container `init` and the containers `app` and `side`, and a trigger for
/// each of `params`.
pub fn deployment_config(name: &str, params: &[Value]) -> Value {
    let triggers =
        params.iter().map(|params| json!({"type": "ImageChange", "imageChangeParams": params}));
    let mut config = DEPLOYMENT_CONFIG.workload(name, &["init", "app", "side"]);
    config["spec"]["triggers"] = triggers.chain([json!({"type": "ConfigChange"})]).collect();
    config
}

/// The parameters of an automatic trigger.
pub fn automatic(stream_tag: &str, containers: &[&str]) -> Value {
    json!({"automatic": true, "containerNames": containers, "from": stream_tag_ref(stream_tag)})
}

pub fn stream_tag_ref(name: &str) -> Value {
    json!({"kind": "ImageStreamTag", "name": name})
}

/// A config whose strategy builds from `base:9`, with a trigger for each of `image_changes`.
pub fn build_config(name: &str, image_changes: &[Value]) -> Value {
    let triggers =
        image_changes.iter().map(|change| json!({"type": "ImageChange", "imageChange": change}));
    let mut config = BUILD_CONFIG.named(name);
    config["spec"] = json!({
        "strategy": {"sourceStrategy": {"from": stream_tag_ref("base:9")}},
        "triggers": triggers.chain([json!({"type": "GitHub"})]).collect::<Value>(),
    });
    config
}

/// A rollout of the config `web`, whose spec is `config_spec`.
pub fn rollout(name: &str, phase: &str, config_spec: &Value) -> Value {
    let config = json!({"metadata": {"uid": "uid-of-the-config"}, "spec": config_spec});
    let annotations = json!({
        "openshift.io/deployment-config.name": "web",
        ENCODED: merged(DEPLOYMENT_CONFIG.named("web"), &config).to_string(),
        PHASE: phase,
        "kubectl.kubernetes.io/desired-replicas": "3",
    });
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": 1}});
    merged(REPLICATION_CONTROLLER.workload(name, &["app"]), &patch)
}

/// A pod of `rollout`'s lifecycle, with no owner: its deployer if `suffix` is `deploy`, else a hook.
pub fn lifecycle_pod(rollout: &str, suffix: &str) -> Value {
    let metadata = json!({"labels": {POD_FOR: rollout}, "annotations": {"openshift.io/deployment.name": rollout}});
    merged(
        POD.workload(&format!("{rollout}-{suffix}"), &["deployment"]),
        &json!({"metadata": metadata}),
    )
}
