//! The callers' side: one seat for each request, from asking until its guard is gone.

use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::sync::watch;

use super::Ledger;
use crate::engine::Moment;
use crate::store::Serial;
use crate::{Error, ErrorKind, FencingToken, Mode, Name, Request, Result, Wait};

/// Rises in the order of arrival, and is never reused.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(in crate::engine) struct SeatId(u64);

pub(super) struct Seat {
    pub request: Request,
    pub phase: Phase,
    footprint: usize,
    waker: Option<Waker>,
    /// Dropped when the hold ends, which resolves every `lost()` future.
    alive: Option<watch::Sender<()>>,
}

pub(super) enum Phase {
    Unsent,
    Waiting(Serial),
    Held {
        ticket: Serial,
        token: FencingToken,
        since: Moment,
        reported: bool,
    },
    /// A try that did not fit. It is over once its ticket has left.
    Declined,
    /// Released, and waiting to hear that the ticket has left.
    Releasing,
    /// A release that was confirmed, a try that left nothing behind, or a failure of any kind.
    Over(Result<()>),
}

impl Seat {
    pub fn is_try(&self) -> bool {
        self.request.wait() == Wait::No
    }

    /// Whether it can take turns with others on one ticket.
    pub fn shares(&self) -> bool {
        self.request.mode() == Mode::Exclusive && !self.is_try() && self.request.value().is_none()
    }
}

impl Ledger {
    /// Whether the session can bear another ticket of this size.
    pub fn has_room(&self, footprint: usize) -> bool {
        self.load.saturating_add(footprint) <= self.layout.session_room
    }

    /// Whether nobody but one caller is using the lane.
    pub fn is_lone(&self) -> bool {
        self.seats.len() == 1
    }

    /// Whether nobody is using the lane, and the store has heard of every leave.
    pub fn is_vacant(&self) -> bool {
        self.seats.is_empty() && self.tickets.is_empty()
    }

    pub fn submit(&mut self, request: Request, footprint: usize) -> SeatId {
        self.last_seat += 1;
        let id = SeatId(self.last_seat);
        let mut seat = Seat { request, phase: Phase::Unsent, footprint, waker: None, alive: None };
        let name = seat.request.name();
        if self.closed {
            seat.phase = Phase::Over(Err(Error::closed()));
        } else if !(seat.shares() && self.crowds.admit(name, id, self.now)) {
            // No request overtakes an earlier one of its own lane.
            let earlier = self.crowds.disperse(name);
            self.send_on(earlier);
            self.unsent.insert(id);
        }
        self.seats.insert(id, seat);
        self.load += footprint;
        id
    }

    /// Puts requests that have lingered in the next batch, unless they were withdrawn.
    pub(super) fn send_on(&mut self, seats: Vec<SeatId>) {
        self.unsent.extend(seats.into_iter().filter(|id| self.seats.contains_key(id)));
    }

    /// Picks up the grant if the seat's turn has come. `None` is a try that found the name busy.
    ///
    /// A seat becomes `Held` here and not when the store grants it. So if the session ends in
    /// between, the request just joins again, and no caller gets a guard that is already lost.
    pub fn poll_grant(&mut self, id: SeatId, waker: &Waker) -> Poll<Result<Option<FencingToken>>> {
        let Some(seat) = self.seats.get_mut(&id) else { return Poll::Ready(Err(Error::closed())) };
        if let Phase::Waiting(ticket) = seat.phase
            && let Some(token) = self.tickets.get(&ticket).and_then(|ticket| ticket.token_for(id))
        {
            let token = token?;
            seat.phase = Phase::Held { ticket, token, since: self.now, reported: false };
            return Poll::Ready(Ok(Some(token)));
        }
        self.poll_over(id, waker).map_ok(|()| None)
    }

    pub fn poll_over(&mut self, id: SeatId, waker: &Waker) -> Poll<Result<()>> {
        match self.seats.get_mut(&id) {
            None => Poll::Ready(Err(Error::closed())),
            Some(Seat { phase: Phase::Over(result), .. }) => Poll::Ready(result.clone()),
            Some(seat) => {
                seat.waker = Some(waker.clone());
                Poll::Pending
            }
        }
    }

    pub fn valid_for(&self, id: SeatId) -> Duration {
        match (self.seats.get(&id), &self.session) {
            (Some(Seat { phase: Phase::Held { .. }, .. }), Some(session)) => {
                session.deadline.since(self.now)
            }
            _ => Duration::ZERO,
        }
    }

    /// A channel that closes when the hold ends. `None` if it already has.
    pub fn watch(&mut self, id: SeatId) -> Option<watch::Receiver<()>> {
        let seat =
            self.seats.get_mut(&id).filter(|seat| matches!(seat.phase, Phase::Held { .. }))?;
        Some(seat.alive.get_or_insert_with(|| watch::Sender::new(())).subscribe())
    }

    /// Ends a hold. The seat is over once the store has nothing more to hear about it.
    pub fn release(&mut self, id: SeatId) {
        if let Some(&Seat { phase: Phase::Held { ticket, .. }, .. }) = self.seats.get(&id) {
            let leaves = self.step_off(ticket, id);
            self.set_phase(id, if leaves { Phase::Releasing } else { Phase::Over(Ok(())) });
        }
    }

    /// Forgets a seat in whatever phase it is, and gives up what it has.
    pub fn withdraw(&mut self, id: SeatId) {
        let Some(seat) = self.seats.remove(&id) else { return };
        self.load -= seat.footprint;
        match seat.phase {
            Phase::Unsent => drop(self.unsent.remove(&id)),
            Phase::Waiting(ticket) | Phase::Held { ticket, .. } => drop(self.step_off(ticket, id)),
            Phase::Declined | Phase::Releasing | Phase::Over(_) => {}
        }
        self.effects.hung_up.extend(seat.alive);
    }

    /// Whether the store has told this seat that the name is busy.
    pub fn is_queued(&self, id: SeatId) -> bool {
        match self.seats.get(&id).map(|seat| &seat.phase) {
            Some(Phase::Waiting(ticket)) => self.tickets.get(ticket).is_some_and(|t| t.is_placed()),
            Some(Phase::Declined) => true,
            _ => false,
        }
    }

    /// The holds that have lasted `long`, each once.
    pub fn long_holds(&mut self, long: Duration) -> Vec<(Name, FencingToken)> {
        let mut found = Vec::new();
        for seat in self.seats.values_mut() {
            if let Phase::Held { token, since, reported: reported @ false, .. } = &mut seat.phase
                && self.now.since(*since) >= long
            {
                *reported = true;
                found.push((seat.request.name().clone(), *token));
            }
        }
        found
    }

    /// Moves a seat on because its ticket is gone without its asking.
    pub(super) fn evict(&mut self, id: SeatId, cause: &Error) {
        let Some(seat) = self.seats.get(&id) else { return };
        let phase = match seat.phase {
            Phase::Over(_) => return,
            Phase::Held { token, .. } => {
                self.effects.lost.push((seat.request.name().clone(), token));
                let message = format!("lost before it was released: {}", cause.message());
                Phase::Over(Err(Error::new(ErrorKind::Lost, message)))
            }
            Phase::Unsent | Phase::Waiting(_) if self.closed => Phase::Over(Err(Error::closed())),
            Phase::Unsent | Phase::Waiting(_) => {
                self.unsent.insert(id);
                Phase::Unsent
            }
            Phase::Declined => Phase::Over(Ok(())),
            Phase::Releasing if self.closed => Phase::Over(Ok(())),
            Phase::Releasing => Phase::Over(Err(cause.clone())),
        };
        self.set_phase(id, phase);
    }

    /// Moves a seat to any phase but `Held`.
    pub(super) fn set_phase(&mut self, id: SeatId, phase: Phase) {
        let Some(seat) = self.seats.get_mut(&id) else { return };
        seat.phase = phase;
        self.effects.hung_up.extend(seat.alive.take());
        if let Phase::Over(_) = seat.phase {
            self.wake(id);
        }
    }

    pub fn take_waker(&mut self, id: SeatId) -> Option<Waker> {
        self.seats.get_mut(&id)?.waker.take()
    }

    pub(super) fn wake(&mut self, id: SeatId) {
        let waker = self.take_waker(id);
        self.effects.woken.extend(waker);
    }
}
