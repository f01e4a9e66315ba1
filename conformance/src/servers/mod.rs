//! Real servers on loopback, started and stopped by the suite.
//!
//! Each lives in a temporary folder, and is gone with it when its owner is dropped or this process
//! ends in any way, so servers can be shared in a `static`. Every call here blocks.
//!
//! | Server | Found as | Unless this is set |
//! |---|---|---|
//! | Redis | `redis-server` on the path | `POLYLOCK_TEST_REDIS_SERVER` |
//! | etcd | `etcd` on the path | `POLYLOCK_TEST_ETCD` |
//! | ZooKeeper | Debian's jars, run by `java` | `POLYLOCK_TEST_ZOOKEEPER_CLASSPATH` |
//!
//! ```no_run
//! use polylock_conformance::servers::{Etcd, Setup, Topology};
//!
//! let etcd = Etcd::start(3, &Setup::default())?;
//! println!("connect to {}", etcd.url());
//!
//! let old = etcd.leader()?;
//! etcd.members()[old].kill();
//! assert_ne!(etcd.leader()?, old);
//! etcd.heal()?;
//! # anyhow::Ok(())
//! ```

mod authority;
mod caller;
mod etcd;
mod folder;
mod partition;
mod port;
mod process;
mod redis;
mod server;
mod setup;
mod topology;
mod zookeeper;

pub use self::authority::{Authority, Identity};
pub use self::etcd::Etcd;
pub use self::folder::Folder;
pub use self::port::Port;
pub use self::redis::{Cluster, Independent, Redis, Reply, Sentinel};
pub use self::server::Server;
pub use self::setup::{ServerTls, Setup};
pub use self::topology::{Topology, eventually};
pub use self::zookeeper::ZooKeeper;
