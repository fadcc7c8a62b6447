//! Backs off when another writer, such as a GitOps tool, keeps reverting an image. Each correction
//! would cause a rollout.

use async_trait::async_trait;
use humantime::format_duration;
use tagwire_core::{event::Event, object::FieldManager, plan::Novelty};
use tokio::time::Instant;

use super::{Check, Interruption, Proposal, Verdict};
use crate::{overwrites::describe_writer, store::DriftAction};

pub(crate) const IMAGE_CONTESTED: &str = "ImageContested";

pub(super) struct Drift;

#[async_trait]
impl Check for Drift {
    fn name(&self) -> &'static str {
        "drift"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let corrections = proposal.diff.uses.iter().filter(|new| new.novelty != Novelty::New);
        let fields = corrections.filter_map(|new| Some((new, new.field.as_ref()?)));
        let fields: Vec<_> = fields.filter(|(_, field)| !field.was_blank()).collect();
        let Some((drifted, field)) = fields.first() else { return Ok(Verdict::Allow) };

        let follower = &proposal.reconcile.follower;
        let hashes: Vec<_> =
            fields.iter().map(|(_, field)| field.hash_with(&field.after)).collect();
        let response = match follower.count_drift(&hashes) {
            DriftAction::Correct => return Ok(Verdict::Allow),
            DriftAction::GiveUp => "gives up until the tag moves".to_owned(),
            DriftAction::Pause { length, until } => {
                follower.requeue_after(until - Instant::now());
                format!("waits {}", format_duration(length))
            }
        };
        let live = proposal.reconcile.live_object().await?;
        let (writer, image) =
            (describe_writer(FieldManager::of(live, &field.path)), &drifted.used.image);
        let cause = format!("{writer} keeps replacing {image}, so tagwire {response}");
        let event = Event::warning(IMAGE_CONTESTED, &cause);
        Ok(Verdict::wait(event.with_remedy("have that writer leave the image alone")))
    }
}
