//! What a session knows of a queue that it waits in. There is no I/O here.
//!
//! A view is a linearizable snapshot, less the tickets that a watch has seen deleted since. No
//! ticket can get ahead of one in the snapshot, and a delete is a fact. So a grant needs no round
//! trip, and a watch that is late or loses an event can delay one but never make a wrong one.
//!
//! A ticket that is newer than the snapshot is behind all of it. The queue is read again only when
//! nothing in the view is in that ticket's way: once in n hand-offs, for a queue of n.

use std::collections::{BTreeMap, HashMap, VecDeque};

use polylock_api::Mode;
use polylock_api::store::{Serial, SessionId, granted};

use crate::layout::Revision;
use crate::read::Snapshot;

/// How many deletes are kept for a snapshot that they may have overtaken.
const RECENT: usize = 1024;

/// What has become of a waiting ticket.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum News {
    Granted(Serial),
    Removed(Serial),
}

/// A ticket's index in the snapshot.
type Place = usize;

#[derive(Default)]
pub(crate) struct View {
    /// That of the snapshot.
    revision: Revision,
    /// Each ticket's mode, and its serial if it is the session's own.
    queue: BTreeMap<Place, (Mode, Option<Serial>)>,
    places: HashMap<Vec<u8>, Place>,
    /// The session's tickets that are not granted yet, with their positions.
    waiting: BTreeMap<Serial, Revision>,
    /// The watch reports every delete after this revision. `None` without a watch.
    watched_from: Option<Revision>,
    recent: VecDeque<(Revision, Vec<u8>)>,
    /// The last delete that `recent` had no room for.
    forgotten: Revision,
    /// Whether such a delete overtook the snapshot.
    has_gap: bool,
    news: Vec<News>,
}

impl View {
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Starts to wait for a ticket's turn.
    pub fn wait(&mut self, serial: Serial, position: Revision) {
        // A read can overtake the answer to the join, and so can the ticket's removal.
        if position <= self.revision && !self.queue.values().any(|&(_, own)| own == Some(serial)) {
            self.news.push(News::Removed(serial));
        } else {
            self.waiting.insert(serial, position);
        }
    }

    pub fn leave(&mut self, serial: Serial) {
        self.waiting.remove(&serial);
    }

    /// Notes the revision after which a new watch reports deletes, or that the watch has broken.
    pub fn watched(&mut self, from: Option<Revision>) {
        self.watched_from = from;
    }

    pub fn deleted(&mut self, revision: Revision, key: &[u8]) {
        if revision <= self.revision {
            return;
        }
        self.remove(key);
        self.recent.push_back((revision, key.to_vec()));
        if self.recent.len() > RECENT
            && let Some((dropped, _)) = self.recent.pop_front()
        {
            self.forgotten = dropped;
        }
    }

    /// Starts over from a snapshot, unless a later one has overtaken it.
    pub fn load(&mut self, Snapshot { revision, tickets }: Snapshot, session: SessionId) {
        if revision < self.revision {
            return;
        }
        let mut missing = self.waiting.clone();
        missing.retain(|_, position| *position <= revision);
        (self.revision, self.queue, self.places) = (revision, BTreeMap::new(), HashMap::new());
        for (place, ticket) in tickets.into_iter().enumerate() {
            let own = ticket.serial_in(session);
            own.map(|serial| missing.remove(&serial));
            self.queue.insert(place, (ticket.mode, own));
            self.places.insert(ticket.key, place);
        }
        missing.into_keys().for_each(|serial| self.lose(serial));
        let mut recent = std::mem::take(&mut self.recent);
        recent.retain(|&(deleted, _)| deleted > revision);
        recent.iter().for_each(|(_, key)| self.remove(key));
        self.recent = recent;
        self.has_gap = self.forgotten > revision;
    }

    /// Grants the waiting tickets that fit, and returns all that has happened since the last call.
    pub fn settle(&mut self) -> Vec<News> {
        for serial in self.queue.values().take(self.holders()).filter_map(|&(_, own)| own) {
            self.news.extend(self.waiting.remove(&serial).map(|_| News::Granted(serial)));
        }
        std::mem::take(&mut self.news)
    }

    /// Whether a waiting ticket may get its turn without the watch showing it.
    pub fn needs_read(&self) -> bool {
        let Some(from) = self.watched_from else { return false };
        self.is_waiting() && (from > self.revision || self.has_gap || self.holders() == self.len())
    }

    fn holders(&self) -> usize {
        granted(self.queue.values().map(|&(mode, _)| mode))
    }

    fn remove(&mut self, key: &[u8]) {
        let place = self.places.remove(key);
        if let Some((_, Some(own))) = place.and_then(|place| self.queue.remove(&place)) {
            self.lose(own);
        }
    }

    fn lose(&mut self, serial: Serial) {
        self.news.extend(self.waiting.remove(&serial).map(|_| News::Removed(serial)));
    }
}

#[cfg(test)]
mod tests;
