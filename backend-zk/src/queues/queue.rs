//! One session's view of one queue: its own tickets, and whatever may still be ahead of them.
//!
//! Nodes only ever join at the back. So a listing that shows a ticket shows all that can ever be
//! ahead of it, and a view may keep a node that has gone, but never lacks one that is there. A
//! ticket that fits beside everything ahead of it in the view therefore holds the lock.

use std::collections::VecDeque;
use std::sync::Arc;

use polylock_api::Mode;
use polylock_api::store::{Holders, Serial};

use crate::layout::{self, Label, Sequence};

pub(super) struct Queue {
    /// In the order of the queue. The last is always one of the session's own.
    places: VecDeque<Place>,
    /// Up to here, the view lacks no node.
    known: Sequence,
    /// A node turned out to have gone unnoticed, so others probably have.
    pub stale: bool,
    /// A listing is on its way.
    pub listing: bool,
}

struct Place {
    sequence: Sequence,
    node: Arc<str>,
    mode: Mode,
    owner: Owner,
}

#[derive(Clone, Copy)]
enum Owner {
    Own(Ticket),
    Other(Watch),
}

/// One of the session's own tickets.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub serial: Serial,
    /// False for a try, which needs no watch.
    pub waits: bool,
    pub granted: bool,
    /// It had to wait, so those behind it may have a long view to be rid of.
    pub contended: bool,
    /// Its leave has been sent, so it is no surprise to find it gone.
    pub leaving: bool,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Watch {
    Unset,
    Set,
    /// Its data was written, which is how a ticket at the front announces that it is leaving.
    Passing,
}

/// What the first waiting ticket needs from the server.
pub(super) enum Need {
    Listing,
    Watches(Vec<Arc<str>>),
}

impl Place {
    fn new(node: Arc<str>, owner: Owner) -> Self {
        Self { sequence: Sequence::of(&node), mode: layout::mode(&node), node, owner }
    }

    fn key(&self) -> (Sequence, &str) {
        (self.sequence, &self.node)
    }

    fn ticket(&self) -> Option<Ticket> {
        if let Owner::Own(ticket) = self.owner { Some(ticket) } else { None }
    }
}

impl Queue {
    pub fn new() -> Self {
        let places = VecDeque::with_capacity(1);
        Self { places, known: Sequence::NONE, stale: false, listing: false }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether any own ticket is not granted.
    pub fn is_waiting(&self) -> bool {
        self.tickets().next_back().is_some_and(|(last, _)| !last.granted)
    }

    /// The session's own tickets with their nodes, in order.
    pub fn tickets(&self) -> impl DoubleEndedIterator<Item = (Ticket, &Arc<str>)> {
        self.places.iter().filter_map(|place| Some((place.ticket()?, &place.node)))
    }

    pub fn ticket(&mut self, node: &str) -> Option<&mut Ticket> {
        if let Owner::Own(ticket) = self.owner(node)? { Some(ticket) } else { None }
    }

    pub fn watch(&mut self, node: &str) -> Option<&mut Watch> {
        if let Owner::Other(watch) = self.owner(node)? { Some(watch) } else { None }
    }

    /// Adds a ticket that has just been created.
    pub fn push(&mut self, node: Arc<str>, ticket: Ticket) {
        let place = Place::new(node, Owner::Own(ticket));
        if place.sequence.follows(self.known) {
            self.known = place.sequence;
        }
        self.places.push_back(place);
    }

    pub fn remove(&mut self, node: &str) {
        self.find(node).and_then(|index| self.places.remove(index));
        while self.places.pop_back_if(|place| place.ticket().is_none()).is_some() {}
        self.known =
            self.places.back().map_or(Sequence::NONE, |last| self.known.min(last.sequence));
    }

    /// Takes in that another's node has gone. If it was passing, so has all that was ahead of it.
    pub fn vacate(&mut self, node: &str) {
        let Some(index) = self.find(node) else { return };
        match self.places[index].owner {
            Owner::Own(_) => {}
            Owner::Other(Watch::Passing) => {
                let own: Vec<_> =
                    self.places.drain(..=index).filter(|p| p.ticket().is_some()).collect();
                own.into_iter().rev().for_each(|place| self.places.push_front(place));
            }
            Owner::Other(_) => self.remove(node),
        }
    }

    /// Takes in a listing, which tells of the queue as far as the last own ticket that it shows.
    /// Returns the own tickets that it lacks.
    pub fn merge(&mut self, listing: Vec<String>) -> Vec<Ticket> {
        let (mut shown, mut fresh) = (vec![false; self.places.len()], Vec::new());
        for node in listing {
            match self.find(&node) {
                Some(index) => shown[index] = true,
                None => fresh.push(node),
            }
        }
        let own =
            self.places.iter().zip(&shown).filter_map(|(p, &shown)| Some((p, p.ticket()?, shown)));
        let lacked = own.clone().filter(|own| !own.2).map(|(_, own, _)| own).collect();
        if let Some((last, ..)) = own.rev().find(|own| own.2) {
            let (end, mut shown) = (last.sequence, shown.into_iter());
            self.places
                .retain(|p| shown.next() == Some(true) || p.ticket().is_some() || p.sequence > end);
            let ahead = fresh.into_iter().filter(|node| Sequence::of(node) < end);
            self.places
                .extend(ahead.map(|node| Place::new(node.into(), Owner::Other(Watch::Unset))));
            self.places.make_contiguous().sort_by(|a, b| a.key().cmp(&b.key()));
            (self.known, self.stale) = (self.known.max(end), false);
        }
        lacked
    }

    /// Grants the own tickets whose turn has come.
    pub fn grant(&mut self, mut granted: impl FnMut(Serial)) {
        if !self.is_waiting() {
            return;
        }
        let (known, mut holders) = (self.known, Holders::default());
        let front =
            self.places.iter_mut().take_while(|p| p.sequence <= known && holders.admit(p.mode));
        for place in front {
            if let Owner::Own(ticket @ Ticket { granted: false, .. }) = &mut place.owner {
                ticket.granted = true;
                granted(ticket.serial);
            }
        }
    }

    /// What to ask for, which is then taken to be on its way. Tickets are granted in order, so only
    /// the first that waits needs anything.
    pub fn need(&mut self) -> Option<Need> {
        if self.listing || !self.is_waiting() {
            return None;
        }
        let waits = |ticket: Ticket| ticket.waits && !ticket.granted;
        let index = self.places.iter().position(|place| place.ticket().is_some_and(waits))?;
        if self.stale || self.places[index].sequence > self.known {
            self.listing = true;
            return Some(Need::Listing);
        }
        let blockers = self.blockers(index)?;
        let unwatched = self.places.range_mut(blockers).filter_map(|place| {
            let Owner::Other(watch @ Watch::Unset) = &mut place.owner else { return None };
            *watch = Watch::Set;
            Some(place.node.clone())
        });
        Some(Need::Watches(unwatched.collect()))
    }

    /// The nearest places of which one must go before the one at `index` can be granted. That is a
    /// single one, except among a semaphore's permits.
    fn blockers(&self, index: usize) -> Option<std::ops::Range<usize>> {
        let mut alone = Holders::default();
        alone.admit(self.places[index].mode);
        let mut together = alone;
        let first = self.places.range(..index).rposition(|place| !together.admit(place.mode))?;
        Some(first..if alone.admit(self.places[first].mode) { index } else { first + 1 })
    }

    /// The own ticket directly ahead of this one, if nothing can come between them.
    pub fn ahead(&self, node: &str) -> Option<Serial> {
        let index = self.find(node)?;
        let (ahead, place) = (&self.places[index.checked_sub(1)?], &self.places[index]);
        let adjacent = place.sequence <= self.known || place.sequence.follows(ahead.sequence);
        ahead.ticket().filter(|_| adjacent).map(|ticket| ticket.serial)
    }

    /// The contended tickets that are leaving with everything ahead of them.
    pub fn passing(&self) -> impl Iterator<Item = Serial> {
        let known = self.places.iter().take_while(|place| place.sequence <= self.known);
        let front = known.map_while(|place| place.ticket().filter(|ticket| ticket.leaving));
        front.filter(|ticket| ticket.contended).map(|ticket| ticket.serial)
    }

    /// Takes in that another's node was written. Returns whether it is still of interest.
    pub fn written(&mut self, node: &str) -> bool {
        let announces = Label::parse(node).is_some();
        self.watch(node)
            .map(|watch| *watch = if announces { Watch::Passing } else { Watch::Set })
            .is_some()
    }

    /// Forgets what was asked of a connection that has ended.
    pub fn disconnect(&mut self) {
        self.listing = false;
        for place in &mut self.places {
            if let Owner::Other(watch) = &mut place.owner {
                *watch = Watch::Unset;
            }
        }
    }

    fn owner(&mut self, node: &str) -> Option<&mut Owner> {
        self.find(node).map(|index| &mut self.places[index].owner)
    }

    fn find(&self, node: &str) -> Option<usize> {
        let key = (Sequence::of(node), node);
        self.places.binary_search_by(|place| place.key().cmp(&key)).ok()
    }
}
