//! A hold that lasts while a majority of all the nodes keep its tickets.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{BoxFuture, select_all};
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use polylock_api::{Error, ErrorKind, Guard, Hold, Lost, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::nodes::{Nodes, closed, hear};

pub(super) struct Majority {
    nodes: Arc<Nodes>,
    votes: Arc<Votes>,
    /// Adds the nodes that were not among the first to agree.
    gathering: AbortHandle,
}

/// The guard of each node. Once too few are held it is empty, and it stays so.
struct Votes {
    needed: usize,
    guards: Mutex<Vec<Guard>>,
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
}

impl Majority {
    pub fn new(
        nodes: Arc<Nodes>,
        guards: Vec<Guard>,
        mut rest: FuturesUnordered<BoxFuture<'static, Result<Guard>>>,
    ) -> Self {
        let votes = Arc::new(Votes { needed: nodes.majority(), guards: Mutex::new(guards) });
        let more = votes.clone();
        let gathering = nodes.home.spawn(async move {
            while let Some(late) = rest.next().await {
                more.with(|guards, valid| guards.extend(late.ok().filter(|_| !valid.is_zero())));
            }
        });
        Self { nodes, votes, gathering: gathering.abort_handle() }
    }
}

#[async_trait]
impl Hold for Majority {
    fn valid_for(&self) -> Duration {
        self.votes.with(|_, valid_for| valid_for)
    }

    fn lost(&self) -> Lost {
        let votes = self.votes.clone();
        Box::pin(async move {
            loop {
                let losses: Vec<_> = votes.with(|guards, _| {
                    guards.retain(Guard::is_held);
                    guards.iter().map(Guard::lost).collect()
                });
                if losses.len() < votes.needed {
                    return;
                }
                select_all(losses).await;
            }
        })
    }

    async fn release(self: Box<Self>) -> Result<()> {
        self.gathering.abort();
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
        self.gathering.abort();
        self.votes.guards.lock().clear();
    }
}
