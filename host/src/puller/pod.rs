//! A pod that has its image pulled and runs nothing, and what its status then shows. No I/O.

use serde_json::{Value, json};

use super::{Order, Outcome};

/// Nothing below a device can exist, so the image needs no program and none of its code runs.
const NO_PROGRAM: &str = "/dev/null/nothing";

const CONTAINER: &str = "pull";

/// The pod reserves nothing, so a node that is busy still takes it. Some quotas insist on limits.
pub const CPU_LIMIT: &str = "100m";
pub const MEMORY_LIMIT: &str = "32Mi";

/// The kubelet reaches these only once it has the image.
const AFTER_THE_PULL: [&str; 4] =
    ["CreateContainerConfigError", "CreateContainerError", "RunContainerError", "CrashLoopBackOff"];

/// The pod's spec, which passes the `restricted` Pod Security level.
pub fn spec(order: &Order) -> Value {
    let secrets: Value =
        order.logins.secret_names.iter().map(|name| json!({"name": name})).collect();
    json!({
        "serviceAccountName": order.pod.service_account_name,
        "imagePullSecrets": secrets,
        "runtimeClassName": order.pod.runtime_class_name,
        "tolerations": order.pod.tolerations,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": CONTAINER,
            "image": order.image,
            "imagePullPolicy": order.policy,
            "command": [NO_PROGRAM],
            "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": CPU_LIMIT, "memory": MEMORY_LIMIT}},
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}

/// Drops from `spec` a choice of ours that the namespace has refused and would rather make itself:
/// the user, on OpenShift, or the resources, under a LimitRange. Says whether there was one.
pub fn concede(spec: &mut Value, refusal: &str) -> bool {
    let (parent, key) = match refusal {
        _ if refusal.contains("runAsUser") => ("/securityContext", "runAsUser"),
        _ if refusal.contains(" per Container") || refusal.contains(" per Pod") => {
            ("/containers/0", "resources")
        }
        _ => return false,
    };
    spec.pointer_mut(parent)
        .and_then(Value::as_object_mut)
        .and_then(|parent| parent.remove(key))
        .is_some()
}

/// How the pull has ended, by the pod's status; `None` while it goes on.
pub fn judge(pod: &Value) -> Option<Outcome> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let status = &pod["status"];
    // By name, since admission may have added a sidecar.
    let mut containers = status["containerStatuses"].as_array().into_iter().flatten();
    let container =
        containers.find(|container| container["name"] == CONTAINER).unwrap_or(&Value::Null);
    let waiting = &container["state"]["waiting"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();

    Some(match (text(&waiting["reason"]).as_str(), text(&waiting["message"])) {
        (reason, _)
            if !text(&container["imageID"]).is_empty() || AFTER_THE_PULL.contains(&reason) =>
        {
            Outcome::Pulled
        }
        (
            "ErrImagePull"
            | "ImagePullBackOff"
            | "RegistryUnavailable"
            | "SignatureValidationFailed",
            message,
        ) => Outcome::Failed(message),
        ("ErrImageNeverPull", _) => Outcome::NeverPull,
        ("ImageInspectError", message) => Outcome::InspectFailed(message),
        ("InvalidImageName", message) => Outcome::InvalidName(message),
        _ if text(&status["reason"]).starts_with("OutOf") || status["reason"] == "Evicted" => {
            Outcome::Skipped("full".into())
        }
        _ if conditions.any(|condition| text(&condition["message"]).contains("Too many pods")) => {
            Outcome::Skipped("full".into())
        }
        _ if status["phase"] == "Failed" => {
            Outcome::Failed(format!("{}: {}", text(&status["reason"]), text(&status["message"])))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_containers_status_shows_a_success() {
        let waiting = |reason| json!({"containerStatuses": [{"name": "pull", "imageID": "", "state": {"waiting": {"reason": reason, "message": "m"}}}]});
        let lost = json!([{"name": "pull", "imageID": "", "state": {"terminated": {"reason": "ContainerStatusUnknown"}}}]);
        for (status, outcome) in [
            (json!({"phase": "Running"}), None),
            (waiting("ContainerCreating"), None),
            (json!({"containerStatuses": [{"name": "mesh", "imageID": "sha256:0a"}]}), None),
            (
                json!({"phase": "Failed", "containerStatuses": [{"name": "pull", "imageID": "sha256:0a"}]}),
                Some(Outcome::Pulled),
            ),
            (waiting("CreateContainerError"), Some(Outcome::Pulled)),
            (waiting("ImagePullBackOff"), Some(Outcome::Failed("m".into()))),
            (waiting("ErrImageNeverPull"), Some(Outcome::NeverPull)),
            (
                json!({"phase": "Failed", "reason": "OutOfpods"}),
                Some(Outcome::Skipped("full".into())),
            ),
            (
                json!({"phase": "Failed", "reason": "DeadlineExceeded", "message": "m", "containerStatuses": lost}),
                Some(Outcome::Failed("DeadlineExceeded: m".into())),
            ),
        ] {
            assert_eq!(judge(&json!({"status": status})), outcome, "{status}");
        }
    }
}
