//! Who holds a name, and who waits for it.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::store::granted;
use crate::{FencingToken, Mode, Name};

/// The queue of one name, as it was when read.
///
/// ```
/// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
/// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
/// let guard = locks.lock("report").await?;
/// let status = locks.status("report").await?;
/// assert!(status.is_held() && status.waiters.is_empty());
/// assert_eq!(status.holders[0].token, Some(guard.token()));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The lock.
    pub name: Name,
    /// The tickets that are granted.
    pub holders: Vec<Entry>,
    /// The tickets that wait, the next first.
    pub waiters: Vec<Entry>,
}

impl Status {
    /// Splits a whole queue, given in order, into holders and waiters.
    pub fn new(name: Name, mut queue: Vec<Entry>) -> Self {
        let waiters = queue.split_off(granted(queue.iter().map(|entry| entry.mode)));
        Self { name, holders: queue, waiters }
    }

    /// Whether anyone holds the name.
    pub fn is_held(&self) -> bool {
        !self.holders.is_empty()
    }
}

/// One ticket in a [`Status`]. The default is a ticket of another lock library: exclusive, with
/// nothing else known.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Entry {
    /// How it shares the name.
    pub mode: Mode,
    /// The token of its first turn.
    pub token: Option<FencingToken>,
    /// How many requests of its client joined with it, to hold the name one after another.
    pub turns: u16,
    /// When it joined the queue.
    pub since: Option<SystemTime>,
    /// Whose it is.
    pub client: Option<Client>,
    /// A candidate's value.
    pub value: Option<String>,
}

impl Default for Entry {
    fn default() -> Self {
        let mode = Mode::Exclusive;
        Self { mode, token: None, turns: 1, since: None, client: None, value: None }
    }
}

/// The process behind a session, in its own words.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Client {
    /// The name of its host.
    pub host: String,
    /// Its process id there.
    pub pid: u32,
    /// Its part in a migration, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
}

/// What a [`Client`] is to a migration. A cut-over waits until no client is without a role.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// It takes each lock here, and then on the new backend.
    Leaving {
        /// The new backend and namespace, as this client spells them.
        to: String,
    },
    /// It takes each lock on the old backend, and then here.
    Arriving,
    /// It takes no locks: it reports on a migration, or moves it on.
    Operator {
        /// Set on the old backend: the new one.
        to: Option<String>,
    },
}

impl Client {
    /// This process.
    pub fn current() -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { host, pid: std::process::id(), role: None }
    }
}
