//! Judges how an update is going, from the status of the workload and from its pods.
//!
//! `docs/reference/health-plugin.md` states the rules.

mod conditions;
mod crash;
mod images;
mod kinds;
mod knative;
mod pod;
mod pods;
mod stage;
mod status;
mod stuck;
mod time;
mod workload;

use tagwire_sdk::{
    Description, Grant, Health, Inputs, Kind, Object, Plan, Reactor, Reads, Result, Update, Verb,
};

use crate::kinds::Workload;

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Judge {}

impl Reactor for Judge {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new("health", env!("CARGO_PKG_VERSION"))
            .judges_any_kind()
            .reuses_instances()
            .reads(Reads::on_demand(Kind::POD))
            .needs(Grant::on(Kind::POD).verbs([Verb::Delete])))
    }

    fn health(
        &self,
        object: &Object,
        update: &Update,
        inputs: &Inputs,
        plan: &mut Plan,
    ) -> Result<Health> {
        if let Some(reason) = kinds::why_no_evidence(object) {
            return Ok(Health::NoEvidence(reason.into()));
        }
        match Workload::of(object) {
            Some(kind) => workload::judge(kind, object, update, inputs, plan),
            None if knative::is_service(object) => Ok(knative::judge(object, update)),
            None => Ok(conditions::judge(object, update)),
        }
    }
}

tagwire_sdk::export!(Judge);
