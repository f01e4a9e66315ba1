//! The [`DistributedLock`] trait, its types, and the engine under every polylock backend.
//!
//! Applications depend on `polylock`, which re-exports this crate and adds configuration and the
//! backends. Depend on this one to accept a lock in a library, or to write a backend.
//!
//! ```
//! use polylock_api::{Locks, MemoryLock};
//!
//! # #[tokio::main] async fn main() -> polylock_api::Result<()> {
//! let locks = Locks::new(MemoryLock::new());
//! let guard = locks.lock("order:1001").await?;
//! assert!(locks.lock("order:1001").try_now().await?.is_none());
//! guard.release().await
//! # }
//! ```
//!
//! There are three layers. [`Locks`] holds what needs no server: owners, sets of names, elections.
//! [`DistributedLock`] is what it calls. [`Engine`] implements that trait over a [`store::Store`],
//! which is all that a backend has to write.

mod address;
pub mod admin;
mod engine;
mod error;
mod guard;
pub mod limits;
mod lock;
mod locks;
mod memory;
mod name;
mod request;
mod settings;
mod status;
pub mod store;
pub mod telemetry;
mod token;

pub use async_trait::async_trait;

pub use self::address::Address;
pub use self::engine::Engine;
pub use self::error::{Error, ErrorKind, Result};
pub use self::guard::{Guard, Guards, Held, Hold, Lost, Quorum, Tokens, finish};
pub use self::lock::{Capabilities, DistributedLock};
pub use self::locks::{Acquire, All, Any, Election, Leader, Locks, One, Semaphore, Target};
pub use self::memory::{MemoryClient, MemoryLock, MemoryStore};
pub use self::name::Name;
pub use self::request::{Mode, Request, Wait};
pub use self::settings::{Secret, Settings, Tls, TlsFiles};
pub use self::status::{Client, Entry, Role, Status};
pub use self::token::FencingToken;
