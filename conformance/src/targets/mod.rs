//! The topologies that the tool starts for itself, as [`Subject`](crate::Subject)s.
//!
//! ```
//! use polylock::{Locks, Settings};
//! use polylock_conformance::Subject;
//! use polylock_conformance::targets::Target;
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let testbed = Target::Memory.start().await?;
//! let locks = Locks::from(testbed.connect(&Settings::default()).await?);
//! assert!(locks.lock("a").try_now().await?.is_some());
//! # Ok(()) }
//! ```

mod client;
mod deployment;
mod etcd_faults;
mod memory;
mod redis_faults;
mod remote;
mod testbed;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use self::remote::Remote;
pub use self::testbed::Testbed;
use crate::Fault;

/// A backend in one topology, on loopback.
#[derive(
    Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// The reference store, in this process.
    Memory,
    /// Files in a temporary folder.
    File,
    /// One Redis node.
    Redis,
    /// A Redis primary, two replicas and three sentinels.
    RedisSentinel,
    /// Three Redis Cluster primaries with a replica each.
    RedisCluster,
    /// Three independent Redis nodes.
    Redlock,
    /// Three etcd members.
    Etcd,
    /// Three ZooKeeper members.
    Zookeeper,
}

/// How a target differs from the one that scenarios run on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Keeps the servers' own durability, and puts no proxy between them, as a benchmark must.
    /// They then cannot be partitioned.
    pub stock: bool,
    /// Starts one member of etcd or ZooKeeper in place of three.
    pub single: bool,
    /// What the network adds to each round trip between a client and a server.
    pub round_trip: Duration,
}

impl Target {
    /// Every target, whether this build has it or not.
    pub const ALL: [Self; 8] = [
        Self::Memory,
        Self::File,
        Self::Redis,
        Self::RedisSentinel,
        Self::RedisCluster,
        Self::Redlock,
        Self::Etcd,
        Self::Zookeeper,
    ];

    /// Its name on the command line and in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::File => "file",
            Self::Redis => "redis",
            Self::RedisSentinel => "redis-sentinel",
            Self::RedisCluster => "redis-cluster",
            Self::Redlock => "redlock",
            Self::Etcd => "etcd",
            Self::Zookeeper => "zookeeper",
        }
    }

    /// Whether it is one of the Redis topologies.
    pub fn is_redis(self) -> bool {
        matches!(self, Self::Redis | Self::RedisSentinel | Self::RedisCluster | Self::Redlock)
    }

    /// Whether this build has the feature that it needs.
    pub fn is_built(self) -> bool {
        self.missing_feature().is_none()
    }

    /// Starts its servers. They are gone once the last handle is dropped or this process ends.
    pub async fn start(self) -> Result<Arc<Testbed>> {
        self.start_with(Options::default()).await
    }

    /// Like [`start`](Self::start), with other options.
    pub async fn start_with(self, options: Options) -> Result<Arc<Testbed>> {
        let missing = self.missing_feature();
        ensure!(
            missing.is_none(),
            "this build lacks the target {self}: build polylock-conformance with --features {}",
            missing.unwrap_or_default()
        );
        let testbed = tokio::task::spawn_blocking(move || Testbed::start(self, options)).await?;
        testbed.map(Arc::new).with_context(|| format!("cannot start the target {self}"))
    }

    fn missing_feature(self) -> Option<&'static str> {
        match self {
            Self::Etcd if !cfg!(feature = "etcd") => Some("etcd"),
            Self::Zookeeper if !cfg!(feature = "zookeeper") => Some("zookeeper"),
            _ if self.is_redis() && !cfg!(feature = "redis") => Some("redis"),
            _ => None,
        }
    }

    /// The faults that can happen to it.
    fn faults(self, options: Options) -> Vec<Fault> {
        use Fault::*;
        const ANY: &[Fault] = &[RollingRestart, Outage];
        const GROUP: &[Fault] = &[KillLeader, PauseLeader, KillFollower, PauseFollower];
        const DATA: &[Fault] = &[Flush, EvictVolatile, EvictAll, MemoryFull];
        let (cuts, stall): (&[_], &[_]) = match options.partitionable() {
            true => (&[IsolateLeader, IsolateFollower], &[StallReplication]),
            false => (&[], &[]),
        };
        match self {
            Self::Memory | Self::File => Vec::new(),
            Self::Redis => [ANY, DATA].concat(),
            Self::RedisSentinel => [ANY, GROUP, DATA, cuts, stall, &[Switchover]].concat(),
            Self::RedisCluster => {
                [ANY, GROUP, DATA, cuts, stall, &[Switchover, MigrateSlot]].concat()
            }
            Self::Redlock => [ANY, GROUP, DATA].concat(),
            Self::Etcd if options.single => [ANY, &[Compact]].concat(),
            Self::Etcd => [ANY, GROUP, cuts, &[Switchover, Compact]].concat(),
            Self::Zookeeper if options.single => ANY.to_vec(),
            Self::Zookeeper => [ANY, GROUP, cuts].concat(),
        }
    }
}

impl Options {
    fn partitionable(self) -> bool {
        !self.stock && cfg!(target_os = "linux")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
