//! The session: its deadline, its end, and whether the store is answering.

use std::time::Duration;

use super::requests::Phase;
use super::{Crowds, Ledger, SeatId};
use crate::engine::Moment;
use crate::store::SessionId;
use crate::{Error, ErrorKind};

/// A join that has had no answer for this long is taken for an outage, not for a busy lock.
const JOIN_OVERDUE: Duration = Duration::from_millis(250);
/// The same for any call, to a request that the store has already queued.
const CALL_OVERDUE: Duration = Duration::from_secs(1);

pub(super) struct Live {
    id: SessionId,
    lease: Duration,
    /// When guards stop being valid: a little before the server can end the session.
    pub deadline: Moment,
    sequence: u64,
    /// When the heartbeat that is under way began.
    beating: Option<Moment>,
}

impl Live {
    pub fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }
}

/// The part of a lease that a client gives up, to allow for clocks that run at different rates.
fn drift_margin(lease: Duration) -> Duration {
    lease / 20
}

fn deadline(since: Moment, lease: Duration) -> Moment {
    since + (lease - drift_margin(lease))
}

/// The two kinds of call that fail and recover apart from each other.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) enum Call {
    /// Opening or renewing a session.
    Heartbeat,
    Batch,
}

/// How a session ended.
#[derive(Debug)]
pub(in crate::engine) struct Ending {
    pub cause: Error,
    /// Its holders were promised safety until then, so it must not be closed sooner.
    pub promised: Moment,
}

impl Ledger {
    /// Moves the clock on. A session past its deadline is abandoned here, before any late
    /// heartbeat can be counted, and that is what makes a loss final.
    pub fn advance(&mut self, now: Moment) {
        self.now = now;
        let overdue = self.crowds.overdue(now);
        self.send_on(overdue);
        let Some(session) = &self.session else { return };
        let stuck = self.flight.as_ref().is_some_and(|f| now.since(f.since) > session.lease * 2);
        let reason = if now >= session.deadline {
            "no heartbeat was confirmed within the lease"
        } else if stuck {
            // Heartbeats alone would keep its released tickets in their queues for ever.
            "a batch was not confirmed within two leases"
        } else {
            return;
        };
        let message = match self.trouble.iter().flatten().next() {
            Some(error) => format!("{reason} ({})", error.message()),
            None => reason.to_owned(),
        };
        self.end(Error::new(ErrorKind::Unavailable, message));
    }

    /// Takes on a session that lasts `lease` from `since`.
    pub fn opened(&mut self, id: SessionId, lease: Duration, since: Moment) {
        let deadline = deadline(since, lease);
        self.session = Some(Live { id, lease, deadline, sequence: 0, beating: None });
        self.trouble = [None, None];
        if self.closed {
            self.end(Error::closed());
        }
        self.advance(self.now);
    }

    pub fn is_current(&self, id: SessionId) -> bool {
        self.session.as_ref().is_some_and(|session| session.id == id)
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.session.as_ref().map(|session| session.deadline)
    }

    pub fn lease(&self) -> Option<Duration> {
        self.session.as_ref().map(|session| session.lease)
    }

    /// Notes that a heartbeat starts, and returns the time.
    pub fn beat(&mut self) -> Moment {
        if let Some(session) = &mut self.session {
            session.beating = Some(self.now);
        }
        self.now
    }

    /// Counts a heartbeat: the session lasts a lease from `since`.
    pub fn renewed(&mut self, since: Moment) {
        if let Some(session) = &mut self.session
            && let Some(sent) = session.beating.take()
        {
            session.deadline = session.deadline.max(deadline(since.min(sent), session.lease));
            self.succeeded(Call::Heartbeat);
        }
    }

    pub(super) fn succeeded(&mut self, call: Call) {
        self.trouble[call as usize] = None;
    }

    /// Acts on a store's error as the table in [`crate::store`] says.
    pub fn failed(&mut self, call: Call, error: Error) {
        match (error.kind(), &self.session, call) {
            (ErrorKind::Lost, Some(_), _) => return self.end(error),
            // No request waits on a heartbeat.
            (ErrorKind::Unavailable | ErrorKind::Lost, ..) | (_, Some(_), Call::Heartbeat) => {}
            _ => self.refuse_unplaced(&error),
        }
        self.trouble[call as usize] = Some(error);
    }

    /// Why the store must be taken for out of reach, if it must, by a seat that has been waiting
    /// for `waited`.
    pub fn outage(&self, id: SeatId, waited: Duration) -> Option<Error> {
        if let Some(error) = self.trouble.iter().flatten().next() {
            let outage = Error::new(ErrorKind::Unavailable, error.message());
            return Some(outage.with_source(error.clone()));
        }
        let age = |since: Option<Moment>| since.map_or(Duration::ZERO, |at| self.now.since(at));
        let batch = age(self.flight.as_ref().map(|flight| flight.since));
        let silent = match &self.session {
            None => waited >= JOIN_OVERDUE,
            Some(_) if !self.is_queued(id) && batch >= JOIN_OVERDUE => true,
            Some(session) => batch.max(age(session.beating)) >= CALL_OVERDUE,
        };
        silent.then(|| Error::new(ErrorKind::Unavailable, "the server does not answer"))
    }

    /// Ends the session, if there is one: holders are lost, and waiters need new tickets.
    pub fn end(&mut self, cause: Error) {
        let Some(session) = self.session.take() else { return };
        let has_holders = self.seats.values().any(|seat| matches!(seat.phase, Phase::Held { .. }));
        let promised = if has_holders && !self.closed {
            session.deadline + drift_margin(session.lease)
        } else {
            self.now
        };
        self.flight = None;
        self.tickets.clear();
        self.leaves.clear();
        self.crowds = Crowds::default();
        self.evict_all(&cause);
        self.ending = Some(Ending { cause, promised });
        self.effects.ended = true;
    }

    pub fn take_ending(&mut self) -> Option<Ending> {
        self.ending.take()
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.end(Error::closed());
        self.evict_all(&Error::closed());
        self.unsent.clear();
        self.effects.ended = true;
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    fn evict_all(&mut self, cause: &Error) {
        let seats: Vec<SeatId> = self.seats.keys().copied().collect();
        seats.into_iter().for_each(|id| self.evict(id, cause));
    }
}
