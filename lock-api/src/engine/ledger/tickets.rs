//! The store's side: the tickets of the current session, and what the store says about them.

use std::collections::VecDeque;

use super::requests::Phase;
use super::{Ledger, SeatId};
use crate::store::{Join, Outcome, Serial, SessionId};
use crate::{Error, ErrorKind, FencingToken, Mode, Name, Result};

/// A place in a name's queue, from its join until its leave is confirmed.
pub(super) struct Ticket {
    pub name: Name,
    mode: Mode,
    /// The seats that will hold it one after another, each with its rank.
    pub turns: VecDeque<(SeatId, u16)>,
    /// Unknown until the join is answered, which a notice of the grant can overtake.
    position: Option<u64>,
    granted: bool,
    /// Whether its turns are counted among the [crowds](super::crowds).
    crowded: bool,
    /// This session's own exclusive ticket directly behind this exclusive one.
    successor: Option<Serial>,
    /// The last seat to step off, which may want to know when the leave is confirmed.
    last: Option<SeatId>,
}

impl Ticket {
    pub fn new(join: &Join) -> Self {
        let (name, mode, turns) = (join.name.clone(), join.mode, VecDeque::with_capacity(1));
        Self {
            name,
            mode,
            turns,
            position: None,
            granted: false,
            crowded: false,
            successor: None,
            last: None,
        }
    }

    pub fn is_placed(&self) -> bool {
        self.position.is_some()
    }

    /// The seat's token, if its turn has come.
    pub fn token_for(&self, id: SeatId) -> Option<Result<FencingToken>> {
        let &(first, rank) = self.turns.front()?;
        let position = self.position?;
        (self.granted && first == id).then(|| FencingToken::at(position, rank))
    }
}

impl Ledger {
    pub fn granted(&mut self, session: SessionId, serial: Serial) {
        if self.is_current(session) {
            self.grant(serial);
        }
    }

    pub fn removed(&mut self, session: SessionId, serial: Serial) {
        if self.is_current(session) {
            self.discard(serial);
        }
    }

    /// Takes in the store's answer to one join.
    pub(super) fn joined(&mut self, join: &Join, outcome: Outcome) {
        let Some(ticket) = self.tickets.get_mut(&join.serial) else { return };
        let contended = match outcome {
            Outcome::Granted { .. } => ticket.turns.len() > 1,
            Outcome::Queued { .. } => !ticket.turns.is_empty(),
            _ => false,
        };
        if contended && join.mode == Mode::Exclusive {
            ticket.crowded = true;
            self.crowds.enter(&join.name, ticket.turns.len());
        }
        match outcome {
            Outcome::Granted { position } => {
                ticket.position = Some(position);
                self.grant(join.serial);
            }
            Outcome::Queued { position, behind } => {
                ticket.position = Some(position);
                if ticket.granted || behind.is_some_and(|ahead| self.follow(ahead, join)) {
                    self.grant(join.serial);
                } else if !join.waits {
                    self.decline(join.serial);
                }
            }
            Outcome::Busy => self.conclude(join.serial, &Ok(())),
            Outcome::Refused(error) => self.conclude(join.serial, &Err(error)),
            Outcome::Removed => self.discard(join.serial),
        }
    }

    /// Takes in the store's confirmation of one leave.
    pub(super) fn left(&mut self, serial: Serial) {
        if let Some(last) = self.tickets.remove(&serial).and_then(|ticket| ticket.last) {
            self.settle(last);
        }
    }

    /// Takes a seat off its ticket. If it was the last, queues the ticket's leave and returns true.
    pub(super) fn step_off(&mut self, serial: Serial, id: SeatId) -> bool {
        let Some(ticket) = self.tickets.get_mut(&serial) else { return false };
        let Ok(turn) = ticket.turns.binary_search_by_key(&id, |&(id, _)| id) else { return false };
        ticket.turns.remove(turn);
        let leaves = ticket.turns.is_empty();
        if leaves {
            ticket.last = Some(id);
            self.leaves.push_back(serial);
        }
        let was_served = ticket.granted && turn == 0;
        if ticket.crowded {
            if was_served {
                self.crowds.served(self.now);
            }
            let lingering = self.crowds.leave(&ticket.name, 1);
            self.send_on(lingering);
        }
        if was_served {
            self.grant(serial);
        }
        leaves
    }

    /// Wakes the seat whose turn it is on a granted ticket. If the ticket has no turns left, that
    /// is a seat of its successor: everyone else is behind both, so the store need not know first.
    fn grant(&mut self, mut serial: Serial) {
        while let Some(ticket) = self.tickets.get_mut(&serial) {
            ticket.granted = true;
            match (ticket.turns.front(), ticket.successor) {
                (Some(&(id, _)), _) => return self.wake(id),
                (None, Some(successor)) => serial = successor,
                (None, None) => return,
            }
        }
    }

    /// Notes that `join` is directly behind `ahead`, and says whether that has finished already.
    fn follow(&mut self, ahead: Serial, join: &Join) -> bool {
        match self.tickets.get_mut(&ahead) {
            Some(ahead) if (ahead.mode, join.mode) == (Mode::Exclusive, Mode::Exclusive) => {
                ahead.successor = Some(join.serial);
                ahead.granted && ahead.turns.is_empty()
            }
            _ => false,
        }
    }

    /// Takes a try out of the queue again. Its caller hears of it only when the ticket has left,
    /// so that it cannot make that caller's next try, from any client, look contended.
    fn decline(&mut self, serial: Serial) {
        if let Some(&(id, _)) = self.tickets.get(&serial).and_then(|ticket| ticket.turns.front()) {
            self.step_off(serial, id);
            self.set_phase(id, Phase::Declined);
        }
    }

    /// Ends the seats of a ticket that never entered the queue.
    fn conclude(&mut self, serial: Serial, result: &Result<()>) {
        for (id, _) in self.tickets.remove(&serial).into_iter().flat_map(|ticket| ticket.turns) {
            self.set_phase(id, Phase::Over(result.clone()));
        }
    }

    /// Forgets a ticket that somebody else took out of the queue.
    fn discard(&mut self, serial: Serial) {
        let Some(ticket) = self.tickets.remove(&serial) else { return };
        if ticket.crowded && !ticket.turns.is_empty() {
            let lingering = self.crowds.leave(&ticket.name, ticket.turns.len());
            self.send_on(lingering);
        }
        let cause = Error::new(ErrorKind::Lost, "its ticket was removed by force");
        for id in ticket.turns.into_iter().map(|(id, _)| id).chain(ticket.last) {
            self.evict(id, &cause);
        }
    }

    fn settle(&mut self, id: SeatId) {
        if let Some(Phase::Declined | Phase::Releasing) = self.seats.get(&id).map(|s| &s.phase) {
            self.set_phase(id, Phase::Over(Ok(())));
        }
    }
}
