//! One image over all of its nodes. No I/O.

use std::sync::Arc;

use crate::{
    plan::Note,
    puller::{Outcome, Standing},
};

/// How many skipped nodes an Event names.
const NAMED: usize = 5;

pub struct Tally {
    image: String,
    /// The nodes that count.
    nodes: Vec<(Arc<str>, Standing)>,
    skipped: Vec<(Arc<str>, String)>,
}

impl Tally {
    pub fn new(
        image: String,
        mut nodes: Vec<(Arc<str>, Standing)>,
        mut skipped: Vec<(Arc<str>, String)>,
    ) -> Self {
        nodes.retain(|(node, standing)| match &standing.outcome {
            Some(Outcome::Skipped(why)) => {
                skipped.push((Arc::clone(node), why.clone()));
                false
            }
            _ => true,
        });
        Self { image, nodes, skipped }
    }

    /// Whether `share` percent of the nodes have the image.
    ///
    /// With no suitable node at all, as in a pool that is scaled to zero, nothing runs that could
    /// be harmed. With all of them skipped, pods may be running, and the image is unproven.
    pub fn is_enough(&self, share: u8) -> bool {
        let warm = self.outcomes().filter(|(_, outcome)| outcome.is_success()).count();
        warm * 100 >= self.nodes.len() * usize::from(share) && (warm > 0 || self.skipped.is_empty())
    }

    /// The first node whose pull has failed, and how.
    pub fn failure(&self) -> Option<(&Arc<str>, &Outcome)> {
        self.outcomes().find(|(_, outcome)| !outcome.is_success())
    }

    /// The kubelet's Events, each once however many nodes it is true of.
    pub fn notes(&self) -> Vec<Note> {
        let image = &self.image;
        let mut notes = Vec::from_iter(self.skipped_note());
        if self.nodes.iter().any(|(_, standing)| standing.has_begun) {
            notes.push(Outcome::pulling(image));
        }
        for success in [Outcome::AlreadyPresent, Outcome::Pulled] {
            if self.outcomes().any(|(_, outcome)| *outcome == success) {
                notes.push(success.note(image, None));
            }
        }
        if let Some((node, failure)) = self.failure() {
            notes.push(failure.note(image, Some(&format!("node {node}"))));
            notes.push(Outcome::backing_off(image));
        }
        notes
    }

    fn skipped_note(&self) -> Option<Note> {
        let named = self.skipped.iter().take(NAMED).map(|(node, why)| format!("{node} is {why}"));
        let more =
            self.skipped.len().checked_sub(NAMED + 1).map(|more| format!("and {} more", more + 1));
        let (image, list) = (&self.image, named.chain(more).collect::<Vec<_>>().join(", "));
        match (self.nodes.is_empty(), self.skipped.is_empty()) {
            (false, true) => None,
            (false, false) => Some(Note::normal(
                "NodesSkipped",
                &format!("Not pulling image {image:?} on every node: {list}"),
            )),
            (true, true) => Some(Note::normal(
                "NodesSkipped",
                &format!("Not pulling image {image:?}: no node suits the pod"),
            )),
            (true, false) => Some(Note::warning(
                "NodesSkipped",
                &format!("Waiting for a node that can pull image {image:?}: {list}"),
            )),
        }
    }

    fn outcomes(&self) -> impl Iterator<Item = (&Arc<str>, &Outcome)> {
        self.nodes.iter().filter_map(|(node, standing)| Some((node, standing.outcome.as_ref()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_counts_the_nodes_that_are_not_skipped() {
        let (warm, failed, full) = (
            Some(Outcome::Pulled),
            Some(Outcome::NeverPull),
            Some(Outcome::Skipped("full".into())),
        );
        for (outcomes, share, is_enough) in [
            (vec![&warm, &warm, &full], 100, true),
            (vec![&warm, &None], 100, false),
            (vec![&warm, &failed], 50, true),
            (vec![&warm, &warm, &failed], 67, false),
            (vec![&full], 1, false),
            (vec![], 100, true),
        ] {
            let nodes = outcomes.iter().map(|&outcome| {
                ("a".into(), Standing { has_begun: true, outcome: outcome.clone() })
            });
            assert_eq!(
                Tally::new("app".into(), nodes.collect(), Vec::new()).is_enough(share),
                is_enough,
                "{outcomes:?}"
            );
        }
    }
}
