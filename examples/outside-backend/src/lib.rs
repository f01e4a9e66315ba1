//! A polylock backend written with only public API.
//!
//! `server.rs` stands in for your database, and `store.rs` is the client that the engine drives.

mod server;
mod store;

pub use self::server::{Connection, Server};
pub use self::store::TableStore;

/// The backend's lock type: the engine over its store.
pub type TableLock = polylock_api::Engine<TableStore>;
