//! One lane's requests, tickets and session, as a state machine with no I/O and no timers.
//!
//! Callers drive it through [`requests`], the store through [`tickets`] and [`session`], and
//! [`flight`] turns what has piled up into batches. Its invariants:
//!
//! - A request is `Held` only while its ticket is granted, it is that ticket's first turn, and the
//!   session's deadline has not passed. Every step is preceded by [`Ledger::advance`].
//! - A ticket's leave is queued only once no request is on it, so a guard reads as lost or released
//!   before anything is sent that could let another in.
//! - At most one batch is unanswered, and it is resent unchanged until it is answered.
//! - When a session ends, everything about its tickets is forgotten. Nothing is reclaimed.

mod crowds;
mod flight;
mod requests;
mod session;
#[cfg(test)]
mod tests;
mod tickets;

use std::collections::{BTreeSet, VecDeque};
use std::task::Waker;

use rustc_hash::FxHashMap;
use tokio::sync::watch;

use self::crowds::Crowds;
use self::flight::Flight;
pub(super) use self::flight::{Next, Pilot};
use self::requests::Seat;
pub(super) use self::requests::SeatId;
use self::session::Live;
pub(super) use self::session::{Call, Ending};
use self::tickets::Ticket;
use super::Moment;
use crate::store::{Layout, Serial};
use crate::{Error, FencingToken, Name};

pub(super) struct Ledger {
    layout: Layout,
    now: Moment,
    closed: bool,

    seats: FxHashMap<SeatId, Seat>,
    last_seat: u64,
    /// The sum of the seats' footprints.
    load: usize,
    /// Seats that need a ticket, oldest first.
    unsent: BTreeSet<SeatId>,
    crowds: Crowds,

    tickets: FxHashMap<Serial, Ticket>,
    last_serial: u64,
    /// Tickets whose leave has not been put in a batch yet.
    leaves: VecDeque<Serial>,

    session: Option<Live>,
    /// Why the last session ended, until the driver collects it.
    ending: Option<Ending>,
    flight: Option<Flight>,
    /// For each kind of [`Call`], its last failure, unless one has succeeded since.
    trouble: [Option<Error>; 2],

    /// What the lane must do once it has let go of the ledger.
    pub effects: Effects,
}

#[derive(Default)]
pub(super) struct Effects {
    pub woken: Vec<Waker>,
    /// To be dropped, which wakes those who wait for a hold to end.
    pub hung_up: Vec<watch::Sender<()>>,
    pub lost: Vec<(Name, FencingToken)>,
    /// The session has ended, or the ledger has closed.
    pub ended: bool,
}

impl Ledger {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            now: Moment::default(),
            closed: false,
            seats: FxHashMap::default(),
            last_seat: 0,
            load: 0,
            unsent: BTreeSet::new(),
            crowds: Crowds::default(),
            tickets: FxHashMap::default(),
            last_serial: 0,
            leaves: VecDeque::new(),
            session: None,
            ending: None,
            flight: None,
            trouble: [None, None],
            effects: Effects::default(),
        }
    }

    /// Gives back the memory of a burst that is over.
    pub fn shrink(&mut self) {
        const SPARE: usize = 1024;
        self.seats.shrink_to(self.seats.len() * 2 + SPARE);
        self.tickets.shrink_to(self.tickets.len() * 2 + SPARE);
        self.leaves.shrink_to(self.leaves.len() * 2 + SPARE);
        self.crowds.shrink();
    }
}
