//! What the suite needs from a backend: a factory of clients, and any faults that it can suffer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use polylock_api::{DistributedLock, Name, Settings};
use serde::{Deserialize, Serialize};

/// A running backend under test. Only [`connect`](Self::connect) is required; a scenario that needs
/// a hook which is missing is reported as unsupported.
#[async_trait]
pub trait Subject: Send + Sync + 'static {
    /// A new client with sessions of its own, in the namespace and with the lease of `settings`.
    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn DistributedLock>>;

    /// The shortest lease that the backend grants and keeps reliably. Scenarios run on it.
    fn lease(&self) -> Duration {
        Duration::from_secs(2)
    }

    /// The server's product and version, for reports. Without it, a client's
    /// [`Admin`](polylock_api::admin::Admin) is asked.
    fn version(&self) -> Option<String> {
        None
    }

    /// A lease that covers an election, if the backend promises that a holder keeps its lock
    /// through any fault that leaves a majority of the servers standing.
    fn election_lease(&self) -> Option<Duration> {
        None
    }

    /// The faults that a [`Link`] of this subject can have.
    fn link_faults(&self) -> &[LinkFault] {
        &[]
    }

    /// Like [`connect`](Self::connect), over a network that can be broken for this client alone.
    async fn connect_linked(
        &self,
        _settings: &Settings,
    ) -> Result<Linked<Arc<dyn DistributedLock>>> {
        bail!("this subject has no link faults")
    }

    /// The text of a `polylock.toml` with which another process becomes a client, if one can.
    fn config(&self, _settings: &Settings) -> Option<String> {
        None
    }

    /// Like [`config`](Self::config), over a network that can be broken for that process alone.
    async fn config_linked(&self, _settings: &Settings) -> Result<Linked<String>> {
        bail!("this subject has no link faults")
    }

    /// The faults that [`inject`](Self::inject) can cause.
    fn faults(&self) -> &[Fault] {
        &[]
    }

    /// Causes a fault on the servers that keep `name`, and returns once it has bitten: after a
    /// fault that deposes a leader, once another leads. It is an error if the fault did not bite.
    async fn inject(&self, fault: Fault, _settings: &Settings, _name: &Name) -> Result<()> {
        bail!("this subject cannot suffer {fault:?}")
    }

    /// Undoes every injected fault, and returns once all servers are whole and in step again.
    async fn heal(&self) -> Result<()> {
        Ok(())
    }

    /// Where names are spread over servers, which share `name` is in. A fault that is aimed at one
    /// name strikes all of its share.
    fn shard(&self, _settings: &Settings, _name: &Name) -> usize {
        0
    }

    /// How many requests the servers have had, refused ones too. [`Fault::MigrateSlot`] needs it.
    async fn requests(&self) -> Result<u64> {
        bail!("this subject does not count requests")
    }
}

/// A client, or its configuration, with the handle to its network.
#[derive(Debug)]
pub struct Linked<T> {
    /// What connects over the link.
    pub client: T,
    /// The link. It lasts until this is dropped.
    pub link: Arc<dyn Link>,
}

/// All that lies between one client and every server.
pub trait Link: std::fmt::Debug + Send + Sync {
    /// Starts a fault, in place of any other, on present and future connections.
    fn fail(&self, fault: LinkFault);

    /// Ends the fault, and says whether it touched any traffic.
    fn heal(&self) -> bool;

    /// How many bytes it has carried so far, both ways, if it counts them.
    fn bytes(&self) -> u64 {
        0
    }
}

/// What can go wrong with a [`Link`].
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkFault {
    /// Connections are reset, and new ones refused.
    Reset,
    /// Nothing arrives either way, and no connection closes. What was swallowed is never delivered.
    Silence,
    /// Requests are swallowed, and replies still arrive.
    DropRequests,
    /// Requests arrive, and replies are swallowed.
    DropReplies,
    /// Requests are held back, and delivered on healing even if the client has hung up since.
    HoldRequests,
    /// Replies are held back, and delivered on healing.
    HoldReplies,
    /// Everything arrives a twentieth of a second late.
    Delay,
}

/// What can go wrong with the servers. The leader is the primary on Redis, and any one node under
/// Redlock.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// The leader is killed, and another takes over.
    KillLeader,
    /// The leader is stopped by a signal, and another takes over. Healing resumes it.
    PauseLeader,
    /// The leader is cut off from the other servers but not from clients, and another takes over.
    IsolateLeader,
    /// The leader hands over and stays alive as a follower.
    Switchover,
    /// A follower is killed.
    KillFollower,
    /// A follower is stopped by a signal.
    PauseFollower,
    /// A follower is cut off from the other servers but not from clients.
    IsolateFollower,
    /// Each server in turn is killed and started again.
    RollingRestart,
    /// So many servers are killed that none can serve. Healing starts them again.
    Outage,
    /// Followers stop getting the leader's writes. A fault that deposes the leader may follow.
    StallReplication,
    /// The leader forgets all its data.
    Flush,
    /// The leader runs out of memory under `volatile-lru`.
    EvictVolatile,
    /// The leader runs out of memory under `allkeys-lru`.
    EvictAll,
    /// The leader runs out of memory under `noeviction`.
    MemoryFull,
    /// The name's slot starts moving to another primary, and stays half-way until healing.
    MigrateSlot,
    /// The history of past revisions is compacted.
    Compact,
}
