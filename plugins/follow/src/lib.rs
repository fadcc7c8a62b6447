//! Keeps containers on the newest image of the repository that they already name, by the rule in
//! the annotation `tagwire.dev/follow`.

mod annotations;
mod choice;
mod places;
mod rankings;

use serde::Deserialize;
use tagwire_sdk::{
    Description, Error, Handles, Inputs, Object, Plan, Reactor, Result, Triggers, WorkloadKind,
    Workloads, report,
};

use crate::{
    annotations::{FOLLOW, ParsedAnnotations},
    places::{ImageField, Place},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Follow {
    /// Kinds to handle besides the built-in workloads.
    kinds: Vec<WorkloadKind>,
    /// Image fields outside any pod spec.
    fields: Vec<ImageField>,
}

impl Reactor for Follow {
    fn describe(&self) -> Result<Description> {
        if let Some(error) = self.fields.iter().find_map(ImageField::error) {
            return Err(Error::permanent(error));
        }
        let workloads = self.workloads()?;
        let mut kinds: Vec<_> = workloads.kinds().iter().map(WorkloadKind::kind).collect();
        let mut handled: Vec<_> = workloads.handles().collect();
        for kind in self.fields.iter().map(ImageField::kind) {
            if !kinds.contains(&kind) {
                handled.push(Handles::new(kind.clone()));
                kinds.push(kind);
            }
        }
        let handled = handled.into_iter().map(|handles| handles.annotated(&format!("{FOLLOW}*")));
        let description = Description::new("follow", env!("CARGO_PKG_VERSION")).reuses_instances();
        let description = handled.fold(description, Description::handles);
        Ok(self.fields.iter().map(ImageField::grant).fold(description, Description::needs))
    }

    fn index(&self, object: &Object, triggers: &mut Triggers) -> Result<()> {
        let parsed = self.parse(object)?;
        for error in &parsed.errors {
            report::warning("InvalidRule", error);
        }
        if !parsed.followers.is_empty() {
            triggers.itself();
        }
        Ok(())
    }

    fn react(&self, object: &Object, inputs: &Inputs, plan: &mut Plan) -> Result<()> {
        for follower in self.parse(object)?.followers {
            let Some(image) = follower.desired_image(inputs).map(|image| image.to_string()) else {
                continue;
            };
            let mut step = plan.set_image(&follower.place.path, &image);
            step.because(follower.written);
            if let Some(pod) = &follower.place.pod {
                step.uses(&image, pod);
            }
        }
        Ok(())
    }
}

impl Follow {
    fn workloads(&self) -> Result<Workloads> {
        Workloads::new(WorkloadKind::built_in(), &self.kinds)
    }

    fn parse<'a>(&'a self, object: &'a Object) -> Result<ParsedAnnotations<'a>> {
        let (pod, kind) = (self.workloads()?.pod_spec(object), object.kind());
        let fields = self
            .fields
            .iter()
            .filter(|field| field.kind() == kind)
            .map(|field| field.place(object));
        let places: Vec<_> = pod.iter().flat_map(Place::of_containers).chain(fields).collect();
        if pod.is_none() && places.is_empty() {
            let errors = vec![format!("{FOLLOW} finds no pod spec in this object")];
            return Ok(ParsedAnnotations { errors, ..ParsedAnnotations::default() });
        }
        Ok(ParsedAnnotations::of(object, places))
    }
}

tagwire_sdk::export!(Follow);
