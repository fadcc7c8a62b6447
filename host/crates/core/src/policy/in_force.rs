//! What the policies of a namespace and of the cluster add up to, for one object.
//!
//! Requirements add up. For the rest, an annotation beats a namespace's policy, which beats the
//! cluster's, and two of one rank must agree.

use std::{collections::BTreeMap, sync::Arc};

use super::{FOLLOW, Labels, Policy, RolloutSettings, WriteBack};
use crate::{
    event::Event,
    image_field::{ImageInUse, images_in},
    object::Outline,
    signature::Signers,
};

/// The policies that can apply in one namespace.
#[derive(Clone, Debug, Default)]
pub struct PolicyScope {
    /// The cluster's policies whose `namespaceSelector` matches, and then the namespace's own.
    pub policies: Vec<Arc<Policy>>,
    /// Why there may be more.
    pub error: Option<String>,
}

/// The policies whose selectors match one object.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    selected: Vec<Arc<Policy>>,
    images: Vec<ImageInUse>,
    defaults: Labels,
    /// What keeps every image of the object from moving.
    problems: Vec<Event>,
}

/// A default, the policy that gives it, and another of the same rank that disagrees.
struct Given<'a> {
    value: &'a str,
    policy: &'a Policy,
    rival: Option<&'a Policy>,
}

impl PolicyScope {
    /// Whether nothing in it can affect any object.
    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.error.is_none()
    }

    /// The policies for `object`.
    pub fn resolve(&self, object: &Outline<'_>) -> Policies {
        let mut policies = Policies::default();
        if let Some(error) = &self.error {
            let cause = format!("nothing moves, since a policy may forbid it: {error}");
            policies.problems.push(Event::warning("PoliciesUnavailable", &cause));
        }
        let labels = if self.policies.is_empty() { Labels::new() } else { object.labels() };
        let selects =
            |own: &&Arc<Policy>| own.spec.selector.as_ref().is_none_or(|own| own.matches(&labels));
        policies.selected = self.policies.iter().filter(selects).cloned().collect();
        if !policies.selected.is_empty() {
            policies.images = images_in(object);
            policies.settle_defaults(object);
        }
        policies
    }
}

impl Policies {
    /// The annotations that the object lacks, and is to be seen with.
    pub fn defaults(&self) -> &Labels {
        &self.defaults
    }

    /// The policy that gives the default `key`.
    pub fn origin_of(&self, key: &str) -> Option<&Policy> {
        let value = self.defaults.get(key)?;
        let gives_it = |policy: &&Arc<Policy>| {
            self.defaults_of(policy).iter().any(|(own, given)| own == key && given == value)
        };
        self.matching().filter(gives_it).min_by_key(|own| own.is_cluster_wide()).map(|own| &**own)
    }

    /// The images that the object has, if any policy selects it.
    pub fn images(&self) -> impl Iterator<Item = &str> + Clone {
        self.images.iter().map(|own| &*own.image)
    }

    /// The policies whose `images` match something that the object has.
    pub fn matching(&self) -> impl Iterator<Item = &Arc<Policy>> {
        let matches = |policy: &&Arc<Policy>| {
            policy.spec.images.is_empty() || self.images().any(|image| policy.covers(image))
        };
        self.selected.iter().filter(matches)
    }

    /// The policies that `image` must satisfy to go into the object.
    pub fn covering<'a>(&'a self, image: &'a str) -> impl Iterator<Item = &'a Arc<Policy>> {
        self.selected.iter().filter(move |policy| policy.covers(image))
    }

    /// The policy that says how `image` rolls out, if any does.
    pub fn rollout_of<'a>(&'a self, image: &'a str) -> Option<(&'a Policy, &'a RolloutSettings)> {
        self.with_a_rollout(image).next()
    }

    /// The policy that has `image` committed to Git, if any does.
    pub fn write_back_of<'a>(&'a self, image: &'a str) -> Option<(&'a Policy, &'a WriteBack)> {
        self.with_a_write_back(image).next()
    }

    /// Whether a change to `image` is to set the change cause, if a policy says. Within a rank, a
    /// yes beats a no.
    pub fn wants_change_cause(&self, image: &str) -> Option<bool> {
        let said = |own: &Arc<Policy>| Some((!own.is_cluster_wide(), own.spec.change_cause?));
        self.covering(image).filter_map(said).max().map(|(_, is_wanted)| is_wanted)
    }

    /// Whose attestations of `image` a plugin is shown. Those of the cluster's policies come alone,
    /// or a tenant could add a key and attest whatever the operator's gate wants to see.
    pub fn attesters(&self, image: &str) -> Option<Signers> {
        [true, false].into_iter().find_map(|is_cluster_wide| {
            let rank = self.covering(image).filter(|own| own.is_cluster_wide() == is_cluster_wide);
            Signers::union(rank.filter_map(|own| own.spec.require.signed_by.as_ref()))
        })
    }

    /// Why nothing may move, if the object is to get `new_images`.
    pub fn problems<'a>(&'a self, new_images: impl Iterator<Item = &'a str>) -> Vec<Event> {
        let mut problems = self.problems.clone();
        let mut add = |event: Event| {
            if !problems.contains(&event) {
                problems.push(event);
            }
        };
        self.matching().filter_map(|policy| policy.invalid_event()).for_each(&mut add);
        for image in self.images().chain(new_images) {
            self.covering(image).filter_map(|policy| policy.invalid_event()).for_each(&mut add);
            let mut rollouts = self.with_a_rollout(image);
            if let Some((first, settings)) = rollouts.next()
                && let Some((rival, _)) = rollouts.find(|(_, other)| *other != settings)
            {
                add(conflict(first, rival, "`rollout`"));
            }
            let mut write_backs = self.with_a_write_back(image);
            if let Some((first, settings)) = write_backs.next()
                && let Some((rival, _)) = write_backs.find(|(_, other)| *other != settings)
            {
                add(conflict(first, rival, "`writeBack`"));
            }
        }
        problems
    }

    fn with_a_write_back<'a>(
        &'a self,
        image: &'a str,
    ) -> impl Iterator<Item = (&'a Policy, &'a WriteBack)> {
        self.covering(image).filter_map(|own| Some((&**own, own.spec.write_back.as_ref()?)))
    }

    /// Those of the highest rank that has any, ordered by name.
    fn with_a_rollout<'a>(
        &'a self,
        image: &'a str,
    ) -> impl Iterator<Item = (&'a Policy, &'a RolloutSettings)> {
        let all = move || {
            self.covering(image).filter_map(|own| Some((&**own, own.spec.rollout.as_ref()?)))
        };
        let is_cluster_wide = all().all(|(policy, _)| policy.is_cluster_wide());
        all().filter(move |(policy, _)| policy.is_cluster_wide() == is_cluster_wide)
    }

    fn settle_defaults(&mut self, object: &Outline<'_>) {
        let mut settled: BTreeMap<String, Given<'_>> = BTreeMap::new();
        for is_cluster_wide in [true, false] {
            let mut rank: BTreeMap<String, Given<'_>> = BTreeMap::new();
            for policy in self.matching().filter(|own| own.is_cluster_wide() == is_cluster_wide) {
                for (key, value) in self.defaults_of(policy) {
                    let given = rank.entry(key).or_insert(Given { value, policy, rival: None });
                    given.rival = given.rival.or(Some(&**policy).filter(|_| given.value != value));
                }
            }
            settled.retain(|key, _| !rank.keys().any(|higher| overrides(higher, key)));
            settled.extend(rank);
        }
        settled.retain(|key, _| !object.annotation_keys().any(|own| overrides(own, key)));

        let conflicts =
            settled.iter().filter_map(|(key, own)| Some(conflict(own.policy, own.rival?, key)));
        let conflicts: Vec<_> = conflicts.collect();
        let defaults = settled.into_iter().map(|(key, own)| (key, own.value.to_owned())).collect();
        self.defaults = defaults;
        self.problems.extend(conflicts);
    }

    /// Its annotations, with `follow` as one for each container that it is meant for.
    fn defaults_of<'a>(&self, policy: &'a Policy) -> Vec<(String, &'a str)> {
        let annotations = policy.spec.annotations.iter();
        let mut defaults: Vec<_> =
            annotations.map(|(key, value)| (key.clone(), &**value)).collect();
        if let Some(rule) = &policy.spec.follow {
            let containers = || self.images.iter().filter(|own| own.container.is_some());
            let is_one_place = containers().all(|own| own.container.as_deref() == Some(""))
                && self.images().all(|image| policy.covers(image));
            let names = containers().filter(|own| policy.covers(&own.image));
            let keys =
                names.filter_map(|own| Some(format!("{FOLLOW}.{}", own.container.as_ref()?)));
            if !is_one_place {
                defaults.extend(keys.map(|key| (key, &**rule)));
            } else if !self.images.is_empty() {
                defaults.push((FOLLOW.into(), rule));
            }
        }
        defaults
    }
}

/// Whether the annotation `higher` leaves no room for the default `lower`. A rule for all containers
/// beats a default for one of them.
fn overrides(higher: &str, lower: &str) -> bool {
    higher == lower
        || higher == FOLLOW && lower.strip_prefix(FOLLOW).is_some_and(|rest| rest.starts_with('.'))
}

fn conflict(one: &Policy, other: &Policy, about: &str) -> Event {
    let cause =
        format!("nothing moves, since {} and {} disagree about {about}", one.key, other.key);
    Event::warning("PolicyConflict", &cause)
        .with_remedy("change one of them, or narrow its selector")
}
