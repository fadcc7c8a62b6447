//! Chooses the image that one place should have.

use std::rc::Rc;

use tagwire_rules::{Assumption, Order, Repository, Rule};
use tagwire_sdk::{Best, Inputs, Reading, Reference, report};

use crate::{
    annotations::Follower,
    rankings::{self, Ranked},
};

/// The reason of a problem where a test case gives no facts.
const NOT_GIVEN: &str = "NotGiven";

impl Follower<'_> {
    /// If it returns `None`, the reason has been reported to the object's owner.
    pub fn desired_image(&self, inputs: &Inputs) -> Option<Reference> {
        let (current, access) = (&self.image, &self.place.access);
        let Rule::Highest(order) = &self.rule else {
            let unpinned = current.with_tag(current.effective_tag()?).ok()?;
            let pinned =
                unpinned.with_digest(&inputs.digest(&unpinned, access).fresh().or_warn()?).ok()?;
            let is_objected_to = inputs.objection(&pinned.to_string()).is_some();
            return Some(if is_objected_to { current.clone() } else { pinned });
        };
        let form = order.form_of(current.effective_tag().unwrap_or_default());
        let tags = inputs
            .tags(current, &access.clone().shortlisted(self.written, &form))
            .fresh()
            .or_warn()?;
        let ranked = self.rank(order, &tags, inputs)?;
        if let Some(remark) = &ranked.remark {
            let (place, rule, repository) =
                (&self.place.description, self.written, current.repository());
            let message = format!("{place} follows {rule} in {repository}, but {remark}");
            if ranked.is_stuck {
                report::warning("NoMatchingTag", &message);
                return None;
            }
            report::waiting(&message);
        }
        let candidates = ranked.candidates.iter().filter_map(|tag| current.with_tag(tag).ok());
        match inputs.best_image(candidates, access, |image, digest| image.with_digest(digest).ok())
        {
            Best::Image(image) => Some(image),
            // Not even a digest is added: that would restart the pods for nothing.
            Best::None => Some(current.clone()),
            Best::Unknown => None,
        }
    }

    /// Ranks the tags, and tests what that assumes against the images' own dates.
    fn rank(&self, order: &Order, tags: &[String], inputs: &Inputs) -> Option<Rc<Ranked>> {
        let repository =
            Repository { running: self.image.effective_tag().unwrap_or_default(), tags };
        if let Some(ranked) = rankings::get(self.written, repository) {
            return Some(ranked);
        }
        let mut refuted = Vec::new();
        loop {
            let ranking = order.rank(repository, &refuted);
            match ranking.assumption {
                Some(assumption) if self.is_false(assumption, inputs)? => refuted.push(assumption),
                // Only this one rests on the tags alone, and so holds for other followers too.
                None if refuted.is_empty() => {
                    return Some(rankings::insert(self.written, repository, &ranking));
                }
                _ => return Some(Ranked::of(&ranking)),
            }
        }
    }

    /// `None` if the registry cannot be read. An image that has no date refutes nothing.
    fn is_false(
        &self,
        Assumption { newer, older }: Assumption<'_>,
        inputs: &Inputs,
    ) -> Option<bool> {
        let [newer, older] = [newer, older].map(|tag| {
            let is_running = self.image.effective_tag() == Some(tag);
            let image =
                if is_running { self.image.clone() } else { self.image.with_tag(tag).ok()? };
            match inputs.facts(&image, &self.place.access).fresh() {
                Reading::Absent(_) => Some(None),
                Reading::Unknown(problem) if problem.reason == NOT_GIVEN => Some(None),
                reading => reading.or_warn().map(|facts| facts.created),
            }
        });
        Some(newer?.zip(older?).is_some_and(|(newer, older)| newer < older))
    }
}
