//! The Redis backend of polylock: one node, Sentinel, Cluster and Redlock.
//!
//! ```no_run
//! use polylock_api::{Address, Locks, Settings};
//! use polylock_redis::{RedisLock, RedisOptions, Topology};
//!
//! # #[tokio::main] async fn main() -> polylock_api::Result<()> {
//! let options = RedisOptions::new(Topology::Single(Address::parse("cache", 6379)?));
//! let locks = Locks::new(RedisLock::connect(options, &Settings::default()).await?);
//! locks.lock("report").await?.release().await
//! # }
//! ```
//!
//! The queues are kept by the scripts in `lua/`, which start from `shard.lua`. Redis can forget a
//! lock, so two rules keep exclusion. `grace.rs` lets nothing be granted until forgotten holders
//! have run out. `route/` stops a deposed primary from keeping them alive.

mod admin;
mod error;
mod grace;
mod info;
mod layout;
mod net;
mod options;
#[cfg(test)]
mod properties;
mod reader;
mod redlock;
mod reply;
mod route;
mod scripts;
mod session;
mod store;

pub use self::layout::cluster_key;
pub use self::options::{RedisOptions, Topology};
pub use self::redlock::Redlock;
pub use self::store::RedisStore;

/// A client of the locks on one Redis, Sentinel service or Cluster. See the [crate] for an example.
pub type RedisLock = polylock_api::Engine<RedisStore>;
