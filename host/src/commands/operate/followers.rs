//! The objects that follow an image: as the controller sees them, or else as the cluster alone shows them.

use serde::Serialize;
use tagwire_core::{
    ApiError,
    health::Health,
    history::History,
    inquiry::{HealthStatus, InquirySpec, ObjectStatus, PlaceStatus},
    object::{Object, Outline},
    selector::Selector,
};
use tagwire_plugin::Plugin;

use super::{
    inquire::{Answers, Inquirer, remarks},
    search::Search,
};
use crate::bundled;

/// Some followers, and what to know about the list.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Followers {
    /// Ordered by namespace, kind and name.
    pub objects: Vec<ObjectStatus>,
    /// What may be missing, and why.
    pub remarks: Vec<String>,
    /// Why they do not come from the controller, if they do not.
    pub controller_error: Option<String>,
}

impl Followers {
    /// All of the controller's followers that have these labels, and the rest of its answers.
    pub(super) async fn ask(
        inquirer: Inquirer<'_>,
        selector: &Selector,
    ) -> anyhow::Result<(Self, Answers)> {
        let question = InquirySpec { selector: selector.clone(), ..InquirySpec::default() };
        let mut answers = inquirer.list(question, true).await?;
        if answers.values().all(|answer| answer.withholds_all) {
            return Err(
                ApiError::refused(403, "you may not list workloads and Events there").into()
            );
        }
        let objects = answers.values_mut().flat_map(|own| own.objects.drain(..)).collect();
        Ok((Self::sorted(objects, remarks(&answers), None), answers))
    }

    /// The objects that have a history, or a key that a bundled plugin looks for. `cause` is why the
    /// controller has not told.
    pub(super) async fn search(
        Inquirer { api, namespace, .. }: Inquirer<'_>,
        selector: &Selector,
        cause: &anyhow::Error,
    ) -> anyhow::Result<Self> {
        let (plugins, search) = (
            bundled::plugins().await?,
            Search::of_workloads(api, namespace, Some(selector)).await?,
        );
        let found = search.run(|object| without_a_controller(&object, plugins)).await;
        if let Some(error) = found.failure {
            return Err(error.into());
        }
        Ok(Self::sorted(found.items, found.unsearched, Some(format!("{cause:#}"))))
    }

    fn sorted(
        mut objects: Vec<ObjectStatus>,
        remarks: Vec<String>,
        controller_error: Option<String>,
    ) -> Self {
        objects.sort_by(|ObjectStatus { object: one, .. }, ObjectStatus { object: other, .. }| {
            (&one.namespace, one.kind.name(), &one.name).cmp(&(
                &other.namespace,
                other.kind.name(),
                &other.name,
            ))
        });
        Self { objects, remarks, controller_error }
    }
}

/// Whether asking has failed for a cause that a search would only hide.
pub(super) fn is_about_a_missing_namespace(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(ApiError::code) == Some(404)
}

/// What to print before showing what the cluster alone can tell.
pub(super) fn fallback_notice(cause: &anyhow::Error) -> String {
    format!("error: {cause:#}\nThis is what the cluster alone can tell.")
}

/// What `object` itself says about its images, if it seems to be a follower.
pub(super) fn without_a_controller(object: &Object, plugins: &[Plugin]) -> Option<ObjectStatus> {
    let outline = object.outline().ok()?;
    let history = History::of(&outline);
    let by_a_key = plugins.iter().find_map(|plugin| {
        let rules = plugin.description.handling(&object.key().kind)?.rule_sources(&outline);
        (!rules.is_empty()).then(|| (plugin.name().to_string(), rules))
    });
    let by_its_history = || {
        let last = history.summaries().into_iter().find(|own| !own.is_rollback)?;
        Some((last.actor.to_owned(), Vec::new()))
    };
    let (plugin, rules) = by_a_key.or_else(by_its_history)?;
    Some(ObjectStatus { rules, ..recorded(&outline, &history, &plugin) })
}

fn recorded(object: &Outline<'_>, history: &History, plugin: &str) -> ObjectStatus {
    let health =
        history.failure().zip(history.last_update()).map(|(reason, update)| HealthStatus {
            state: Health::Failed,
            reason: reason.to_owned(),
            images: update.changes.into_iter().map(|change| change.field.image).collect(),
            updated: update.at,
            is_rollback: update.is_rollback,
        });
    let places = PlaceStatus::of(object, &[]);
    ObjectStatus { places, health, ..ObjectStatus::new(object.key(), plugin, "unknown") }
}
