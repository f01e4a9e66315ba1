//! The file backend of polylock: locks among the processes of one host, with no server.
//!
//! ```
//! use polylock_api::{Locks, Settings};
//! use polylock_file::{FileLock, FileOptions};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let dir = scratch.path().to_owned();
//! let locks = Locks::new(FileLock::connect(FileOptions::new(dir), &Settings::default()).await?);
//! locks.lock("report").await?.release().await?;
//! # Ok(()) }
//! ```
//!
//! This crate is also the worked example of a backend. `store.rs` and `session.rs` are all that the
//! engine asks for. The other files do what a server would, starting from `layout.rs`.

mod admin;
mod bell;
mod error;
mod layout;
mod lease;
mod options;
mod queue;
mod session;
mod store;
mod writer;

pub use self::lease::session_locks;
pub use self::options::FileOptions;
pub use self::store::FileStore;

/// A client of the locks in one directory. See the [crate] for an example.
pub type FileLock = polylock_api::Engine<FileStore>;
