//! What runs in the containers and fields of one object.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    history::{Change, History},
    image_field::{ImageInUse, images_in, is_or_mirrors, repository_of},
    object::Outline,
    plan::Diff,
};

/// A container or a field whose image a plugin sets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FollowedPlace {
    name: Box<str>,
    /// The plugin's reason for the image.
    rule: Box<str>,
    /// For a field outside a container, which is found by the repository of its image.
    repository: Option<Box<str>>,
}

impl FollowedPlace {
    /// The places that a plan sets, whether or not they differ.
    pub fn of(diff: &Diff) -> Vec<Self> {
        let certain = diff.fields().filter(|(new, _)| !new.is_inferred);
        let mut places: Vec<_> = certain
            .map(|(new, field)| Self {
                name: field.place().into(),
                rule: new.because.as_str().into(),
                repository: match field.container {
                    Some(_) => None,
                    None => repository_of(&new.used.image).map(Into::into),
                },
            })
            .collect();
        places.sort_by(|one, other| one.name.cmp(&other.name));
        places.dedup();
        places
    }
}

/// The image in one container or field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlaceStatus {
    /// The container's name, or else the field's path.
    pub name: String,
    /// The image; empty if there is only a placeholder.
    pub image: String,
    /// What it follows; empty if that is not known.
    pub rule: String,
    /// When the image went in, if the history says so.
    pub since: Option<Timestamp>,
}

impl PlaceStatus {
    /// What `object` has in the `followed` places. If none are known, in all that have an image.
    pub fn of(object: &Outline<'_>, followed: &[FollowedPlace]) -> Vec<Self> {
        let (history, images) = (History::of(object), images_in(object));
        let changes = history.last_changes();
        let status = |name: &str, image: String, rule: &str| {
            let change = changes.iter().find(|own| own.place() == name);
            let rule = match change {
                Some(change) if rule.is_empty() && !change.is_rollback => &change.because,
                _ => rule,
            };
            let has_brought_it = |own: &&Change| {
                is_or_mirrors(&image.as_str().into(), &own.field.image.as_str().into())
            };
            let since = change.filter(has_brought_it).map(|own| own.at);
            Self { name: name.to_owned(), image, rule: rule.to_owned(), since }
        };
        let in_container = |name: &str| {
            let found = images.iter().find(|own| own.container.as_deref() == Some(name));
            found.map(|own| own.image.clone())
        };
        // Such a field may hold only a part of its image, which the history completes.
        let elsewhere = |repository: Option<&str>| {
            let mut running = history.running_in(object).into_iter().map(|own| own.image);
            running.find(|image| repository_of(image).as_deref() == repository)
        };

        if !followed.is_empty() {
            let of_place = |FollowedPlace { name, rule, repository }: &FollowedPlace| {
                let image = in_container(name).or_else(|| elsewhere(Some(repository.as_ref()?)));
                status(name, image.unwrap_or_default(), rule)
            };
            return followed.iter().map(of_place).collect();
        }
        let containers = images.iter().filter_map(|ImageInUse { image, container }| {
            Some(status(container.as_ref()?, image.clone(), ""))
        });
        let fields = changes.iter().filter(|own| in_container(own.place()).is_none());
        let fields = fields.filter_map(|own| {
            Some(status(own.place(), elsewhere(repository_of(&own.field.image).as_deref())?, ""))
        });
        containers.chain(fields).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{history, testing::object};

    fn rows(image: &str, followed: &[FollowedPlace]) -> Vec<String> {
        let change = json!([[{
            "path": "/spec/containers/0/image", "name": "app", "was": "app:1", "to": "app:2",
            "at": "2026-01-02T03:04:05Z", "why": "semver:*",
        }]]);
        let object = object(&json!({
            "metadata": {"annotations": {history::ANNOTATION: change.to_string()}},
            "spec": {"containers": [{"name": "app", "image": image}, {"name": "side", "image": "side:1"}]},
        }));
        let row = |own: PlaceStatus| {
            format!("{} {} {} {}", own.name, own.image, own.rule, own.since.is_some())
        };
        PlaceStatus::of(&object.outline().unwrap(), followed).into_iter().map(row).collect()
    }

    #[test]
    fn the_image_is_the_objects_and_has_an_age_only_if_tagwire_brought_it() {
        let app = [FollowedPlace { name: "app".into(), rule: "digest".into(), repository: None }];
        assert_eq!(rows("app:2", &app), ["app app:2 digest true"]);
        assert_eq!(rows("app:7", &app), ["app app:7 digest false"]);
        assert_eq!(rows(" ", &app), ["app  digest false"]);
    }

    #[test]
    fn without_a_plan_every_container_is_shown_with_the_rule_from_the_history() {
        assert_eq!(rows("app:2", &[]), ["app app:2 semver:* true", "side side:1  false"]);
    }
}
