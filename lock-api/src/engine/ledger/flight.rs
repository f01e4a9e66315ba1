//! Group commit: whatever is asked for while one batch is in flight travels in the next.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::requests::Phase;
use super::tickets::Ticket;
use super::{Call, Ledger};
use crate::engine::Moment;
use crate::store::{Batch, Join, Leave, Outcome, Serial, SessionId};
use crate::{Error, ErrorKind, FencingToken, Name, Request, Result};

/// Keeps a batch well below the 1 MiB that servers take in one request.
const BATCH_BYTES: usize = 512 * 1024;

/// How long the driver leaves a batch to the caller who is sending it. That caller's task may not
/// be polled again for a long time, and others are waiting behind it.
const TAKEOVER: Duration = Duration::from_millis(50);

/// The batch that has been sent and not answered.
pub(super) struct Flight {
    batch: Arc<Batch>,
    /// Who is sending it now. Nobody is after an attempt has failed or been dropped.
    pilot: Option<Pilot>,
    pub since: Moment,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(in crate::engine) enum Pilot {
    Driver,
    Caller,
}

/// What the driver is to do.
#[derive(Debug)]
pub(in crate::engine) enum Next {
    Send {
        batch: Arc<Batch>,
        resent: bool,
    },
    /// Ask again by then: a caller is sending a batch, and more waits behind it.
    Watch(Moment),
    /// Rest, but no longer than until then: some requests [linger](super::crowds).
    Linger(Moment),
    Rest,
}

/// The requests for one name in the batch that is being made.
struct Run {
    /// The last join, if more exclusive requests can share its ticket.
    open: Option<usize>,
    ranks: u16,
}

impl Ledger {
    pub fn has_lingerers(&self) -> bool {
        self.crowds.due().is_some()
    }

    /// Whether the driver has something to send, now or once a caller's batch is answered.
    pub fn needs_driver(&self) -> bool {
        let waiting = !(self.unsent.is_empty() && self.leaves.is_empty());
        self.session.is_some()
            && (waiting || self.flight.as_ref().is_some_and(|f| f.pilot.is_none()))
    }

    pub fn next(&mut self) -> Next {
        let (behind, rest) =
            (self.needs_driver(), self.crowds.due().map_or(Next::Rest, Next::Linger));
        let Some(flight) = &mut self.flight else {
            let batch = self.take_off(Pilot::Driver);
            return batch.map_or(rest, |batch| Next::Send { batch, resent: false });
        };
        let takeover = flight.since + TAKEOVER;
        if flight.pilot == Some(Pilot::Caller) && self.now < takeover {
            return if behind { Next::Watch(takeover) } else { rest };
        }
        flight.pilot = Some(Pilot::Driver);
        Next::Send { batch: flight.batch.clone(), resent: true }
    }

    /// Makes the next batch, if there is anything to send and none is in flight.
    pub fn take_off(&mut self, pilot: Pilot) -> Option<Arc<Batch>> {
        if self.flight.is_some() || self.session.is_none() {
            return None;
        }
        let mut room = Room { items: self.layout.batch, bytes: BATCH_BYTES };
        let leaves = self.board_leaves(&mut room);
        // No join overtakes a leave, so a caller never finds its own released ticket in the way.
        let joins = if self.leaves.is_empty() { self.board_joins(&mut room) } else { Vec::new() };
        if leaves.is_empty() && joins.is_empty() {
            return None;
        }
        let sequence = self.session.as_mut()?.next_sequence();
        let batch = Arc::new(Batch { sequence, time: SystemTime::now(), leaves, joins });
        self.flight = Some(Flight { batch: batch.clone(), pilot: Some(pilot), since: self.now });
        Some(batch)
    }

    /// Takes in the result of one attempt to send `batch`. `None` if the attempt was dropped.
    pub fn land(
        &mut self,
        session: SessionId,
        batch: &Batch,
        pilot: Pilot,
        result: Option<Result<Vec<Outcome>>>,
    ) {
        let current = self.is_current(session);
        let Some(flight) = &mut self.flight else { return };
        if !current || flight.batch.sequence != batch.sequence {
            return;
        }
        if flight.pilot == Some(pilot) {
            flight.pilot = None;
        }
        match result {
            None => {}
            Some(Ok(outcomes)) if outcomes.len() == batch.joins.len() => {
                self.flight = None;
                self.succeeded(Call::Batch);
                batch.leaves.iter().for_each(|leave| self.left(leave.serial));
                batch.joins.iter().zip(outcomes).for_each(|(join, to)| self.joined(join, to));
            }
            Some(Ok(_)) => {
                let error = Error::new(ErrorKind::Backend, "the store did not answer every join");
                self.failed(Call::Batch, error);
            }
            Some(Err(error)) => self.failed(Call::Batch, error),
        }
    }

    /// Fails every request that has no place in a queue yet.
    pub(super) fn refuse_unplaced(&mut self, error: &Error) {
        let mut refused = std::mem::take(&mut self.unsent);
        let batch = self.flight.as_ref().map(|flight| flight.batch.clone());
        for join in batch.iter().flat_map(|batch| &batch.joins) {
            while let Some(&(id, _)) = self.tickets.get(&join.serial).and_then(|t| t.turns.back()) {
                self.step_off(join.serial, id);
                refused.insert(id);
            }
        }
        refused.into_iter().for_each(|id| self.set_phase(id, Phase::Over(Err(error.clone()))));
    }

    fn board_leaves(&mut self, room: &mut Room) -> Vec<Leave> {
        let mut leaves = Vec::with_capacity(self.leaves.len().min(room.items));
        while let Some(&serial) = self.leaves.front() {
            if let Some(Ticket { name, .. }) = self.tickets.get(&serial) {
                if !room.take(name, 0) {
                    break;
                }
                leaves.push(Leave { name: name.clone(), serial });
            }
            self.leaves.pop_front();
        }
        leaves
    }

    fn board_joins(&mut self, room: &mut Room) -> Vec<Join> {
        let mut joins: Vec<Join> = Vec::with_capacity(self.unsent.len().min(room.items));
        let mut runs = HashMap::with_capacity(joins.capacity());
        while let Some(&id) = self.unsent.first()
            && let Some(seat) = self.seats.get_mut(&id)
        {
            let request = &seat.request;
            let run = match runs.entry(request.name().clone()) {
                Entry::Vacant(entry) => entry.insert(Run { open: None, ranks: 0 }),
                Entry::Occupied(entry) if entry.get().ranks == FencingToken::RANKS => break,
                Entry::Occupied(entry) => entry.into_mut(),
            };
            let shares = seat.shares();
            let index = match run.open {
                Some(index) if shares => index,
                _ if !room.take(request.name(), request.value().map_or(0, |v| v.len())) => break,
                _ => {
                    self.last_serial += 1;
                    joins.push(join(request, Serial(self.last_serial), run.ranks, !seat.is_try()));
                    joins.len() - 1
                }
            };
            let join = &mut joins[index];
            let ticket = self.tickets.entry(join.serial).or_insert_with(|| Ticket::new(join));
            ticket.turns.push_back((id, run.ranks));
            join.turns += 1;
            seat.phase = Phase::Waiting(join.serial);
            *run = Run { open: shares.then_some(index), ranks: run.ranks + 1 };
            self.unsent.pop_first();
        }
        joins
    }
}

fn join(request: &Request, serial: Serial, rank: u16, waits: bool) -> Join {
    let (name, mode, value) = (request.name().clone(), request.mode(), request.value().cloned());
    Join { name, serial, mode, rank, turns: 0, value, waits }
}

/// What still fits in the batch that is being made.
struct Room {
    items: usize,
    bytes: usize,
}

impl Room {
    fn take(&mut self, name: &Name, value_bytes: usize) -> bool {
        // At worst a byte of a name is stored as three, and one of a value as six.
        let bytes = 256 + 3 * name.len() + 6 * value_bytes;
        let fits = self.items > 0 && self.bytes >= bytes;
        if fits {
            *self = Self { items: self.items - 1, bytes: self.bytes - bytes };
        }
        fits
    }
}
