//! The state machine: from a rollout and its deployer pod to the next move.

use std::time::{Duration, SystemTime};

use tagwire_sdk::{Event, Object};

use crate::{
    keys,
    rollout::{Phase, Rollout},
};

/// How many retries, about 41 s of them, a Pending rollout gives its pod to turn up.
const RETRIES_FOR_A_MISSING_POD: u32 = 13;

pub struct Situation<'a> {
    pub rollout: &'a Rollout<'a>,
    /// The pod that has the deployer's name, whoever made it.
    pub deployer: Option<&'a Object>,
    pub now: SystemTime,
    pub retries: u32,
}

/// What to do about the rollout's pods.
#[derive(Clone, Copy, Default)]
pub enum PodWork {
    #[default]
    Nothing,
    CreateDeployer,
    AdoptAll,
    DeleteAll,
}

#[derive(Default)]
pub struct Move {
    pub pods: PodWork,
    /// It counts only if it is an advance.
    pub phase: Option<Phase>,
    /// The reason on the rollout and the Warning, when it fails for want of its own pod.
    pub failure: Option<(&'static str, Event)>,
    /// How soon the rollout will have waited too long for its pod.
    pub time_left: Option<Duration>,
}

impl Situation<'_> {
    /// The next move, or an error to retry.
    pub fn next_move(&self) -> Result<Move, String> {
        let is_cancelled = self.rollout.is_cancelled() && !self.was_cancelled_too_late();
        let pods = if is_cancelled { PodWork::DeleteAll } else { PodWork::AdoptAll };
        Ok(match (self.rollout.phase, self.deployer) {
            // Not Failed yet, so that no other rollout starts while pods of this one may be running.
            (Phase::New, _) if is_cancelled => Move { pods, ..Move::to(Phase::Pending) },
            (Phase::New, _) => self.start()?,
            (Phase::Pending | Phase::Running, Some(pod)) => {
                Move { pods, phase: Phase::of_pod(pod), ..Move::default() }
            }
            (Phase::Pending | Phase::Running, None) if is_cancelled => Move::to(Phase::Failed),
            (Phase::Pending, None) if self.retries < RETRIES_FOR_A_MISSING_POD => {
                return Err(format!(
                    "the deployer pod {:?} cannot be found",
                    self.rollout.pod_name()
                ));
            }
            (Phase::Pending | Phase::Running, None) => {
                let message =
                    format!("Deployer pod {:?} has gone missing", self.rollout.pod_name());
                self.fail("deployer pod no longer exists", "Failed", message)
            }
            (Phase::Failed, _) => Move { pods, ..Move::default() },
            (Phase::Complete, _) => Move::default(),
        })
    }

    /// The deployer pod, unless a New rollout has found a stranger under its name.
    pub fn own_deployer(&self) -> Option<&Object> {
        self.deployer.filter(|pod| self.rollout.phase != Phase::New || self.rollout.owns(pod))
    }

    pub fn was_cancelled_too_late(&self) -> bool {
        self.rollout.is_cancelled()
            && self.own_deployer().and_then(Phase::of_pod) == Some(Phase::Complete)
    }

    fn start(&self) -> Result<Move, String> {
        let rollout = self.rollout;
        let timeout = rollout.config.as_ref().map_err(Clone::clone)?.spec.strategy.timeout();
        if let Some(pod) = self.own_deployer() {
            return Ok(Move::to(Phase::of_pod(pod).unwrap_or(Phase::Pending)));
        }

        // The age counts in whole seconds, and must exceed the timeout.
        let age = rollout
            .created()
            .and_then(|created| self.now.duration_since(created).ok())
            .unwrap_or_default();
        let time_left =
            timeout.map(|timeout| (timeout + Duration::from_secs(1)).saturating_sub(age));
        Ok(if let Some(timeout) = timeout.filter(|_| time_left == Some(Duration::ZERO)) {
            let (label, seconds) = (rollout.label(), timeout.as_secs());
            let message = format!(
                "Rollout for {label} failed to create deployer pod (timeoutSeconds: {seconds}s)"
            );
            self.fail("unable to create deployer pod", "RolloutTimeout", message)
        } else if self.deployer.is_some() {
            let name = rollout.pod_name();
            let message = format!(
                "Error creating deployer pod since another pod with the same name ({name:?}) exists"
            );
            self.fail(
                "unrelated pod with the same name as this deployment is already running",
                "FailedCreate",
                message,
            )
        } else if rollout.controller.annotation(keys::IGNORE).is_some() {
            Move { time_left, ..Move::default() }
        } else {
            Move { pods: PodWork::CreateDeployer, time_left, ..Move::to(Phase::Pending) }
        })
    }

    fn fail(&self, reason: &'static str, event_reason: &str, message: String) -> Move {
        Move {
            failure: Some((reason, self.rollout.event(event_reason, message))),
            ..Move::to(Phase::Failed)
        }
    }
}

impl Move {
    fn to(phase: Phase) -> Self {
        Self { phase: Some(phase), ..Self::default() }
    }
}
