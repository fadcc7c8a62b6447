//! The room in the instance pool, and the idle instances that wait in it for another call.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep},
};

/// An instance that has been idle for this long is dropped, at most as long again later.
const IDLE_TIME: Duration = Duration::from_secs(1);

/// The only calls that an instance may serve: those of one plugin, for one namespace.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Owner {
    /// Unique to one version of a plugin under one set of settings.
    pub guest: u64,
    pub namespace: Box<str>,
}

/// Room for one instance.
pub(super) struct Slot<I> {
    /// It comes first, so that it has left the pool when the permit is returned.
    pub instance: Option<I>,
    _permit: Option<OwnedSemaphorePermit>,
}

/// Calls wait here, because instantiating in a full pool would fail.
pub(super) struct Slots<I> {
    permits: Arc<Semaphore>,
    idle: Arc<Mutex<IdleSlots<I>>>,
}

struct IdleSlots<I> {
    /// The oldest comes first.
    slots: Vec<(Owner, Instant, Slot<I>)>,
    is_expiring: bool,
}

impl<I: Send + 'static> Slots<I> {
    pub(super) fn new(count: usize) -> Self {
        let idle = IdleSlots { slots: Vec::new(), is_expiring: false };
        Self { permits: Arc::new(Semaphore::new(count)), idle: Arc::new(Mutex::new(idle)) }
    }

    /// A slot with an idle instance of `owner`, or else an empty one. In a full pool, the oldest idle
    /// instance makes room.
    pub(super) async fn take(&self, owner: Option<&Owner>) -> Slot<I> {
        {
            let idle = &mut self.idle.lock().slots;
            if let Some(index) = idle.iter().rposition(|(own, ..)| Some(own) == owner) {
                return idle.remove(index).2;
            }
            if self.permits.available_permits() == 0 && !idle.is_empty() {
                idle.remove(0);
            }
        }
        Slot { instance: None, _permit: Arc::clone(&self.permits).acquire_owned().await.ok() }
    }

    /// Keeps the instance in `slot` for the next call of `owner`, unless the pool is full.
    pub(super) fn keep(&self, owner: Owner, slot: Slot<I>) {
        if slot.instance.is_none() || self.permits.available_permits() == 0 {
            return;
        }
        let mut idle = self.idle.lock();
        idle.slots.push((owner, Instant::now(), slot));
        if !std::mem::replace(&mut idle.is_expiring, true) {
            tokio::spawn(expire(Arc::downgrade(&self.idle)));
        }
    }

    pub(super) fn drop_instances_of(&self, guest: u64) {
        self.idle.lock().slots.retain(|(owner, ..)| owner.guest != guest);
    }
}

/// It ends with the last idle instance, so that nothing wakes a controller at rest.
async fn expire<I>(idle: Weak<Mutex<IdleSlots<I>>>) {
    loop {
        sleep(IDLE_TIME).await;
        let Some(idle) = idle.upgrade() else { return };
        let mut idle = idle.lock();
        idle.slots.retain(|(_, since, _)| since.elapsed() < IDLE_TIME);
        idle.is_expiring = !idle.slots.is_empty();
        if !idle.is_expiring {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn owner(guest: u64, namespace: &str) -> Owner {
        Owner { guest, namespace: namespace.into() }
    }

    /// Makes a call that must not wait. Returns the instance that it has found.
    fn call(slots: &Slots<u8>, owner: Owner, leaves: u8) -> Option<u8> {
        let mut slot = slots.take(Some(&owner)).now_or_never().unwrap();
        let found = slot.instance.replace(leaves);
        slots.keep(owner, slot);
        found
    }

    #[tokio::test]
    async fn an_instance_serves_only_its_plugin_in_its_namespace() {
        let slots = Slots::new(8);
        assert_eq!(call(&slots, owner(1, "shop"), 1), None);
        assert_eq!(call(&slots, owner(1, "bank"), 2), None);
        assert_eq!(call(&slots, owner(2, "shop"), 3), None);
        assert_eq!(slots.take(None).await.instance, None);
        assert_eq!(call(&slots, owner(1, "shop"), 4), Some(1));
    }

    #[tokio::test]
    async fn the_instances_of_one_plugin_can_be_dropped() {
        let slots = Slots::new(8);
        call(&slots, owner(1, "shop"), 1);
        call(&slots, owner(2, "shop"), 2);
        slots.drop_instances_of(1);
        assert_eq!(call(&slots, owner(1, "shop"), 3), None);
        assert_eq!(call(&slots, owner(2, "shop"), 4), Some(2));
    }

    #[tokio::test]
    async fn idle_instances_never_make_a_call_wait() {
        let slots = Slots::new(4);
        for number in 0..10 {
            call(&slots, owner(1, &number.to_string()), number);
        }
        let mut busy: Vec<_> = (0..4).map(|_| slots.take(None).now_or_never().unwrap()).collect();

        let mut waiting = Box::pin(slots.take(None));
        assert!((&mut waiting).now_or_never().is_none());
        busy[0].instance = Some(0);
        slots.keep(owner(1, "shop"), busy.remove(0));
        assert!(waiting.now_or_never().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_instance_is_dropped_soon() {
        let slots = Slots::new(4);
        for _ in 0..2 {
            assert_eq!(call(&slots, owner(1, "shop"), 1), None);
            sleep(IDLE_TIME / 2).await;
            assert_eq!(call(&slots, owner(1, "shop"), 2), Some(1));
            sleep(2 * IDLE_TIME).await;
            assert!(!slots.idle.lock().is_expiring);
        }
    }
}
