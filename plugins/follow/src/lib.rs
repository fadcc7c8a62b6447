//! Keeps containers on the newest image of the repository that they already name, by the rule in
//! the annotation `tagwire.dev/follow`.

mod annotations;
mod pattern;
mod rule;
mod version;

use serde::Deserialize;
use tagwire_sdk::{
    Access, Description, Inputs, Object, Plan, Reactor, Reference, Result, Triggers, WorkloadKind,
    Workloads, report,
};

use crate::{
    annotations::{FOLLOW, Follower, Reading},
    rule::{Choice, Rule},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Follow {
    /// Kinds to handle besides the built-in workloads.
    kinds: Vec<WorkloadKind>,
}

impl Reactor for Follow {
    fn describe(&self) -> Result<Description> {
        let (description, workloads) =
            (Description::new("follow", env!("CARGO_PKG_VERSION")), self.workloads()?);
        Ok(workloads
            .handles()
            .map(|handles| handles.annotated(&format!("{FOLLOW}*")))
            .fold(description, Description::handles))
    }

    fn index(&self, object: &Object, triggers: &mut Triggers) -> Result<()> {
        let reading = Reading::of(object, &self.workloads()?);
        for fault in &reading.faults {
            report::warning("InvalidRule", fault);
        }
        if !reading.followers.is_empty() {
            triggers.itself();
        }
        Ok(())
    }

    fn react(&self, object: &Object, inputs: &Inputs, plan: &mut Plan) -> Result<()> {
        let Reading { followers, access, .. } = Reading::of(object, &self.workloads()?);
        for follower in followers {
            if let Some(image) = wanted(&follower, inputs, &access) {
                plan.set_image(&follower.container.image_path, &image.to_string())
                    .because(follower.written);
            }
        }
        Ok(())
    }
}

impl Follow {
    fn workloads(&self) -> Result<Workloads> {
        Workloads::new(WorkloadKind::built_in(), &self.kinds)
    }
}

/// The image that the container should run. `None` has been explained to its owner.
fn wanted(follower: &Follower<'_>, inputs: &Inputs, access: &Access) -> Option<Reference> {
    let current = &follower.image;
    let unpinned = match &follower.rule {
        Rule::Digest => current.with_tag(current.effective_tag()?).ok()?,
        Rule::Highest(order) => {
            let tags = inputs.tags(current, access).fresh().or_warn()?;
            match order.choose(current.effective_tag().unwrap_or_default(), &tags) {
                Choice::Move(tag) => current.with_tag(tag).ok()?,
                // Not even a digest is added: that would restart the pods for nothing.
                Choice::Stay => return Some(current.clone()),
                Choice::Stuck(why) => {
                    let (name, rule, repository) =
                        (follower.container.name, follower.written, current.repository());
                    report::warning(
                        "NoMatchingTag",
                        &format!("container {name:?} follows {rule} in {repository}, but {why}"),
                    );
                    return None;
                }
            }
        }
    };
    let digest = inputs.digest(&unpinned, access).fresh().or_warn()?;
    unpinned.with_digest(&digest).ok()
}

tagwire_sdk::export!(Follow);
