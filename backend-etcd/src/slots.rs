//! Which key each of a session's tickets has.
//!
//! etcd indexes a deleted key until it is compacted, and a range visits every indexed key. With a
//! new key for each ticket, a lock would get slower each time that it was taken. So a session uses
//! the same few keys of a name again and again, and its sequence number keeps a late request away
//! from a key's next ticket.

use std::collections::{BTreeSet, HashMap};

use polylock_api::Name;
use polylock_api::store::Serial;

/// How many entries a session's tables keep room for when they are idle.
pub(crate) const SPARE: usize = 1024;

/// Tells apart the keys that one session has in one queue.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Slot(pub u32);

#[derive(Default)]
pub(crate) struct Slots {
    tickets: HashMap<Serial, (Name, Slot)>,
    pools: HashMap<Name, Pool>,
    spoilt: BTreeSet<Serial>,
}

#[derive(Default)]
struct Pool {
    size: u32,
    free: BTreeSet<Slot>,
}

impl Slots {
    /// The ticket's slot. A new ticket gets the lowest that is free, so the keys of one batch,
    /// which share a revision, sort in the order of their joins.
    pub fn take(&mut self, name: &Name, serial: Serial) -> Slot {
        let (_, slot) = self.tickets.entry(serial).or_insert_with(|| {
            let pool = self.pools.entry(name.clone()).or_default();
            let slot = pool.free.pop_first().unwrap_or(Slot(pool.size));
            pool.size = pool.size.max(slot.0 + 1);
            (name.clone(), slot)
        });
        *slot
    }

    pub fn get(&self, serial: Serial) -> Option<Slot> {
        self.tickets.get(&serial).map(|&(_, slot)| slot)
    }

    /// The slot of every ticket that may be in a queue.
    pub fn taken(&self) -> impl Iterator<Item = (&Name, Slot)> {
        self.tickets.values().map(|(name, slot)| (name, *slot))
    }

    /// Frees the slot of a ticket that is known to be gone.
    pub fn free(&mut self, serial: Serial) {
        let Some((name, slot)) = self.tickets.remove(&serial) else { return };
        let Some(pool) = self.pools.get_mut(&name) else { return };
        if !self.spoilt.remove(&serial) {
            pool.free.insert(slot);
        }
        if pool.free.len() == pool.size as usize {
            self.pools.remove(&name);
        }
    }

    /// Keeps a ticket's slot from being used again, since a late request may still delete its key.
    pub fn spoil(&mut self, serial: Serial) {
        self.spoilt.insert(serial);
    }

    /// Gives back the memory of a burst that is over.
    pub fn shrink(&mut self) {
        self.tickets.shrink_to(self.tickets.len() * 2 + SPARE);
        self.pools.shrink_to(self.pools.len() * 2 + SPARE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_free_slot_is_used_again_unless_it_is_spoilt() {
        let (mut slots, name) = (Slots::default(), Name::new("a").unwrap());
        assert_eq!([1, 2, 3, 1].map(|n| slots.take(&name, Serial(n)).0), [0, 1, 2, 0]);
        slots.spoil(Serial(2));
        [3, 2, 1].into_iter().for_each(|n| slots.free(Serial(n)));
        assert_eq!([4, 5, 6].map(|n| slots.take(&name, Serial(n)).0), [0, 2, 3]);
    }

    #[test]
    fn an_idle_name_is_forgotten() {
        let mut slots = Slots::default();
        slots.take(&Name::new("a").unwrap(), Serial(1));
        slots.free(Serial(1));
        assert!(slots.tickets.is_empty() && slots.pools.is_empty());
    }
}
