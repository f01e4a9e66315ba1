//! One distributed lock on Redis, etcd, ZooKeeper or files, chosen by config.
//!
//! ```
//! # #[tokio::main] async fn main() -> polylock::Result<()> {
//! // Or "redis://cache:6379", "etcd://a,b,c", "zookeeper://a,b,c", "file:///var/lock/shop".
//! let locks = polylock::connect("memory://").await?;
//!
//! let guard = locks.lock("order:1001").await?;
//! println!("writing with fencing token {}", guard.token());
//! guard.release().await
//! # }
//! ```
//!
//! Start at [`Locks`] for the kinds of lock, [`Config`] for files and variables, and [`blocking`]
//! for code that is not async.
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | `redis` | Redis and Valkey: one node, Sentinel, Cluster, Redlock | yes |
//! | `zookeeper` | ZooKeeper | yes |
//! | `etcd` | etcd, which needs `protoc` to build | no |
//! | `full` | all three | no |

pub mod blocking;
pub mod config;
mod connect;
pub mod migrate;

pub use polylock_api::*;
#[cfg(feature = "etcd")]
pub use polylock_etcd::{EtcdLock, EtcdOptions};
pub use polylock_file::{FileLock, FileOptions};
#[cfg(feature = "redis")]
pub use polylock_redis::{
    RedisLock, RedisOptions, Redlock, Topology as RedisTopology, cluster_key,
};
#[cfg(feature = "zookeeper")]
pub use polylock_zk::{Auth as ZkAuth, ZkLock, ZkOptions};

pub use self::config::{Config, Url, parse_duration};
pub use self::connect::connect;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/locks.md")]
struct Manual;
