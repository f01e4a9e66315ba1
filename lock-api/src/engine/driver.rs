//! The task behind a lane: it opens sessions, keeps them alive, sends batches, and closes them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Moment;
use super::lane::{Driving, Lane, Notices};
use super::ledger::{Call, Ending, Next, Pilot};
use super::retry::{Backoff, PATIENCE, retry};
use crate::store::{Session, SessionId, Store};
use crate::{Error, ErrorKind, Result, telemetry};

/// Heartbeats per lease. A store may count validity from the heartbeat before the last, and even
/// then two thirds of a lease are left to ride out a failover.
const BEATS: u32 = 6;

/// How long a spare session stays idle before it ends. Its store may be clearing up meanwhile.
const SPARE_FOR: Duration = Duration::from_secs(5);

pub(super) struct Driver<S> {
    pub store: Arc<S>,
    pub shard: usize,
    pub lane: Arc<Lane>,
    /// Whether the lane only takes what the shard's first has no room for. Its session then ends
    /// when it falls idle.
    pub is_spare: bool,
    pub long_hold: Duration,
    pub opened: Arc<AtomicU64>,
    /// Hears whether the first session opened, for `connect`.
    pub first: Option<oneshot::Sender<Result<()>>>,
}

impl<S: Store> Driver<S> {
    /// Runs until the lane closes, and returns whether its last session was closed on the server.
    pub async fn run(mut self) -> Result<()> {
        let mut abandoned = JoinSet::new();
        while let Some((id, session)) = self.open().await {
            let Ending { cause, promised } = self.serve(id, &*session).await;
            if cause.kind() == ErrorKind::Closed {
                let closed = timeout(PATIENCE, retry(PATIENCE / 2, || session.close())).await;
                let silent = || Error::new(ErrorKind::Unavailable, "the server does not answer");
                if self.lane.step(|state| state.ledger.is_closed()) {
                    return closed.unwrap_or_else(|_| Err(silent()));
                }
                continue;
            }
            let endpoint = &*self.lane.endpoint;
            tracing::warn!(endpoint, session = %id, cause = cause.message(), "the session ended");
            // Its tickets would go with its lease anyway. This only lets the queues move sooner.
            let clock = self.lane.clock.clone();
            while abandoned.try_join_next().is_some() {}
            abandoned.spawn(async move {
                clock.sleep_until(promised).await;
                retry(session.lease(), || session.close()).await
            });
            Backoff::new().pause().await;
        }
        Ok(())
    }

    /// Whether the lane is still open. A spare one first waits until it has a request.
    async fn is_wanted(&self) -> bool {
        loop {
            let (closed, parks) = self.lane.step(|state| {
                let parks = self.is_spare && state.ledger.is_vacant();
                state.driver = if parks { Driving::Parked } else { Driving::Sending };
                (state.ledger.is_closed(), parks)
            });
            if closed || !parks {
                return !closed;
            }
            tokio::select! {
                () = self.lane.work.notified() => {}
                () = self.lane.ended.notified() => {}
            }
        }
    }

    /// Opens a session, however long that takes. `None` once the lane is closed.
    async fn open(&mut self) -> Option<(SessionId, Arc<dyn Session>)> {
        let lane = self.lane.clone();
        let (start, mut streak) = (lane.clock.now(), Streak::new(&lane, "open a session"));
        while self.is_wanted().await {
            let (id, since) = (SessionId::random(), lane.clock.now());
            let opened = tokio::select! {
                biased;
                opened = self.store.open(self.shard, id, Notices::new(&lane, id)) => opened,
                () = closed(&lane) => break,
            };
            let error = match opened {
                Ok(session) => {
                    self.opened.fetch_add(1, Ordering::SeqCst);
                    lane.step(|state| {
                        state.session = Some((id, session.clone()));
                        state.ledger.opened(id, session.lease(), since);
                    });
                    streak.succeeded();
                    self.first.take().map(|first| first.send(Ok(())));
                    return Some((id, session));
                }
                Err(error) => error,
            };
            lane.step(|state| state.ledger.failed(Call::Heartbeat, error.clone()));
            let may_pass = matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Lost);
            match self.first.take_if(|_| !may_pass || lane.clock.now().since(start) >= PATIENCE) {
                Some(first) => return first.send(Err(error)).ok().and(None),
                None if self.first.is_some() => streak.backoff.pause().await,
                None => streak.failed(&error).await,
            }
        }
        None
    }

    /// Works one session until the ledger ends it.
    async fn serve(&self, id: SessionId, session: &dyn Session) -> Ending {
        let listen = async {
            let cause = session.listen().await;
            self.lane.step(|state| state.ledger.end(cause));
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            ending = self.ending() => ending,
            never = self.beat(session) => never,
            never = listen => never,
            never = self.send(id, session) => never,
        };
        self.lane.step(|state| state.session = None);
        ending
    }

    /// Waits for the end of the session. Each step at the deadline is one that brings it about.
    async fn ending(&self) -> Ending {
        loop {
            let deadline = match self.lane.step(|s| (s.ledger.take_ending(), s.ledger.deadline())) {
                (Some(ending), _) => return ending,
                (None, deadline) => deadline.unwrap_or_default(),
            };
            tokio::select! {
                () = self.lane.clock.sleep_until(deadline) => {}
                () = self.lane.ended.notified() => {}
            }
        }
    }

    async fn beat(&self, session: &dyn Session) -> Ending {
        let lane = &*self.lane;
        let (mut sent, mut streak) = (lane.clock.now(), Streak::new(lane, "renew the session"));
        let mut used = sent;
        loop {
            lane.clock.sleep_until(sent + session.lease() / BEATS).await;
            let since: Moment = loop {
                sent = lane.step(|state| state.ledger.beat());
                match session.renew(sent).await {
                    Ok(since) => break since,
                    Err(error) => {
                        telemetry::count(telemetry::FAILED_HEARTBEATS, lane.backend, 1);
                        lane.step(|state| state.ledger.failed(Call::Heartbeat, error.clone()));
                        streak.failed(&error).await;
                    }
                }
            };
            streak.succeeded();
            let long_holds = lane.step(|state| {
                state.ledger.renewed(since);
                state.ledger.shrink();
                if !(self.is_spare && state.ledger.is_vacant()) {
                    used = sent;
                } else if sent.since(used) >= SPARE_FOR {
                    state.ledger.end(Error::closed());
                }
                state.ledger.long_holds(self.long_hold)
            });
            for (name, token) in long_holds {
                tracing::warn!(?name, %token, "held for longer than {:?}", self.long_hold);
            }
            // A caller that has stalled on its own batch is noticed here at the latest.
            lane.work.notify_one();
        }
    }

    async fn send(&self, id: SessionId, session: &dyn Session) -> Ending {
        let lane = &*self.lane;
        let mut streak = Streak::new(lane, "send a batch");
        loop {
            let next = lane.step(|state| {
                let next = state.ledger.next();
                state.driver = match next {
                    Next::Send { .. } => Driving::Sending,
                    Next::Watch(_) => Driving::Watching,
                    Next::Linger(_) => Driving::Lingering,
                    Next::Rest => Driving::Resting,
                };
                next
            });
            match next {
                Next::Send { batch, resent } => {
                    let result = session.apply(&batch, resent).await;
                    let failure = result.as_ref().err().cloned();
                    lane.land(id, &batch, Pilot::Driver, Some(result));
                    match failure {
                        Some(error) => streak.failed(&error).await,
                        None => streak.succeeded(),
                    }
                    // A store that answers without ever waiting must not starve the heartbeat.
                    tokio::task::consume_budget().await;
                }
                Next::Watch(until) | Next::Linger(until) => {
                    let _ = timeout(until.since(lane.clock.now()), lane.work.notified()).await;
                }
                Next::Rest => lane.work.notified().await,
            }
        }
    }
}

/// If the task is dropped with its runtime, or panics, callers must not wait for it for ever.
impl<S> Drop for Driver<S> {
    fn drop(&mut self) {
        self.lane.step(|state| state.ledger.close());
    }
}

async fn closed(lane: &Lane) {
    while !lane.step(|state| state.ledger.is_closed()) {
        lane.ended.notified().await;
    }
}

/// A run of failures of one kind of call. It logs the first and the recovery, not every one.
struct Streak<'a> {
    endpoint: &'a str,
    what: &'static str,
    failing: bool,
    backoff: Backoff,
}

impl<'a> Streak<'a> {
    fn new(lane: &'a Lane, what: &'static str) -> Self {
        Self { endpoint: &lane.endpoint, what, failing: false, backoff: Backoff::new() }
    }

    async fn failed(&mut self, error: &Error) {
        let (endpoint, cause) = (self.endpoint, error.message());
        if error.kind() == ErrorKind::Lost || std::mem::replace(&mut self.failing, true) {
            tracing::debug!(endpoint, cause, "cannot {}", self.what);
        } else {
            tracing::warn!(endpoint, cause, "cannot {}, and will keep trying", self.what);
        }
        self.backoff.pause().await;
    }

    fn succeeded(&mut self) {
        if std::mem::take(&mut self.failing) {
            tracing::info!(endpoint = self.endpoint, "can {} again", self.what);
        }
        self.backoff = Backoff::new();
    }
}
