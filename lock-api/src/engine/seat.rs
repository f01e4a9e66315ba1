//! A caller's seat in a lane: first the pending acquisition, then the hold behind its guard.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};

use super::lane::{Lane, State};
use super::lanes::Life;
use super::ledger::{Ledger, Pilot, SeatId};
use super::retry::PATIENCE;
use crate::store::{Batch, Outcome, Session, SessionId};
use crate::{Error, FencingToken, Hold, Lost, Result, Wait};

/// How often a caller who is past [`PATIENCE`] checks whether the store is slow or gone.
const RECHECK: Duration = Duration::from_millis(250);

/// Dropping it, at any point, gives up whatever the request has. That is all of cancel safety.
pub(super) struct Seat {
    pub lane: Arc<Lane>,
    pub id: SeatId,
    pub life: Arc<Life>,
}

impl Seat {
    /// Waits for the token. `None` is a try that found the name busy.
    pub async fn granted(&self, wait: Wait, own: Option<OwnBatch>) -> Result<Option<FencingToken>> {
        let give_up = async {
            match wait {
                Wait::No => self.outage().await,
                Wait::Forever => pending().await,
                Wait::Until(end) => {
                    let start = Instant::now();
                    tokio::time::sleep_until(end).await;
                    let outage = self.lane.step(|s| s.ledger.outage(self.id, start.elapsed()));
                    outage.unwrap_or_else(Error::timeout)
                }
            }
        };
        self.until(Ledger::poll_grant, own, give_up).await
    }

    /// Waits on the ledger, and meanwhile sends the caller's own batch if it has one.
    async fn until<T>(
        &self,
        poll: fn(&mut Ledger, SeatId, &Waker) -> Poll<Result<T>>,
        own: Option<OwnBatch>,
        give_up: impl Future<Output = Error>,
    ) -> Result<T> {
        let send = async {
            if let Some(own) = own {
                own.send(self.id).await;
            }
            pending().await
        };
        let answer = poll_fn(|cx| self.lane.step(|s| poll(&mut s.ledger, self.id, cx.waker())));
        let result = tokio::select! {
            biased;
            never = send => never,
            result = answer => result,
            error = give_up => Err(error),
        };
        result.map_err(|error| self.lane.locate(error))
    }

    /// Resolves when the store has had its time and is not answering. A store that is only working
    /// through a long backlog is waited for.
    async fn outage(&self) -> Error {
        let start = Instant::now();
        tokio::time::sleep_until(start + PATIENCE).await;
        loop {
            if let Some(outage) = self.lane.step(|s| s.ledger.outage(self.id, start.elapsed())) {
                return outage;
            }
            tokio::time::sleep(RECHECK).await;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.lane.step(|state| state.ledger.withdraw(self.id));
    }
}

#[async_trait]
impl Hold for Seat {
    fn valid_for(&self) -> Duration {
        self.lane.step(|state| state.ledger.valid_for(self.id))
    }

    /// The caller's runtime times the deadline too, since the client's thread can be held up, as by
    /// a log that blocks.
    fn lost(&self) -> Lost {
        let (lane, id) = (self.lane.clone(), self.id);
        let alive = lane.step(|state| state.ledger.watch(id));
        Box::pin(async move {
            let Some(mut alive) = alive else { return };
            while Handle::try_current().is_ok()
                && let left = lane.step(|state| state.ledger.valid_for(id))
                && timeout(left, alive.changed()).await.is_err()
            {}
            let _ = alive.changed().await;
        })
    }

    async fn release(self: Box<Self>) -> Result<()> {
        let own = self.lane.step(|state| {
            state.ledger.release(self.id);
            OwnBatch::take(&self.lane, state)
        });
        self.until(Ledger::poll_over, own, self.outage()).await
    }

    fn runtime(&self) -> Option<Handle> {
        Some(self.life.background.handle().clone())
    }
}

/// A batch that a lone caller sends from its own task (see [`Session::is_local`]). If it is dropped
/// unanswered, the driver sends it again.
pub(super) struct OwnBatch {
    lane: Arc<Lane>,
    id: SessionId,
    session: Arc<dyn Session>,
    batch: Arc<Batch>,
    result: Option<Result<Vec<Outcome>>>,
}

impl OwnBatch {
    pub fn take(lane: &Arc<Lane>, state: &mut State) -> Option<Self> {
        let (id, session) = state.session.as_ref()?;
        if !(state.ledger.is_lone() && session.is_local()) {
            return None;
        }
        let batch = state.ledger.take_off(Pilot::Caller)?;
        Some(Self { lane: lane.clone(), id: *id, session: session.clone(), batch, result: None })
    }

    async fn send(mut self, caller: SeatId) {
        self.result = Some(self.session.apply(&self.batch, false).await);
        // The caller looks next in any case. Waking a task that runs would rouse another thread.
        self.lane.step(|state| state.ledger.take_waker(caller));
    }
}

impl Drop for OwnBatch {
    fn drop(&mut self) {
        self.lane.land(self.id, &self.batch, Pilot::Caller, self.result.take());
    }
}
