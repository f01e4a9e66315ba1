//! What `polylock check` and `polylock migrate` need from a backend. Taking locks needs none of it.

use async_trait::async_trait;

use crate::{Client, Result};

/// The operator's view of one namespace.
#[async_trait]
pub trait Admin: Send + Sync {
    /// Looks the servers over for what is unsafe or slow.
    async fn inspect(&self) -> Result<Inspection>;

    /// The client of every live session, from the moment that it opened, with or without tickets.
    /// One with several sessions may appear more than once. A store that may just have forgotten
    /// some, as Redis has during its grace, is `Unavailable`.
    async fn clients(&self) -> Result<Vec<Client>>;

    /// Where the namespace's tokens stand.
    async fn frontier(&self) -> Result<Frontier>;

    /// The namespace's one record, as last stored: never from a server that lags. It is text that
    /// the store does not interpret, and it outlives every session. Each client reads it when it
    /// connects, so this should take one round trip.
    async fn record(&self) -> Result<Option<String>>;

    /// Stores `new` as the record if it is still `old`, and says whether it was.
    async fn swap_record(&self, old: Option<&str>, new: &str) -> Result<bool>;
}

/// What [`Admin::inspect`] saw.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// The server's product and version, such as `etcd 3.5.21`.
    pub server: String,
    /// The lease as the server granted it. The engine fills this in.
    pub lease: Option<std::time::Duration>,
    /// What an operator should know.
    pub findings: Vec<Finding>,
}

/// One thing about a set-up that will bite, with what to do about it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Finding {
    /// How badly.
    pub severity: Severity,
    /// The cause and the cure, in a sentence or two.
    pub message: String,
}

impl Finding {
    /// A finding of the given severity.
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into() }
    }
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Severity {
    /// Worth knowing.
    Note,
    /// Locks may be lost, slow or refused.
    Warning,
    /// There may be two holders.
    Unsafe,
}

/// Bounds on a namespace's positions (see [`FencingToken::at`](crate::FencingToken::at)).
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Frontier {
    /// No ticket that joined before the call has a greater position.
    pub issued: u64,
    /// No ticket that joins after the call has a smaller one.
    pub next: u64,
    /// The store can lose its record. Its positions then follow a clock, so that they still rise.
    pub forgetful: bool,
}

impl Frontier {
    /// The frontier of a store that keeps one durable counter, which now stands at `position`.
    pub const fn durable(position: u64) -> Self {
        Self { issued: position, next: position, forgetful: false }
    }
}
