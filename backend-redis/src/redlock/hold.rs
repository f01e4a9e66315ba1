//! A hold that lasts while a majority of all the nodes keep its tickets.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, select_all};
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use polylock_api::{Error, ErrorKind, FencingToken, Guard, Hold, Lost, Name, Result, telemetry};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::nodes::{Nodes, closed, hear};

pub(super) struct Majority {
    nodes: Arc<Nodes>,
    votes: Arc<Votes>,
    /// Adds the nodes that were not among the first to agree, and reports a loss.
    keeper: AbortHandle,
}

/// The guard of each node. Once too few are held it is empty, and it stays so.
struct Votes {
    needed: usize,
    guards: Mutex<Vec<Guard>>,
    given_up: AtomicBool,
}

impl Votes {
    /// Runs `act` on the guards with the time for which enough of them are valid.
    fn with<T>(&self, act: impl FnOnce(&mut Vec<Guard>, Duration) -> T) -> T {
        let mut guards = self.guards.lock();
        let mut times: Vec<_> = guards.iter().map(Guard::valid_for).collect();
        times.sort_unstable_by(|a, b| b.cmp(a));
        let valid_for = times.get(self.needed - 1).copied().unwrap_or_default();
        if valid_for.is_zero() {
            guards.clear();
        }
        act(&mut guards, valid_for)
    }

    async fn lost(self: Arc<Self>) {
        loop {
            let losses: Vec<_> = self.with(|guards, _| {
                guards.retain(Guard::is_held);
                guards.iter().map(Guard::lost).collect()
            });
            if losses.len() < self.needed {
                return;
            }
            select_all(losses).await;
        }
    }
}

impl Majority {
    pub fn new(
        nodes: Arc<Nodes>,
        name: &Name,
        token: FencingToken,
        guards: Vec<Guard>,
        mut rest: FuturesUnordered<BoxFuture<'static, Result<Guard>>>,
    ) -> Self {
        let votes = Arc::new(Votes {
            needed: nodes.majority(),
            guards: Mutex::new(guards),
            given_up: false.into(),
        });
        let (more, name, client) = (votes.clone(), name.clone(), nodes.clone());
        let keeper = nodes.home.spawn(async move {
            while let Some(late) = rest.next().await {
                more.with(|guards, valid| guards.extend(late.ok().filter(|_| !valid.is_zero())));
            }
            more.clone().lost().await;
            if !more.given_up.load(Ordering::SeqCst) && !*client.closed.borrow() {
                tracing::warn!(?name, %token, endpoint = &*client.endpoint, "lost");
                metrics::counter!(telemetry::LOCKS_LOST, "backend" => "redlock").increment(1);
            }
        });
        Self { nodes, votes, keeper: keeper.abort_handle() }
    }

    fn give_up(&self) {
        self.votes.given_up.store(true, Ordering::SeqCst);
        self.keeper.abort();
    }
}

#[async_trait]
impl Hold for Majority {
    fn valid_for(&self) -> Duration {
        self.votes.with(|_, valid_for| valid_for)
    }

    fn lost(&self) -> Lost {
        Box::pin(self.votes.clone().lost())
    }

    async fn release(self: Box<Self>) -> Result<()> {
        self.give_up();
        let (guards, needed) =
            (self.votes.with(|guards, _| std::mem::take(guards)), self.votes.needed);
        let locate = |error: Error| error.with_endpoint(&self.nodes.endpoint);
        if guards.is_empty() {
            return Err(locate(Error::new(ErrorKind::Lost, "lost before it was released")));
        }
        // The caller waits for a majority, and the task for the rest.
        let (sender, released) = oneshot::channel();
        self.nodes.home.spawn(async move {
            let mut pending: FuturesUnordered<_> = guards.into_iter().map(Guard::release).collect();
            let _ = sender.send(hear(&mut pending, needed, Duration::ZERO, |_| false).await);
            pending.count().await
        });
        released.await.unwrap_or_else(|_| Err(closed())).map(drop).map_err(locate)
    }

    fn runtime(&self) -> Option<Handle> {
        Some(self.nodes.home.clone())
    }
}

impl Drop for Majority {
    fn drop(&mut self) {
        self.give_up();
        self.votes.guards.lock().clear();
    }
}
