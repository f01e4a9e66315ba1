//! The ZooKeeper backend of polylock, for ZooKeeper 3.6 and later.
//!
//! ```no_run
//! use polylock_api::{Address, Locks, Settings};
//! use polylock_zk::{ZkLock, ZkOptions};
//!
//! # #[tokio::main] async fn main() -> polylock_api::Result<()> {
//! let options = ZkOptions::new([Address::parse("127.0.0.1", 2181)?]);
//! let locks = Locks::new(ZkLock::connect(options, &Settings::default()).await?);
//! locks.lock("report").await?.release().await
//! # }
//! ```
//!
//! A ticket is an ephemeral sequential node, as `layout.rs` describes. `queues` decides whose turn
//! it is and what to watch, `session` does the I/O for that, and `link.rs` keeps a session connected
//! to some member of the ensemble. `member` makes each such connection with `zookeeper-client`.

mod admin;
mod layout;
mod link;
mod member;
mod options;
mod queues;
mod session;
mod store;
mod survey;

pub use self::options::{Auth, ZkOptions};
pub use self::store::ZkStore;

/// A client of the locks in one ZooKeeper ensemble. See the [crate] for an example.
pub type ZkLock = polylock_api::Engine<ZkStore>;
