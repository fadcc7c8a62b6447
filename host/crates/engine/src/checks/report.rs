//! What each check has said about an image that has not gone in, for `tagwire get` and `explain`.

use tagwire_core::{
    event::Event,
    input::ObjectionKind,
    inquiry::{Candidate, CheckResult, CheckStatus},
    plan::NewImage,
};

use super::{ALL, Check, Proposal, Verdict};

/// Notes the images that the `verdict` of `check` stops, if it stops any.
pub(super) fn note_candidates(proposal: &Proposal<'_>, check: &dyn Check, verdict: &Verdict) {
    let note = |new: &NewImage, event: &Event, is_refused| {
        proposal.reconcile.add_candidate(Candidate {
            image: new.used.image.clone(),
            place: new.field.as_ref().map(|field| field.place().to_owned()).unwrap_or_default(),
            is_refused,
            why: event.into(),
            checks: results(proposal, new, check),
        });
    };
    match verdict {
        Verdict::Allow => {}
        // The gates' check reports for the plan that the gate is judging.
        _ if proposal.is_from_a_gate() => {}
        Verdict::Wait(events) => {
            if let Some(event) =
                events.last().cloned().or_else(|| proposal.reconcile.last_condition())
            {
                proposal.new_images().for_each(|new| note(new, &event, false));
            }
        }
        Verdict::Object(objections) => {
            for objection in objections {
                for new in proposal.new_images().filter(|new| new.used.image == objection.image) {
                    note(new, &objection.event, objection.kind == ObjectionKind::Refused);
                }
            }
        }
    }
}

fn results(proposal: &Proposal<'_>, new: &NewImage, stopped_by: &dyn Check) -> Vec<CheckStatus> {
    let (mut results, mut result) = (Vec::new(), CheckResult::Passed);
    for check in ALL {
        let name = check.name().into();
        if check.name() == stopped_by.name() {
            results.push(CheckStatus { name, result: CheckResult::Stopped });
            result = CheckResult::NotReached;
        } else if check.concerns(proposal, new) {
            results.push(CheckStatus { name, result });
        }
    }
    results
}
