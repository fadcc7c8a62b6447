//! Gathers the entries for one endpoint into few messages, and decides when those are due. No I/O.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tagwire_core::{object::Key, policy::Topic, rate_limit::Backoff};
use tokio::time::Instant;

use crate::journal::Entry;

/// A topic is due once it has been quiet for this long, or has been gathered for the longer time.
const QUIET_TIME: Duration = Duration::from_secs(2);
const GATHERING_TIME: Duration = Duration::from_secs(10);

/// While a topic's entries keep coming, its messages get rarer, until there has been none for a while.
const ROUTINE_PAUSE: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_mins(5));
const URGENT_PAUSE: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(30));
const STREAK_ENDS_AFTER: Duration = Duration::from_mins(1);

/// A namespace that goes beyond its share cannot push another's groups out.
const MAX_GROUPS_PER_NAMESPACE: usize = 20;
const MAX_GROUPS: usize = 500;
const MAX_OBJECTS: usize = 500;

#[derive(Default)]
pub(super) struct Batch {
    groups: Vec<Group>,
    /// How many entries have found no room.
    omitted: usize,
    paces: HashMap<Topic, Pace>,
}

/// The entries that say the same about different objects.
pub(super) struct Group {
    pub topic: Topic,
    pub first: Arc<Entry>,
    /// The first few hundred of its objects.
    pub objects: Vec<Key>,
    pub count: usize,
    pub is_in_one_namespace: bool,
}

struct Pace {
    /// When the oldest entry came that has not been sent.
    first: Option<Instant>,
    last: Instant,
    /// No message is due before this.
    paused_until: Instant,
    streak: u32,
}

impl Batch {
    pub(super) fn add(&mut self, entry: &Arc<Entry>, now: Instant) {
        let Some(topic) = entry.topic else { return };
        let fresh = || Pace { first: None, last: now, paused_until: now, streak: 0 };
        let pace = self.paces.entry(topic).or_insert_with(fresh);
        if now - pace.last > STREAK_ENDS_AFTER {
            *pace = Pace { first: pace.first, ..fresh() };
        }
        (pace.first, pace.last) = (pace.first.or(Some(now)), now);

        let namespace = &entry.object.namespace;
        if let Some(group) = self.groups.iter_mut().find(|group| group.has_room_for(entry)) {
            group.count += 1;
            group.is_in_one_namespace &= group.first.object.namespace == *namespace;
            group.objects.extend((group.count <= MAX_OBJECTS).then(|| Arc::clone(&entry.object)));
            return;
        }
        let own = self
            .groups
            .iter()
            .filter(|own| own.topic == topic && own.first.object.namespace == *namespace);
        if own.count() < MAX_GROUPS_PER_NAMESPACE && self.groups.len() < MAX_GROUPS {
            let (first, objects) = (Arc::clone(entry), vec![Arc::clone(&entry.object)]);
            self.groups.push(Group { topic, first, objects, count: 1, is_in_one_namespace: true });
        } else {
            self.omitted += 1;
        }
    }

    /// When to send, if there is anything.
    pub(super) fn due(&self) -> Option<Instant> {
        let due = |pace: &Pace| {
            Some((pace.last + QUIET_TIME).min(pace.first? + GATHERING_TIME).max(pace.paused_until))
        };
        self.paces.values().filter_map(due).min()
    }

    /// All groups, so that no topic overtakes another, and the number of entries that were left out.
    pub(super) fn take(&mut self, now: Instant) -> (Vec<Group>, usize) {
        for (topic, pace) in &mut self.paces {
            if pace.first.take().is_some() {
                let pause = if is_routine(*topic) { ROUTINE_PAUSE } else { URGENT_PAUSE };
                (pace.paused_until, pace.streak) =
                    (now + pause.delay(pace.streak), pace.streak.saturating_add(1));
            }
        }
        (std::mem::take(&mut self.groups), std::mem::take(&mut self.omitted))
    }
}

pub(super) fn is_routine(topic: Topic) -> bool {
    matches!(topic, Topic::Updated | Topic::Finished)
}

impl Group {
    /// The message of a failure names a pod, so it is the images that must be equal.
    fn has_room_for(&self, entry: &Entry) -> bool {
        let first = &*self.first;
        let is_told_by_its_images =
            !entry.images.is_empty() && self.topic != Topic::PullRequestOpened;
        (first.transition, &first.reason) == (entry.transition, &entry.reason)
            && first.images.iter().map(|own| &own.to).eq(entry.images.iter().map(|own| &own.to))
            && (is_told_by_its_images || first.message == entry.message)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use tagwire_core::object::{Kind, ObjectKey};

    use super::*;
    use crate::journal::ImageEntry;

    pub(in super::super) fn entry(topic: Topic, object: &str, image: &str) -> Arc<Entry> {
        let (namespace, name) = object.split_once('/').unwrap();
        let kind = Kind::new("apps/v1", "Deployment").unwrap();
        Arc::new(Entry {
            transition: if topic == Topic::Updated { "Updated" } else { "Other" },
            time: jiff::Timestamp::UNIX_EPOCH,
            object: Arc::new(ObjectKey { kind, namespace: namespace.into(), name: name.into() }),
            actor: "follow".into(),
            images: vec![ImageEntry { to: image.into(), ..ImageEntry::default() }],
            reason: String::new(),
            message: format!("about {name}"),
            remedy: None,
            topic: Some(topic),
            source: None,
        })
    }

    /// The seconds at which messages go out, and how many updates each tells of.
    fn messages(updates: u32, apart: Duration) -> Vec<(u64, usize)> {
        let (mut batch, start, mut sent) = (Batch::default(), Instant::now(), Vec::new());
        let mut send_until = |batch: &mut Batch, now| {
            if let Some(due) = batch.due().filter(|due| *due <= now) {
                sent.push(((due - start).as_secs(), batch.take(due).0[0].count));
            }
        };
        for number in 0..updates {
            send_until(&mut batch, start + apart * number);
            batch.add(
                &entry(Topic::Updated, &format!("shop/web-{number}"), "web:2"),
                start + apart * number,
            );
        }
        send_until(&mut batch, start + Duration::from_hours(9));
        sent
    }

    #[test]
    fn two_hundred_updates_are_a_few_messages_at_any_pace() {
        assert_eq!(messages(200, Duration::from_millis(5)), [(2, 200)]);
        for seconds in [1, 5] {
            let sent = messages(200, Duration::from_secs(seconds));
            assert!(sent.len() <= 10 && sent[0].0 <= 10, "{sent:?}");
            assert_eq!(sent.iter().map(|(_, count)| count).sum::<usize>(), 200);
        }
    }

    #[test]
    fn a_failure_waits_for_no_stream_of_updates_and_no_noisy_namespace() {
        let (mut batch, now) = (Batch::default(), Instant::now());
        for _ in 0..9 {
            batch.add(&entry(Topic::Updated, "shop/web", "web:2"), now);
            batch.take(now);
        }
        for number in 0..1000 {
            batch.add(&entry(Topic::Updated, "noisy/web", &format!("web:{number}")), now);
        }
        assert_eq!(batch.due(), Some(now + Duration::from_mins(5)));

        batch.add(&entry(Topic::Failed, "shop/web", "web:2"), now);
        assert_eq!(batch.due(), Some(now + QUIET_TIME));
        let (groups, omitted) = batch.take(now);
        assert_eq!((groups.len(), groups[20].topic, omitted), (21, Topic::Failed, 980));
    }
}
