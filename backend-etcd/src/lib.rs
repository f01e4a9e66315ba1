//! The etcd backend of polylock.
//!
//! A session is a lease, a ticket is a key on that lease, and a queue's order is that of the
//! revisions that created its keys. Applications reach it through `polylock` and an `etcd://` URL.
//!
//! ```no_run
//! use polylock_api::{Address, Locks, Settings};
//! use polylock_etcd::{EtcdLock, EtcdOptions};
//!
//! # #[tokio::main] async fn main() -> polylock_api::Result<()> {
//! let options = EtcdOptions::new(vec![Address::parse("127.0.0.1", 2379)?]);
//! let locks = Locks::new(EtcdLock::connect(options, &Settings::default()).await?);
//! let guard = locks.lock("order:1001").await?;
//! guard.release().await
//! # }
//! ```

mod admin;
mod batch;
mod connection;
mod error;
mod layout;
mod lease;
mod listen;
mod member;
mod options;
mod read;
mod session;
mod slots;
mod store;
mod view;
mod waits;

pub use self::options::EtcdOptions;
pub use self::store::EtcdStore;

/// A [`DistributedLock`](polylock_api::DistributedLock) on an etcd cluster.
pub type EtcdLock = polylock_api::Engine<EtcdStore>;
