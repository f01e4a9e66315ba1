//! The folders that this session has left, and will delete unless it comes back soon.

use std::collections::HashSet;

use polylock_api::Name;

/// Two generations, so that a name stays for at least one whole period and needs no timestamp.
#[derive(Default)]
pub(crate) struct Idle {
    young: HashSet<Name>,
    old: HashSet<Name>,
}

impl Idle {
    pub fn insert(&mut self, name: Name) {
        self.old.remove(&name);
        self.young.insert(name);
    }

    pub fn remove(&mut self, name: &Name) {
        self.old.remove(name);
        self.young.remove(name);
    }

    pub fn contains(&self, name: &Name) -> bool {
        self.young.contains(name) || self.old.contains(name)
    }

    /// Ends a period, and returns the names that were idle all through it.
    pub fn age(&mut self) -> Vec<Name> {
        std::mem::replace(&mut self.old, std::mem::take(&mut self.young)).into_iter().collect()
    }
}
