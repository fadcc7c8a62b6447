//! From a move to the steps of a plan.

use std::time::Duration;

use tagwire_sdk::{Answer, Error, Kind, Object, Path, Plan, Result, Step, Value, json};

use crate::{
    Deployer, keys,
    machine::{Move, PodWork, Situation},
    pod,
    rollout::Phase,
};

/// After this many retries, about 164 s of them, a rollout waits for a change or a resync.
const MAX_RETRIES: u32 = 15;

/// How often to look at a deployer pod that has lost the label that the host watches by.
const UNWATCHED_POLL: Duration = Duration::from_secs(10);

/// `pods` are those with the rollout's label: its deployer and its hooks.
pub fn add(
    settings: &Deployer,
    situation: &Situation<'_>,
    pods: &[Object],
    plan: &mut Plan,
) -> Result<()> {
    let rollout = situation.rollout;
    let give_up = if is_last_try(situation) { Error::permanent } else { Error::retryable };
    let Move { pods: pod_work, phase, failure, time_left } =
        situation.next_move().map_err(give_up)?;

    match pod_work {
        PodWork::Nothing => {}
        PodWork::CreateDeployer => {
            let pod = pod::deployer(settings, rollout).map_err(Error::permanent)?;
            let mut step = plan.create(&pod);
            step.on_failure(rollout.event("FailedCreate", "Error creating deployer pod"));
            warn_on_giving_up(&mut step, situation, "couldn't create deployer pod");
        }
        PodWork::AdoptAll => adopt(situation, pods, plan),
        PodWork::DeleteAll => delete(situation, pods, plan),
    }

    if let Some(phase) = phase.filter(|next| next.comes_after(rollout.phase)) {
        advance(situation, phase, pod_work, plan);
        if let Some((reason, warning)) = failure {
            annotate(plan, keys::REASON, reason);
            plan.warn(&warning);
        }
        if phase == Phase::Failed && rollout.is_cancelled() {
            plan.announce(
                &rollout.event(
                    "RolloutCancelled",
                    format!("Rollout for {} cancelled", rollout.label()),
                ),
            );
        }
    }
    if situation.was_cancelled_too_late() {
        plan.warn(&rollout.event("FailedCancellation", "Succeeded before cancel recorded"));
    }

    let is_unwatched = situation.deployer.is_some_and(|pod| pod.label(keys::POD_FOR).is_none());
    let poll = (is_unwatched && !rollout.phase.is_final()).then_some(UNWATCHED_POLL);
    if let Some(delay) = time_left.or(poll) {
        plan.run_again_after(delay);
    }
    Ok(())
}

fn adopt(situation: &Situation<'_>, pods: &[Object], plan: &mut Plan) {
    for orphan in pods.iter().filter(|pod| pod["metadata"]["ownerReferences"][0].is_null()) {
        // The patch replaces the list, so it must not land on a pod that has gained an owner since.
        let version = &orphan["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version, "ownerReferences": situation.rollout.as_owners()}});
        let mut step = plan.patch(&Kind::POD, orphan.name(), &patch);
        tolerate_a_race(&mut step);
        stop_after_the_last_try(&mut step, situation);
    }
}

fn delete(situation: &Situation<'_>, pods: &[Object], plan: &mut Plan) {
    // The watch may not have brought a deployer that has only just been created.
    let is_unlisted = |deployer: &&Object| pods.iter().all(|pod| pod.name() != deployer.name());
    let unlisted = situation.deployer.filter(|pod| situation.rollout.owns(pod)).filter(is_unlisted);
    for pod in
        pods.iter().chain(unlisted).filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
    {
        let mut step = plan.delete(&Kind::POD, pod.name(), Some(pod.uid()));
        tolerate_a_race(&mut step);
        warn_on_giving_up(&mut step, situation, "couldn't clean up all deployer pods");
    }
}

/// The rollout is written only here, so whatever else it records comes with an advance.
fn advance(situation: &Situation<'_>, phase: Phase, pod_work: PodWork, plan: &mut Plan) {
    let rollout = situation.rollout;
    stop_after_the_last_try(
        &mut plan.set_field(&Path::annotation(keys::PHASE), phase.name()),
        situation,
    );

    let is_cancelled_at_birth =
        rollout.phase == Phase::New && matches!(pod_work, PodWork::DeleteAll);
    if matches!(pod_work, PodWork::CreateDeployer) {
        // A plan cannot see the answer to its own step. The next advance records the pod's own time.
        let now = humantime::format_rfc3339_seconds(situation.now).to_string();
        annotate(plan, keys::POD_NAME, &rollout.pod_name());
        record_time(plan, keys::CREATED_AT, &now.into());
    } else if let Some(pod) = situation.own_deployer().filter(|_| !is_cancelled_at_birth) {
        record_pod(plan, pod, phase);
    }

    if phase == Phase::Complete {
        if let Some(desired) = rollout.controller.annotation(keys::DESIRED_REPLICAS) {
            annotate(plan, keys::REPLICAS, desired);
            plan.remove_field(&Path::annotation(keys::DESIRED_REPLICAS));
        }
        if rollout.is_cancelled() {
            plan.remove_field(&Path::annotation(keys::CANCELLED));
            plan.remove_field(&Path::annotation(keys::REASON));
        }
    }
    if phase.is_final() && rollout.config.as_ref().is_ok_and(|config| config.spec.test) {
        plan.set_field(&Path::dotted("spec.replicas"), 0);
    }
}

fn record_pod(plan: &mut Plan, pod: &Object, phase: Phase) {
    annotate(plan, keys::POD_NAME, pod.name());
    record_time(plan, keys::CREATED_AT, &pod["metadata"]["creationTimestamp"]);
    record_time(plan, keys::STARTED_AT, &pod["status"]["startTime"]);

    let statuses = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
    let ended =
        statuses.map(|status| &status["state"]["terminated"]).find(|state| !state.is_null());
    if let Some(ended) = ended.filter(|_| phase.is_final()) {
        record_time(plan, keys::COMPLETED_AT, &ended["finishedAt"]);
    }
}

/// OpenShift writes these times as Go prints them, not in RFC 3339.
fn record_time(plan: &mut Plan, key: &str, time: &Value) {
    if let Some(time) = time.as_str() {
        annotate(plan, key, &time.replace('T', " ").replace('Z', " +0000 UTC"));
    }
}

fn annotate(plan: &mut Plan, key: &str, value: &str) {
    plan.set_field(&Path::annotation(key), value);
}

/// Every pod is tried. One that has gone or changed meanwhile wakes the rollout by itself.
fn tolerate_a_race(step: &mut Step<'_>) {
    step.independent().answer(Answer::success(404)).answer(Answer::success(409));
}

fn warn_on_giving_up(step: &mut Step<'_>, situation: &Situation<'_>, what: &str) {
    stop_after_the_last_try(step, situation);
    if is_last_try(situation) {
        let rollout = situation.rollout;
        step.on_failure(
            rollout.event("FailedRetry", format!("Stop retrying: {what} for {}", rollout.label())),
        );
    }
}

fn stop_after_the_last_try(step: &mut Step<'_>, situation: &Situation<'_>) {
    if is_last_try(situation) {
        step.permanent();
    }
}

fn is_last_try(situation: &Situation<'_>) -> bool {
    situation.retries >= MAX_RETRIES
}
