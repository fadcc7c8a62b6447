//! The objects that one plugin follows.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use tagwire_core::{
    WeakMap,
    event::Event,
    input::Trigger,
    inquiry::FollowedPlace,
    object::{Key, Kind, Object, Packed, Packer},
    plan::Claim,
    selector::Selector,
};
use tokio::time::Instant;

use super::{LastResult, ListId, index::TriggerIndex};
use crate::overwrites::Rewrite;

/// The plugin call that a condition came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// `index`.
    Index,
    /// `react`.
    React,
}

/// How an object compares with what was known of it.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Observed {
    New,
    Changed,
    Same,
}

/// An object as it was when a reconcile began.
#[derive(Debug)]
pub(crate) struct Snapshot {
    /// The newest version.
    pub object: Arc<Object>,
    /// The version before it, if an undo may have come between and no reconcile has compared them.
    pub previous: Option<Object>,
    /// Whether this version has been through `index`.
    pub is_indexed: bool,
    /// When the host learnt of the object's last change.
    pub changed_at: Instant,
}

/// What is known of one object.
#[derive(Clone, Copy, Debug)]
pub(super) struct ObjectView<'a> {
    /// The object's key.
    pub key: &'a Key,
    /// The result of its last reconcile, unless that left it up to date.
    pub last_result: Option<&'a LastResult>,
    /// Whether `react` has returned a plan for it yet.
    pub has_reacted: bool,
    /// The triggers that requeue it.
    pub triggers: &'a [Arc<Trigger>],
    /// The places whose images the plugin sets, as far as they are known.
    pub places: &'a [FollowedPlace],
    record: &'a Record,
}

impl<'a> ObjectView<'a> {
    /// The Events of its current conditions, and then those of its last failures.
    pub(super) fn events(self) -> impl Iterator<Item = &'a Event> {
        let failures = self.last_result.into_iter().flat_map(|last_result| &last_result.failures);
        self.record.conditions.iter().map(|(.., event)| event).chain(failures)
    }
}

#[derive(Debug, Default)]
struct Record {
    /// `None` once `index` has found no triggers. The record then only keeps its conditions from
    /// being reported again.
    object: Option<Packed>,
    /// See [`Snapshot::previous`].
    previous: Option<Box<Packed>>,
    changed_at: Option<Instant>,
    /// A hash of the images that it has, and when it got them.
    images: Option<(u64, Instant)>,
    stale_plans: u32,
    rewrites: Box<[Rewrite]>,
    /// How many reconciles in a row have ended by starting a new source.
    rounds: usize,
    fingerprint: u64,
    is_indexed: bool,
    /// Whether a write is in progress whose watch event should not cause a reconcile.
    is_being_written: bool,
    seen_in: ListId,
    /// The triggers from `index`. The index also holds what the last `react` read.
    declared: Box<[Arc<Trigger>]>,
    /// The current conditions, each with a hash of the Event and the object's uid.
    conditions: Vec<(Phase, u64, Event)>,
    last_result: Option<Box<LastResult>>,
    /// The hashes of its image fields when they were last as the plugin wanted them.
    last_in_place: Box<[u64]>,
    /// `None` until `react` first returns a plan.
    claims: Option<Box<[Claim]>>,
    /// From the last plan that set an image.
    places: Option<Arc<Vec<FollowedPlace>>>,
}

impl Record {
    fn unpack(&self, key: &Key) -> Option<Object> {
        Some(self.object.as_ref()?.unpack(key, self.fingerprint))
    }

    fn replace(&mut self, object: Packed, fingerprint: u64) {
        (self.object, self.fingerprint) = (Some(object), fingerprint);
        (self.changed_at, self.rounds) = (Some(Instant::now()), 0);
    }
}

/// One plugin's objects, and its part of the trigger index.
#[derive(Default)]
pub(super) struct Followers {
    /// Boxed, since up to half of a hash table's slots are empty.
    records: HashMap<Key, Box<Record>>,
    index: TriggerIndex,
    packer: Packer,
    /// Most followers have the same places and rules as many others.
    places: WeakMap<Vec<FollowedPlace>, Vec<FollowedPlace>>,
    hasher: RandomState,
}

impl Followers {
    /// The objects that are kept.
    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.records.iter().filter(|(_, record)| record.object.is_some()).map(|(key, _)| key)
    }

    /// Whether the object is kept.
    pub(super) fn keeps(&self, key: &Key) -> bool {
        self.records.get(key).is_some_and(|record| record.object.is_some())
    }

    /// The objects that `trigger` wakes.
    pub(super) fn following(&self, trigger: &Trigger) -> impl Iterator<Item = &Key> + use<'_> {
        self.index.following(trigger)
    }

    pub(super) fn follows(&self, key: &Key, trigger: &Trigger) -> bool {
        self.index.triggers_of(key).iter().any(|own| **own == *trigger)
    }

    /// The object, if it is kept.
    pub(super) fn object(&self, key: &Key) -> Option<Object> {
        self.records.get(key)?.unpack(key)
    }

    pub(super) fn has_labels(&self, key: &Key, selector: &Selector) -> bool {
        self.object(key).is_some_and(|object| selector.matches_object(&object))
    }

    /// Whether its last reconcile has left it with nothing to do.
    pub(super) fn is_up_to_date(&self, key: &Key) -> Option<bool> {
        self.records.get(key).map(|record| record.claims.is_some() && record.last_result.is_none())
    }

    /// When the host first saw the images with this `hash`, given that it saw them at `seen_at`.
    pub(super) fn images_since(
        &mut self,
        key: &Key,
        hash: u64,
        seen_at: Instant,
    ) -> Option<Instant> {
        let images = &mut self.records.get_mut(key)?.images;
        images.take_if(|(own, _)| *own != hash);
        Some(images.get_or_insert((hash, seen_at)).1)
    }

    /// A snapshot of the object, unless it is gone or has no triggers.
    pub(super) fn snapshot(&self, key: &Key) -> Option<Snapshot> {
        let (key, record) = self.records.get_key_value(key)?;
        Some(Snapshot {
            object: Arc::new(record.unpack(key)?),
            previous: record.previous.as_ref().map(|previous| previous.unpack(key, 0)),
            is_indexed: record.is_indexed,
            changed_at: record.changed_at?,
        })
    }

    /// Stores the result of `index` for `object`, and returns the conditions that are new. `None`
    /// means that the object has changed since, and is queued again.
    pub(super) fn indexed(
        &mut self,
        object: &Object,
        triggers: Option<HashSet<Trigger>>,
        conditions: Vec<Event>,
    ) -> Option<Vec<Event>> {
        let key = object.key();
        let record = self
            .records
            .get_mut(key)
            .filter(|record| record.fingerprint == object.fingerprint())?;
        record.is_indexed = true;
        if let Some(triggers) = triggers {
            record.declared =
                triggers.into_iter().map(|trigger| self.index.add(key, trigger)).collect();
        } else if conditions.is_empty() {
            self.remove(key);
        } else {
            (record.object, record.claims, record.declared, record.last_result) =
                Default::default();
            record.previous = None;
            record.conditions.retain(|(phase, ..)| *phase == Phase::Index);
            self.index.retain(key, |_| false);
        }
        Some(self.set_conditions(object, Phase::Index, conditions))
    }

    /// Subscribes `key` to an input that a reconcile is about to read.
    pub(super) fn subscribe(&mut self, key: &Key, trigger: Trigger) {
        if self.records.contains_key(key) {
            self.index.add(key, trigger);
        }
    }

    /// Ends the subscriptions that neither `index` named nor the last reconcile `read`.
    pub(super) fn keep_subscriptions(&mut self, key: &Key, read: &HashSet<Trigger>) {
        let declared = self.records.get(key).map_or(&[][..], |record| &record.declared);
        self.index.retain(key, |trigger| {
            read.contains(trigger) || declared.iter().any(|own| **own == *trigger)
        });
    }

    /// Replaces the conditions of `object` from this `phase`, and returns those that are new.
    pub(super) fn set_conditions(
        &mut self,
        object: &Object,
        phase: Phase,
        mut conditions: Vec<Event>,
    ) -> Vec<Event> {
        let Some(record) = self.records.get_mut(object.key()) else { return Vec::new() };
        let before: Vec<_> =
            record.conditions.extract_if(.., |(other, ..)| *other == phase).collect();
        conditions.retain(|event| {
            let hash = self.hasher.hash_one((object.uid(), event));
            record.conditions.push((phase, hash, event.clone()));
            before.iter().all(|(_, earlier, _)| *earlier != hash)
        });
        record.conditions.shrink_to_fit();
        conditions
    }

    /// Stores the result of a reconcile. `None` means that the object is up to date.
    pub(super) fn set_last_result(&mut self, key: &Key, mut last_result: Option<LastResult>) {
        let Some(record) = self.records.get_mut(key) else { return };
        if let (Some(old), Some(new)) = (&record.last_result, &mut last_result)
            && old.outcome == new.outcome
        {
            new.since = old.since;
        }
        record.last_result = last_result.map(Box::new);
    }

    /// Records that the image fields with these hashes have the values that the plugin wants.
    pub(super) fn set_in_place(&mut self, key: &Key, field_hashes: &[u64]) {
        if let Some(record) = self.records.get_mut(key) {
            record.last_in_place = field_hashes.into();
        }
    }

    /// What [`Self::set_in_place`] was last given.
    pub(super) fn last_in_place(&self, key: &Key) -> &[u64] {
        self.records.get(key).map_or(&[], |record| &record.last_in_place)
    }

    /// Every object on record, including those whose only trigger is invalid.
    pub(super) fn views(&self) -> impl Iterator<Item = ObjectView<'_>> {
        self.records.iter().map(|(key, record)| self.view_of(key, record))
    }

    pub(super) fn view(&self, key: &Key) -> Option<ObjectView<'_>> {
        self.records.get_key_value(key).map(|(key, record)| self.view_of(key, record))
    }

    fn view_of<'a>(&'a self, key: &'a Key, record: &'a Record) -> ObjectView<'a> {
        ObjectView {
            key,
            last_result: record.last_result.as_deref(),
            has_reacted: record.claims.is_some(),
            record,
            triggers: self.index.triggers_of(key),
            places: record.places.as_deref().map_or(&[], Vec::as_slice),
        }
    }

    /// How many reconciles in a row have ended by starting a new source.
    pub(super) fn rounds(&mut self, key: &Key) -> Option<&mut usize> {
        self.records.get_mut(key).map(|record| &mut record.rounds)
    }

    pub(super) fn stale_plans(&mut self, key: &Key) -> Option<&mut u32> {
        self.records.get_mut(key).map(|record| &mut record.stale_plans)
    }

    pub(super) fn rewrites(&mut self, key: &Key) -> Option<&mut Box<[Rewrite]>> {
        self.records.get_mut(key).map(|record| &mut record.rewrites)
    }

    /// Forgets the version before `object`. If a newer one has come, `object` is the one before that.
    pub(super) fn forget_previous(&mut self, object: &Object) {
        if let Some(record) = self.records.get_mut(object.key()) {
            let is_outdated =
                record.previous.is_some() && record.fingerprint != object.fingerprint();
            record.previous = is_outdated.then(|| Box::new(self.packer.pack(object)));
        }
    }

    /// Stores the plugin's claims on the object's fields.
    pub(super) fn set_claims(&mut self, key: &Key, claims: &[Claim]) {
        if let Some(record) = self.records.get_mut(key) {
            record.claims = Some(claims.into());
        }
    }

    /// A plan with no image, as during an outage of the registry, leaves the earlier places.
    pub(super) fn set_places(&mut self, key: &Key, places: Vec<FollowedPlace>) {
        let Some(record) = self.records.get_mut(key) else { return };
        if !places.is_empty() && record.places.as_deref() != Some(&places) {
            record.places = Some(self.places.get(places.clone(), || places));
        }
    }

    /// Until [`Self::end_write`], changes of the object are stored but reported as
    /// [`Observed::Same`].
    pub(super) fn begin_write(&mut self, key: &Key) {
        if let Some(record) = self.records.get_mut(key) {
            record.is_being_written = true;
        }
    }

    /// Stores the `written` version of `object`, if there is one, so that it causes no reconcile.
    /// Returns whether anything else has changed the object meanwhile.
    pub(super) fn end_write(&mut self, object: &Object, written: Option<&Object>) -> bool {
        let Some(record) = self.records.get_mut(object.key()) else { return false };
        record.is_being_written = false;
        match written {
            Some(written) if record.fingerprint == written.fingerprint() => {
                record.is_indexed = true;
            }
            // Do not wait for the watch event. If the tag moved back before it arrived, the old
            // cached version would look up to date.
            Some(written) if record.is_indexed && record.fingerprint == object.fingerprint() => {
                record.replace(self.packer.pack(written), written.fingerprint());
            }
            _ => {}
        }
        !record.is_indexed
    }

    /// The last claims on `key`, or `None` until `react` first returns a plan.
    pub(super) fn claims(&self, key: &Key) -> Option<&[Claim]> {
        self.records.get(key)?.claims.as_deref()
    }

    /// Whether `object` has the name of a stored object, but another uid.
    pub(super) fn is_recreated(&self, object: &Object) -> bool {
        let known = self.records.get(object.key()).and_then(|record| record.object.as_ref());
        known.is_some_and(|known| known.uid() != object.uid())
    }

    pub(super) fn observe(&mut self, object: &Object, list: ListId) -> Observed {
        let is_known = self.records.contains_key(object.key());
        let record = self.records.entry(Arc::clone(object.key())).or_default();
        record.seen_in = list;
        let observed = if !is_known {
            Observed::New
        } else if record.fingerprint != object.fingerprint() {
            Observed::Changed
        } else if record.object.is_some() {
            // Still stored, since a guard needs the newest generation.
            record.object = Some(self.packer.pack(object));
            return Observed::Same;
        } else if record.is_indexed {
            return Observed::Same;
        } else {
            Observed::New
        };
        if object.may_have_undo() && record.previous.is_none() && !record.is_being_written {
            record.previous = record.object.take().map(Box::new);
        }
        record.replace(self.packer.pack(object), object.fingerprint());
        record.is_indexed = false;
        if record.is_being_written { Observed::Same } else { observed }
    }

    pub(super) fn remove(&mut self, key: &Key) -> bool {
        self.index.retain(key, |_| false);
        self.records.remove(key).is_some()
    }

    pub(super) fn unseen_in(&self, list: ListId, kind: &Kind) -> impl Iterator<Item = Key> {
        let unseen = self
            .records
            .iter()
            .filter(move |(key, record)| record.seen_in < list && key.kind == *kind);
        unseen.map(|(key, _)| Arc::clone(key))
    }

    /// Forgets what `index` said about the objects in `namespace`, or in all if that is empty.
    pub(super) fn unindex_within(&mut self, namespace: &str) -> Vec<Key> {
        let all = self.records.iter_mut();
        let within = all.filter(|(key, _)| namespace.is_empty() || *key.namespace == *namespace);
        let unindex = |(key, record): (&Key, &mut Box<Record>)| {
            record.is_indexed = false;
            Arc::clone(key)
        };
        within.map(unindex).collect()
    }

    /// Forgets what `index` said, for a new version of the plugin. Returns every key on record.
    pub(super) fn unindex(&mut self) -> Vec<Key> {
        for record in self.records.values_mut() {
            (record.is_indexed, record.is_being_written) = (false, false);
        }
        self.records.keys().cloned().collect()
    }
}

#[cfg(test)]
mod tests;
