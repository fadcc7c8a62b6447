//! Sets container images from ImageStream tags, as the `image.openshift.io/triggers` annotation
//! specifies.

mod annotation;
mod field_path;
mod trigger;

use serde::Deserialize;
use tagwire_sdk::{
    Description, Inputs, Kind, Object, Plan, Reactor, Result, Starts, Triggers, WorkloadKind,
    Workloads, report,
};

use crate::trigger::ParsedTriggers;

const ANNOTATION: &str = "image.openshift.io/triggers";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ImageTriggers {
    /// Kinds to handle besides the built-in workloads.
    kinds: Vec<WorkloadKind>,
}

impl Reactor for ImageTriggers {
    fn describe(&self) -> Result<Description> {
        let description = Description::new("image-triggers", env!("CARGO_PKG_VERSION"))
            .starts(Starts::UnlessOpenshift)
            .converges()
            .reuses_instances();
        // Jobs are handled only to tell their owners why nothing happens.
        let workloads = self.workloads()?;
        let handles =
            workloads.handles().chain([WorkloadKind::new(Kind::JOB).handles().read_only()]);
        Ok(handles
            .map(|handles| handles.annotated(ANNOTATION))
            .fold(description, Description::handles))
    }

    fn index(&self, object: &Object, triggers: &mut Triggers) -> Result<()> {
        let parsed = self.read(object)?;
        for trigger in &parsed.triggers {
            triggers.stream_tag(&trigger.source);
        }
        for warning in &parsed.warnings {
            report::warning(warning.reason, &warning.message);
        }
        Ok(())
    }

    fn react(&self, object: &Object, inputs: &Inputs, plan: &mut Plan) -> Result<()> {
        for trigger in self.read(object)?.triggers {
            if let Some(tag) = inputs.image_of(&trigger.source) {
                plan.set_image(&trigger.image_path, &tag.image)
                    .because(format!("ImageStreamTag {}", trigger.source));
            }
        }
        Ok(())
    }
}

impl ImageTriggers {
    fn workloads(&self) -> Result<Workloads> {
        Workloads::new(WorkloadKind::built_in(), &self.kinds)
    }

    fn read(&self, object: &Object) -> Result<ParsedTriggers> {
        Ok(match self.workloads()?.kind_of(object) {
            Some(workload) => ParsedTriggers::of(object, workload),
            None => ParsedTriggers::invalid(format!(
                "{ANNOTATION} has no effect on a Job, whose pod template is immutable; \
                 put it on a CronJob instead"
            )),
        })
    }
}

tagwire_sdk::export!(ImageTriggers);
