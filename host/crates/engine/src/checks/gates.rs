//! Plugins that export `gate` judge each new image, and may take steps of their own first.
//!
//! A gate has no objects or queue of its own. It is called within the reconcile that proposes an
//! image, and a change to anything that it reads requeues that object.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use tagwire_core::{
    event::{Event, Reason, Severity},
    health::UpdatedImage,
    input::{Objection, ObjectionKind},
    object::{Object, Status},
    plan::{Diff, NewImage},
    wire,
};
use tagwire_plugin::{Decision, PlanCall, Plugin};

use super::{Check, Interruption, Proposal, Verdict};
use crate::{Outcome, apply::apply};

pub(super) struct Gates;

#[async_trait]
impl Check for Gates {
    fn name(&self) -> &'static str {
        "gates"
    }

    fn concerns(&self, proposal: &Proposal<'_>, _: &NewImage) -> bool {
        proposal.reconcile.inputs.gates().live.iter().any(|gate| gate.gates(&proposal.outline))
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let images = images_to_judge(proposal);
        if images.is_empty() {
            return Ok(Verdict::Allow);
        }
        let tagwire_plugin::Gates { mut live, missing, loading } =
            proposal.reconcile.inputs.gates();
        if let Some(name) = missing.first() {
            let cause = wait_message(name, &images, "it is required, and is not running");
            let event = Event::warning("GateUnavailable", &cause);
            return Ok(Verdict::wait(event.with_remedy("tagwire's log says why")));
        }
        if let Some((name, stage)) = loading.first() {
            let cause = format!("the plugin {name} is {stage}, and may be a gate for this object");
            let remedy = format!(
                "it goes on once the plugin runs; if that is no gate, `gate: false` in {name}.yaml \
                 avoids this wait"
            );
            return Ok(Verdict::wait(Event::waiting(&cause).with_remedy(&remedy)));
        }
        live.retain(|gate| {
            let judges_itself = proposal.is_from_a_gate() && Arc::ptr_eq(gate, proposal.plugin);
            gate.gates(&proposal.outline) && !judges_itself
        });
        if live.is_empty() {
            return Ok(Verdict::Allow);
        }

        let object = match proposal.object.status() {
            Status::Shown => Arc::new(proposal.outline.to_object(false)),
            Status::Hidden | Status::Missing => Arc::clone(proposal.object),
        };
        let mut calls = GateCalls { proposal, object, images, waits: Vec::new() };
        calls.ask_all(&live).await.map_err(|outcome| {
            calls.report_waits();
            outcome.into()
        })
    }
}

/// The calls of the gates for one proposal.
struct GateCalls<'a> {
    proposal: &'a Proposal<'a>,
    /// The object as a gate sees it.
    object: Arc<Object>,
    images: Vec<&'a NewImage>,
    /// Why the gates that have answered so far want to wait.
    waits: Vec<Event>,
}

impl GateCalls<'_> {
    /// Asks every gate, and then applies their own plans.
    async fn ask_all(&mut self, gates: &[Arc<Plugin>]) -> Result<Verdict, Outcome> {
        let reconcile = self.proposal.reconcile;
        let has_candidates = !self.proposal.is_from_a_gate()
            && self.images.iter().any(|new| reconcile.inputs.is_a_candidate(&new.used.image));

        // If a gate says to wait and has no steps of its own, no other gate may start a Job or a pull.
        let (mut plans, mut objections, mut must_wait) = (Vec::new(), Vec::new(), false);
        for gate in gates {
            let Decision { diff, objection, refusals, .. } = self.ask(gate, &self.images).await?;
            if !refusals.is_empty() {
                return Ok(self.refuse(gate, refusals));
            }
            let has_steps = diff.changes_anything() || !diff.pulls.is_empty();
            // What a gate notes for a lesser candidate would replace its notes for the better one,
            // which is tried first each time.
            if has_steps && reconcile.has_passed_over_for(gate) {
                let event = Event::waiting(&wait_message(
                    gate.name(),
                    &self.images,
                    "a better image is waiting",
                ));
                return Ok(Verdict::Object(object_to_all(
                    &self.images,
                    ObjectionKind::Pending,
                    &event,
                )));
            }
            if let Some(reason) = objection {
                let event = Event::waiting(&wait_message(gate.name(), &self.images, &reason));
                must_wait |= !has_steps;
                let held = if has_candidates && !has_steps && !gate.may_start_work() {
                    self.held_images(gate, &event).await?
                } else {
                    Vec::new()
                };
                if held.is_empty() {
                    self.waits.push(event);
                } else {
                    reconcile.pass_over_for(gate);
                    objections.extend(held);
                }
            }
            plans.push((gate, diff));
        }
        plans.retain(|(_, diff)| !(must_wait && diff.acts_elsewhere()));
        if !objections.is_empty() {
            // Only the best candidate is worth a gate's Events, and only the chosen one its writes.
            let is_the_best = !reconcile.has_passed_over_any();
            plans.retain(|(_, diff)| is_the_best && !diff.changes_anything());
            self.waits.retain(|_| is_the_best);
        }
        self.apply_all(plans).await?;

        Ok(if !objections.is_empty() {
            self.report_waits();
            Verdict::Object(objections)
        } else if self.waits.is_empty() {
            Verdict::Allow
        } else {
            Verdict::Wait(std::mem::take(&mut self.waits))
        })
    }

    async fn ask(&self, gate: &Arc<Plugin>, images: &[&NewImage]) -> Result<Decision, Outcome> {
        let call = PlanCall::Gate(to_json(self.proposal.plugin, images).into());
        self.proposal.reconcile.plan(gate, call, &self.object).await
    }

    /// A refusal of an image that is not in the proposal is a fault of the gate, and lets nothing in.
    fn refuse(&self, gate: &Plugin, refusals: Vec<(String, String)>) -> Verdict {
        let refuse = |(image, reason): (String, String)| {
            let text = format!("the gate {} refuses {image}: {reason}", gate.name());
            let event = Event::from_text(Severity::Warning, Reason::of("ImageRefused"), &text);
            Objection { image, event, kind: ObjectionKind::Refused }
        };
        let objections: Vec<_> = refusals.into_iter().map(refuse).collect();
        let is_proposed =
            |own: &Objection| self.images.iter().any(|new| new.used.image == own.image);
        if objections.iter().all(is_proposed) {
            Verdict::Object(objections)
        } else {
            Verdict::Wait(objections.into_iter().map(|own| own.event).collect())
        }
    }

    /// The images that `gate` would also hold by themselves, given that it holds them together with
    /// `event`. There are none if it objects only to the combination.
    async fn held_images(
        &self,
        gate: &Arc<Plugin>,
        event: &Event,
    ) -> Result<Vec<Objection>, Outcome> {
        let mut images = self.images.clone();
        images.sort_by_key(|new| &new.used.image);
        let groups: Vec<_> = images.chunk_by(|a, b| a.used.image == b.used.image).collect();
        let mut held = Vec::new();
        for group in groups.iter().filter(|_| groups.len() > 1) {
            if let Some(reason) = self.ask(gate, group).await?.objection {
                let event = Event::waiting(&wait_message(gate.name(), group, &reason));
                held.extend(object_to_all(&group[..1], ObjectionKind::Waiting, &event));
            }
        }
        let holds_each = groups.len() == 1 || held.len() == groups.len();
        Ok(if holds_each { object_to_all(&images, ObjectionKind::Waiting, event) } else { held })
    }

    async fn apply_all(&self, plans: Vec<(&Arc<Plugin>, Diff)>) -> Result<(), Outcome> {
        let Self { proposal, object, .. } = self;
        // Gates must not call each other without end, and an object that does not exist has no fields.
        if proposal.is_from_a_gate() || !proposal.exists {
            return Ok(());
        }
        for (gate, mut diff) in plans {
            super::run(proposal.reconcile, gate, object, &mut diff).await?;
            let writes_the_object = diff.writes_the_object();
            match apply(proposal.reconcile, gate, object, diff).await {
                // The write has made the other plans stale.
                Outcome::Changed if writes_the_object => return Err(Outcome::Stale),
                Outcome::Changed | Outcome::Unchanged => {}
                outcome => return Err(outcome),
            }
        }
        Ok(())
    }

    fn report_waits(&mut self) {
        for event in self.waits.drain(..) {
            self.proposal.reconcile.report(event);
        }
    }
}

fn object_to_all(images: &[&NewImage], kind: ObjectionKind, event: &Event) -> Vec<Objection> {
    let object =
        |new: &&NewImage| Objection { image: new.used.image.clone(), event: event.clone(), kind };
    images.iter().map(object).collect()
}

/// The new images, less those that a gate uses only in order to judge them.
fn images_to_judge<'a>(proposal: &'a Proposal<'_>) -> Vec<&'a NewImage> {
    let is_being_judged = |new: &&NewImage| {
        proposal.is_from_a_gate()
            && new.field.is_none()
            && proposal.reconcile.has_proposed(&new.used.image)
    };
    proposal.new_images().filter(|new| !is_being_judged(new)).collect()
}

/// The proposal, as the WIT describes it.
fn to_json(plugin: &Plugin, images: &[&NewImage]) -> String {
    let describe = |new: &NewImage| {
        let field = new.field.as_ref();
        UpdatedImage {
            image: new.used.image.clone(),
            previous: new.previous().unwrap_or_default().to_owned(),
            path: field.map(|field| field.path.to_string()).unwrap_or_default(),
            container: field.and_then(|field| field.container.clone()).unwrap_or_default(),
        }
    };
    let images = images.iter().copied().map(describe).collect();
    json!(wire::Proposal { plugin: plugin.name(), images }).to_string()
}

/// The message for a gate's objection. It names only the first image, so that the reason still fits
/// into an Event.
fn wait_message(gate: &str, images: &[&NewImage], reason: &str) -> String {
    let first = images.first().map_or("", |new| &new.used.image);
    let more = if images.iter().any(|new| new.used.image != first) { " and more" } else { "" };
    format!("the gate {gate} holds {first}{more}: {reason}")
}
