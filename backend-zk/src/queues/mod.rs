//! All the queues that one session stands in, as a state machine with no I/O.
//!
//! The session tells it what the server has said, and carries out its [`Effect`]s and [`Ask`]s.

mod idle;
mod queue;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use polylock_api::Name;
use polylock_api::store::{Join, Leave, Outcome, Serial};

use self::idle::Idle;
use self::queue::{Need, Queue, Ticket, Watch};

/// In a queue this long, a join does not read the queue until its turn is near.
const LONG: usize = 64;

#[derive(Default)]
pub(crate) struct Queues {
    queues: HashMap<Name, Queue>,
    nodes: HashMap<Serial, Arc<str>>,
    /// The greatest serial that has been placed.
    newest: u64,
    /// The queues that may need something from the server.
    unsettled: HashSet<Name>,
    pub idle: Idle,
    pub effects: Vec<Effect>,
}

/// What the engine must be told.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Effect {
    Granted(Serial),
    Removed(Serial),
}

/// What to ask the server.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Ask {
    List(Name),
    Watch(Name, Arc<str>),
}

/// Marks the moment of a read: it must show every ticket that had been placed by then.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Horizon(u64);

impl Queues {
    pub fn horizon(&self) -> Horizon {
        Horizon(self.newest)
    }

    pub fn node(&self, serial: Serial) -> Option<&Arc<str>> {
        self.nodes.get(&serial)
    }

    /// The last own ticket in a queue that is not leaving. While it exists, the queue's folder has
    /// not been made anew, and sequences can be compared with those in the view.
    pub fn anchor(&self, name: &Name) -> Option<(Serial, &Arc<str>)> {
        let (ticket, node) = self.queues.get(name)?.tickets().rfind(|(own, _)| !own.leaving)?;
        Some((ticket.serial, node))
    }

    /// Whether the queue's folder probably exists.
    pub fn knows(&self, name: &Name) -> bool {
        self.queues.contains_key(name) || self.idle.contains(name)
    }

    pub fn is_long(&self, name: &Name) -> bool {
        self.queues.get(name).is_some_and(|queue| queue.len() >= LONG)
    }

    /// Notes that these leaves are being sent. Returns the tickets that may announce that nothing
    /// is ahead of them.
    pub fn depart(&mut self, leaves: &[Leave]) -> HashSet<Serial> {
        let mut contended = HashSet::new();
        for Leave { name, serial } in leaves {
            if let Some(ticket) = self.ticket(name, *serial) {
                ticket.leaving = true;
                contended.extend(ticket.contended.then_some(name));
            }
        }
        contended
            .into_iter()
            .filter_map(|name| self.queues.get(name))
            .flat_map(Queue::passing)
            .collect()
    }

    /// Takes in that own tickets have left.
    pub fn left<'a>(&mut self, leaves: impl IntoIterator<Item = &'a Leave>) {
        let mut names = HashSet::new();
        for Leave { name, serial } in leaves {
            self.forget(name, *serial);
            names.extend(self.queues.contains_key(name).then_some(name));
        }
        names.into_iter().for_each(|name| self.advance(name));
    }

    /// Takes in that somebody else has deleted an own ticket.
    pub fn removed(&mut self, name: &Name, serial: Serial) {
        if self.forget(name, serial) {
            self.effects.push(Effect::Removed(serial));
            self.advance(name);
        }
    }

    /// Takes in that a ticket has been created. Its queue is then to be [`advance`](Self::advance)d.
    pub fn place(&mut self, join: &Join, node: Arc<str>) {
        let (serial, waits) = (join.serial, join.waits);
        let ticket = Ticket { serial, waits, granted: false, contended: false, leaving: false };
        self.idle.remove(&join.name);
        self.queues.entry(join.name.clone()).or_insert_with(Queue::new).push(node.clone(), ticket);
        self.nodes.insert(serial, node);
        self.newest = serial.0;
    }

    /// Where a ticket that has been placed stands.
    pub fn outcome(&mut self, join: &Join, position: u64) -> Outcome {
        match self.ticket(&join.name, join.serial) {
            None => Outcome::Removed,
            Some(Ticket { granted: true, .. }) => Outcome::Granted { position },
            Some(ticket) => {
                ticket.contended = true;
                let queue = self.queues.get(&join.name).zip(self.nodes.get(&join.serial));
                Outcome::Queued {
                    position,
                    behind: queue.and_then(|(queue, node)| queue.ahead(node)),
                }
            }
        }
    }

    /// Takes in a queue's nodes as they were read at `horizon`.
    pub fn listed(&mut self, name: &Name, nodes: Vec<String>, horizon: Horizon) {
        let Some(queue) = self.queues.get_mut(name) else { return };
        queue.listing = false;
        let lacked = queue.merge(nodes).into_iter().map(|ticket| (name.clone(), ticket));
        self.remove_all(lacked.collect(), horizon);
        self.advance(name);
    }

    /// Takes in all of the session's nodes as they were read at `horizon`.
    pub fn audited(&mut self, present: &HashSet<Serial>, horizon: Horizon) {
        let all = self
            .queues
            .iter()
            .flat_map(|(name, queue)| queue.tickets().map(move |(own, _)| (name, own)));
        let lacked = all.filter(|(_, ticket)| !present.contains(&ticket.serial));
        self.remove_all(lacked.map(|(name, ticket)| (name.clone(), ticket)).collect(), horizon);
    }

    /// Takes in that a watched node was written. Returns whether to watch it again.
    pub fn written(&mut self, name: &Name, node: &str) -> bool {
        self.queues.get_mut(name).is_some_and(|queue| queue.written(node))
    }

    /// Takes in that a watch has been set, so any write before it announced nothing.
    pub fn watching(&mut self, name: &Name, node: &str) {
        if let Some(watch) = self.queues.get_mut(name).and_then(|queue| queue.watch(node)) {
            *watch = Watch::Set;
        }
    }

    /// Takes in that a node had gone before it could be watched.
    pub fn missed(&mut self, name: &Name, node: &str) {
        if let Some(queue) = self.queues.get_mut(name) {
            queue.stale |= queue.watch(node).is_some_and(|watch| *watch != Watch::Passing);
        }
        self.deleted(name, node);
    }

    /// Takes in that a watched node has gone.
    pub fn deleted(&mut self, name: &Name, node: &str) {
        if let Some(queue) = self.queues.get_mut(name) {
            queue.vacate(node);
            self.advance(name);
        }
    }

    /// Forgets the watches and listings of a connection that has ended.
    pub fn disconnect(&mut self) {
        self.queues.values_mut().for_each(Queue::disconnect);
        self.unsettled.extend(self.queues.keys().cloned());
    }

    /// Has a queue read anew, since a watch or a listing was denied.
    pub fn look_again(&mut self, name: &Name) {
        if let Some(queue) = self.queues.get_mut(name) {
            queue.disconnect();
            queue.stale = true;
            self.advance(name);
        }
    }

    /// Grants what can be granted in a queue.
    pub fn advance(&mut self, name: &Name) {
        let Some(queue) = self.queues.get_mut(name) else { return };
        queue.grant(|serial| self.effects.push(Effect::Granted(serial)));
        if queue.is_waiting() {
            self.unsettled.insert(name.clone());
        }
    }

    pub fn is_settled(&self) -> bool {
        self.unsettled.is_empty()
    }

    /// What the waiting tickets need and have not asked for yet.
    pub fn asks(&mut self) -> Vec<Ask> {
        let mut asks = Vec::new();
        for name in std::mem::take(&mut self.unsettled) {
            match self.queues.get_mut(&name).and_then(Queue::need) {
                Some(Need::Listing) => asks.push(Ask::List(name)),
                Some(Need::Watches(nodes)) => {
                    asks.extend(nodes.into_iter().map(|node| Ask::Watch(name.clone(), node)));
                }
                None => {}
            }
        }
        asks
    }

    /// Gives back the memory of a burst that is over.
    pub fn shrink(&mut self) {
        self.queues.shrink_to(self.queues.len() * 2);
        self.nodes.shrink_to(self.nodes.len() * 2);
    }

    fn ticket(&mut self, name: &Name, serial: Serial) -> Option<&mut Ticket> {
        self.queues.get_mut(name)?.ticket(self.nodes.get(&serial)?)
    }

    /// All are forgotten before any queue advances, so that none of them is granted on its way out.
    fn remove_all(&mut self, mut lacked: Vec<(Name, Ticket)>, Horizon(newest): Horizon) {
        lacked.retain(|(_, ticket)| !ticket.leaving && ticket.serial.0 <= newest);
        for (name, ticket) in &lacked {
            self.forget(name, ticket.serial);
            self.effects.push(Effect::Removed(ticket.serial));
        }
        lacked.iter().for_each(|(name, _)| self.advance(name));
    }

    fn forget(&mut self, name: &Name, serial: Serial) -> bool {
        let Some((node, queue)) = self.nodes.remove(&serial).zip(self.queues.get_mut(name)) else {
            return false;
        };
        queue.remove(&node);
        if queue.len() == 0 {
            self.queues.remove(name);
            self.idle.insert(name.clone());
        }
        true
    }
}
