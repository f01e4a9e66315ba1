//! A lock on independent nodes, held by majority.

mod admin;
mod hold;
mod nodes;
mod record;
mod stamp;
mod view;
mod vote;
mod waiters;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use polylock_api::admin::Admin;
use polylock_api::{
    Capabilities, DistributedLock, Error, ErrorKind, Guard, Mode, Name, Request, Result, Settings,
    Status, Wait,
};

use self::nodes::{LINGER, Nodes};
pub(crate) use self::stamp::Stamps;
use self::waiters::Waiters;
use crate::RedisOptions;

/// A client of locks that a majority of independent Redis nodes grant.
///
/// Choose it when no single failover may stall the locks: a minority of the nodes can fail, and
/// every holder keeps its lock. In return waiters are served in no order, there are no semaphores,
/// and a grant takes two round trips.
///
/// ```no_run
/// use polylock_api::{Address, Locks, Settings};
/// use polylock_redis::{RedisOptions, Redlock, Topology};
///
/// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
/// let node = |host: &str| Address { host: host.into(), port: 6379 };
/// let nodes = ["a", "b", "c"].map(|host| RedisOptions::new(Topology::Single(node(host))));
/// let locks = Locks::new(Redlock::connect(nodes.into(), &Settings::default()).await?);
/// locks.lock("report").await?.release().await
/// # }
/// ```
pub struct Redlock {
    nodes: Arc<Nodes>,
    waiters: Waiters,
}

impl Redlock {
    /// Connects to an odd number of nodes, at least three. It returns once a majority serve, and
    /// goes on trying the rest. Two addresses of one server are `InvalidConfig`.
    pub async fn connect(nodes: Vec<RedisOptions>, settings: &Settings) -> Result<Self> {
        let nodes = Nodes::connect(nodes, settings).await?;
        Ok(Self { nodes, waiters: Waiters::new() })
    }

    async fn take(&self, request: Request) -> Result<Option<Guard>> {
        if let Mode::Permits { .. } = request.mode() {
            // Majorities overlap in pairs, but no node need see all the holders of a semaphore.
            return Err(Error::new(ErrorKind::Unsupported, "Redlock has no semaphores"));
        }
        let take = async {
            match request.wait() {
                Wait::No => waiters::try_now(&self.nodes, &request).await,
                _ => self.waiters.wait(&self.nodes, &request).await.map(Some),
            }
        };
        let mut closed = self.nodes.closed.subscribe();
        tokio::select! {
            biased;
            _ = closed.wait_for(|&closed| closed) => Err(Error::closed()),
            taken = take => taken,
        }
    }
}

#[async_trait]
impl DistributedLock for Redlock {
    async fn acquire(&self, request: Request) -> Result<Option<Guard>> {
        let name = request.name().clone();
        let taken = self.take(request).await;
        taken.map_err(|error| error.with_endpoint(&self.nodes.endpoint).with_name(&name))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        view::status(&self.nodes, name).await.map_err(|error| error.with_name(name))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        view::list(&self.nodes, prefix).await
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        let removed = self.nodes.gather(LINGER, |node| node.force_release(name)).await;
        let mut removed = removed.map_err(|error| error.with_name(name))?;
        // What only a minority had was a vote, and no hold.
        removed.sort_unstable();
        Ok(removed[self.nodes.majority() - 1])
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { ordered: false, permits: false, ..Capabilities::all("redlock") }
    }

    async fn close(&self) -> Result<()> {
        self.nodes.close().await
    }

    async fn changed(&self, seen: &Status) -> Result<()> {
        if *self.nodes.closed.borrow() {
            return Err(Error::closed());
        }
        let before = seen.clone();
        let differ = move |now: &Status| crate::reader::holders_differ(&before, now);
        view::watch(&self.nodes, &seen.name, differ).await;
        Ok(())
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(self)
    }

    fn sessions_opened(&self) -> u64 {
        self.nodes.connected().map(DistributedLock::sessions_opened).sum()
    }
}

impl fmt::Debug for Redlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redlock").field("endpoint", &self.nodes.endpoint).finish()
    }
}
