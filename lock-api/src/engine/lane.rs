//! A lane: one ledger behind a mutex, shared by callers, the driver and the store.

use std::fmt;
use std::sync::{Arc, Weak};
use std::task::Waker;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Clock;
use super::ledger::{Effects, Ledger, Pilot};
use crate::store::{Batch, Layout, Outcome, Serial, Session, SessionId};
use crate::{Error, Result, telemetry};

/// The requests that share one session at a time.
pub(super) struct Lane {
    state: Mutex<State>,
    pub clock: Clock,
    pub backend: &'static str,
    pub endpoint: Arc<str>,
    /// Tells a resting driver that there is something to send.
    pub work: Notify,
    /// Tells the driver that the session has ended or the lane has closed.
    pub ended: Notify,
}

pub(super) struct State {
    pub ledger: Ledger,
    /// The store's side of the ledger's session, or of its last one.
    pub session: Option<(SessionId, Arc<dyn Session>)>,
    pub driver: Driving,
}

/// What the driver does, and so when it must be told of work.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Driving {
    Sending,
    Resting,
    /// It has a timer on a caller's batch.
    Watching,
    /// It rests with a timer on the requests that linger.
    Lingering,
    /// It has no session, and wants none until there is a request.
    Parked,
}

impl Lane {
    pub fn new(layout: Layout, clock: Clock, backend: &'static str, endpoint: Arc<str>) -> Self {
        let state = State { ledger: Ledger::new(layout), session: None, driver: Driving::Sending };
        let (work, ended) = (Notify::new(), Notify::new());
        Self { state: Mutex::new(state), clock, backend, endpoint, work, ended }
    }

    /// Takes one step on the ledger at the present time, and then carries out its effects.
    pub fn step<T>(&self, step: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        // Read under the mutex, so that the ledger never sees time go back.
        state.ledger.advance(self.clock.now());
        let result = step(&mut state);
        let rouse = match state.driver {
            Driving::Resting => state.ledger.needs_driver() || state.ledger.has_lingerers(),
            Driving::Lingering => state.ledger.needs_driver(),
            Driving::Parked => !state.ledger.is_vacant(),
            Driving::Sending | Driving::Watching => false,
        };
        if rouse {
            state.driver = Driving::Sending;
        }
        let closed = state.ledger.is_closed();
        let Effects { woken, hung_up, lost, ended } = std::mem::take(&mut state.ledger.effects);
        drop(state);

        drop(hung_up);
        woken.into_iter().for_each(Waker::wake);
        if rouse {
            self.work.notify_one();
        }
        if ended {
            self.ended.notify_one();
        }
        for (name, token) in lost.into_iter().filter(|_| !closed) {
            tracing::warn!(?name, %token, endpoint = &*self.endpoint, "lost");
            telemetry::count(telemetry::LOCKS_LOST, self.backend, 1);
        }
        result
    }

    /// Takes in the result of one attempt to send a batch. `None` if the attempt was dropped.
    pub fn land(
        &self,
        session: SessionId,
        batch: &Batch,
        pilot: Pilot,
        result: Option<Result<Vec<Outcome>>>,
    ) {
        if let Some(Err(_)) = result {
            telemetry::count(telemetry::FAILED_RELEASES, self.backend, batch.leaves.len());
        }
        self.step(|state| {
            state.ledger.land(session, batch, pilot, result);
            if state.driver == Driving::Watching {
                state.driver = Driving::Resting;
            }
        });
    }

    /// Says where an error happened.
    pub fn locate(&self, error: Error) -> Error {
        error.with_endpoint(&*self.endpoint)
    }
}

/// How a store tells the engine about one session's tickets.
///
/// A notice may be repeated, overtake the answer to the join, or concern a ticket that has left.
#[derive(Clone)]
pub struct Notices {
    lane: Weak<Lane>,
    session: SessionId,
}

impl Notices {
    pub(super) fn new(lane: &Arc<Lane>, session: SessionId) -> Self {
        Self { lane: Arc::downgrade(lane), session }
    }

    /// The ticket fits beside all those ahead of it.
    pub fn granted(&self, ticket: Serial) {
        self.tell(|ledger| ledger.granted(self.session, ticket));
    }

    /// Somebody else has taken the ticket out of its queue. Its holder is lost, its waiters join
    /// again, and no leave is sent for it.
    pub fn removed(&self, ticket: Serial) {
        self.tell(|ledger| ledger.removed(self.session, ticket));
    }

    /// The session is over, as the server has said or for any other reason that makes it unsafe.
    pub fn ended(&self, cause: Error) {
        self.tell(|ledger| {
            if ledger.is_current(self.session) {
                ledger.end(cause);
            }
        });
    }

    fn tell(&self, notice: impl FnOnce(&mut Ledger)) {
        if let Some(lane) = self.lane.upgrade() {
            lane.step(|state| notice(&mut state.ledger));
        }
    }
}

impl fmt::Debug for Notices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notices").field("session", &self.session).finish_non_exhaustive()
    }
}
