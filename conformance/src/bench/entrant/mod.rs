//! The locks that a benchmark runs: ours, its peers, and the floor under both.

pub(super) mod floor;
pub(super) mod ours;
#[cfg(feature = "peers")]
pub(super) mod peers;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::turn::Turn;
use super::workload::Interface;

/// Why a lock is in a benchmark.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It is polylock.
    Ours,
    /// It is another library for the same server.
    Peer,
    /// It does the least that any lock could.
    Floor,
}

pub(super) struct Entrant {
    pub name: &'static str,
    pub role: Role,
    pub connect: Box<dyn Fn() -> Connecting + Send + Sync>,
}

type Connecting = BoxFuture<'static, Result<Box<dyn Client>>>;

impl Entrant {
    pub fn new<C: Client, F: Future<Output = Result<C>> + Send + 'static>(
        name: &'static str,
        role: Role,
        connect: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        let boxed = |client: Result<C>| Ok(Box::new(client?) as Box<dyn Client>);
        Self { name, role, connect: Box::new(move || connect().map(boxed).boxed()) }
    }
}

/// What one process would have: its own connections.
#[async_trait]
pub(super) trait Client: Send + Sync + 'static {
    async fn caller(&self) -> Result<Box<dyn Caller>>;

    async fn close(&self) -> Result<()> {
        Ok(())
    }
}

/// What one task has.
#[async_trait]
pub(super) trait Caller: Send + Sync + 'static {
    /// Locks, calls [`Turn::hold`], and releases.
    async fn take(&mut self, turn: &mut Turn) -> Result<()>;

    /// Ends the client that this is a clone of.
    async fn close(&self) -> Result<()> {
        Ok(())
    }

    fn interface(&self) -> Interface {
        Interface::Async
    }
}

/// Most clients are handles that each task clones.
#[async_trait]
impl<C: Caller + Clone> Client for C {
    async fn caller(&self) -> Result<Box<dyn Caller>> {
        Ok(Box::new(self.clone()))
    }

    async fn close(&self) -> Result<()> {
        Caller::close(self).await
    }
}
