//! Switching backends on a live fleet, with exclusion and rising tokens throughout.
//!
//! A config with `[migrate_from]` connects as [`Migrating`], which takes each lock on both
//! backends. [`Migration`] is the operator's side, as `polylock migrate` calls it.
//!
//! ```no_run
//! use polylock::migrate::Step;
//!
//! # #[tokio::main] async fn main() -> polylock::Result<()> {
//! let config = "url = 'zk://zoo'\n[migrate_from]\nurl = 'redis://cache'";
//! let migration = polylock::Config::from_toml(config)?.migration().await?;
//! if migration.status().await?.step == Step::CutOver {
//!     println!("{}", migration.cut_over().await?);
//! }
//! migration.close().await
//! # }
//! ```
//!
//! # Why it is safe
//!
//! **Exclusion.** A migrating client meets an old-only one on the old backend, and a new-only one on
//! the new backend, in the same mode: so readers and permits add up there as they always do. Those
//! two would meet nowhere, so they never run together. A new-only client is refused until the
//! cut-over, which is refused while an old-only client has a session, and from then on an old-only
//! client is refused. One that was away during the cut-over has lost its locks with its session, and
//! reads the namespace's record again before its next grant.
//!
//! **Tokens.** A migrating client chooses between its two tokens while it holds both locks. A hold
//! that spans the cut-over keeps its old token, and whoever follows it gets a new one, above all old
//! ones. A waiter gets a new one too, and keeps its place.
//!
//! **No deadlock.** Each name is taken on the old backend first, and `lock_all` finishes one name
//! before it starts the next. So all clients follow one order, by name and then by backend, and some
//! only skip steps of it. A move back would reverse that order, so it cannot begin while any client
//! is still leaving.

mod both;
mod fleet;
mod migrating;
mod migration;
mod numbering;
mod progress;
mod queues;
mod recheck;
mod record;
mod route;
mod standalone;

use std::sync::Arc;

use polylock_api::admin::Admin;
use polylock_api::{DistributedLock, Error, ErrorKind, Result};

pub use self::fleet::Fleet;
pub use self::migrating::Migrating;
pub use self::migration::Migration;
pub use self::progress::{Progress, Step};
pub use self::standalone::standalone;

/// One end of a migration: a namespace on some backend.
///
/// The cut-over tells clients apart by their [`Role`](crate::Role), so each side must be connected
/// with the right one in its [`Settings`](crate::Settings). [`Migrating`] has an example.
#[derive(Clone, Debug)]
pub struct Side {
    /// A plain client of the backend, not one that went through [`standalone`].
    pub lock: Arc<dyn DistributedLock>,
    /// Its URL and namespace, without credentials. Hosts may spell it differently.
    pub id: String,
}

impl Side {
    fn admin(&self) -> Result<&dyn Admin> {
        self.lock.admin().ok_or_else(|| {
            let message = "this backend has no operator's view, which a migration needs";
            Error::new(ErrorKind::Unsupported, message).with_endpoint(&self.id)
        })
    }
}

/// The error for a config that does not suit the step that the fleet is at.
fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
