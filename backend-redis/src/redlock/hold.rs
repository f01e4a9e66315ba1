//! A hold that lasts while a majority of all the nodes keep its tickets.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use polylock_api::{Error, FencingToken, Guard, Hold, Lost, Name, Quorum, Result, telemetry};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::nodes::{Nodes, hear};

pub(super) struct Majority {
    nodes: Arc<Nodes>,
    votes: Quorum,
    given_up: Arc<AtomicBool>,
    /// Adds the nodes that were not among the first to agree, and sees to a loss.
    keeper: AbortHandle,
}

impl Majority {
    pub fn new(
        nodes: Arc<Nodes>,
        name: &Name,
        token: FencingToken,
        guards: Vec<Guard>,
        mut rest: FuturesUnordered<BoxFuture<'static, Result<Guard>>>,
    ) -> Self {
        let (votes, given_up) =
            (Quorum::new(nodes.majority(), guards), Arc::<AtomicBool>::default());
        let (kept, on_purpose) = (votes.clone(), given_up.clone());
        let (name, client) = (name.clone(), nodes.clone());
        let keeper = nodes.home.spawn(async move {
            while let Some(late) = rest.next().await {
                late.into_iter().for_each(|guard| kept.add(guard));
            }
            kept.lost().await;
            if !on_purpose.load(Ordering::SeqCst) && !*client.closed.borrow() {
                tracing::warn!(?name, %token, endpoint = &*client.endpoint, "lost");
                metrics::counter!(telemetry::LOCKS_LOST, "backend" => "redlock").increment(1);
            }
            kept.wind_down().await;
        });
        Self { nodes, votes, given_up, keeper: keeper.abort_handle() }
    }

    fn give_up(&self) -> Vec<Guard> {
        self.given_up.store(true, Ordering::SeqCst);
        self.keeper.abort();
        self.votes.take()
    }
}

#[async_trait]
impl Hold for Majority {
    fn valid_for(&self) -> Duration {
        self.votes.valid_for()
    }

    fn lost(&self) -> Lost {
        self.votes.lost()
    }

    async fn release(self: Box<Self>) -> Result<()> {
        let (guards, needed) = (self.give_up(), self.nodes.majority());
        let locate = |error: Error| error.with_endpoint(&self.nodes.endpoint);
        if guards.is_empty() {
            return Err(locate(Error::lost()));
        }
        // The caller waits for a majority, and the task for the rest.
        let (sender, released) = oneshot::channel();
        self.nodes.home.spawn(async move {
            let mut pending: FuturesUnordered<_> = guards.into_iter().map(Guard::release).collect();
            let _ = sender.send(hear(&mut pending, needed, Duration::ZERO, |_| false).await);
            pending.count().await
        });
        released.await.unwrap_or_else(|_| Err(Error::closed())).map(drop).map_err(locate)
    }

    fn runtime(&self) -> Option<Handle> {
        Some(self.nodes.home.clone())
    }
}

impl Drop for Majority {
    fn drop(&mut self) {
        self.give_up();
    }
}
