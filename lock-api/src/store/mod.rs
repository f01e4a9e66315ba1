//! What a backend writes to get the [`Engine`](crate::Engine).
//!
//! Every lock is a first-come queue of tickets under a name. A ticket belongs to a session, and is
//! granted when it fits beside all those ahead of it (see [`granted`]). A store keeps the queues;
//! the engine does guards, timeouts, cancellation, batching, retries and the deadline.
//!
//! # Errors
//!
//! The kind of a store's error tells the engine what to do next:
//!
//! | Kind | Meaning | The engine |
//! |---|---|---|
//! | `Unavailable` | the call may or may not have taken effect | tries again, and waiters ride it out |
//! | `Lost` | the session is over | loses its guards, and rejoins its waiters in a new one |
//! | any other | trying again is unlikely to help | fails those who wait on the call, and tries again |
//!
//! Every call must end in bounded time (see [`Settings::patience`]), and leave the store ready to
//! try another connection or server. Calls run on a runtime that the client has to itself.

mod batch;
mod claim;
mod queue;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::batch::{Batch, Join, Leave, Outcome, Serial, SessionId};
pub use self::claim::{Claim, FORMAT, check_format};
pub use self::queue::{Holders, granted};
use crate::admin::Admin;
pub use crate::engine::{Clock, Moment, Notices, patiently};
use crate::{Capabilities, Name, Result, Settings, Status};

/// One client's connection to the queues of one namespace.
#[async_trait]
pub trait Store: Send + Sync + Sized + 'static {
    /// Addresses, and the settings that only this store has.
    type Options: Send + 'static;

    /// Prepares a client. The engine opens a session next, so this need not reach a server.
    async fn connect(options: Self::Options, settings: &Settings) -> Result<Self>;

    /// The servers as errors and logs name them, without credentials.
    fn endpoint(&self) -> &str;

    /// What the store can do.
    fn capabilities(&self) -> Capabilities;

    /// Starts a session that lasts a lease from the start of this call, unless renewed.
    async fn open(&self, shard: usize, id: SessionId, notices: Notices)
    -> Result<Arc<dyn Session>>;

    /// Reads one queue.
    async fn status(&self, name: &Name) -> Result<Status>;

    /// Reads every queue that is not empty and whose name starts with `prefix`, in any order.
    async fn list(&self, prefix: &str) -> Result<Vec<Status>>;

    /// Removes the granted tickets of a name and counts them. Their sessions must hear of it
    /// through [`Notices::removed`]. The engine does not retry this, as it might hit a successor.
    async fn force_release(&self, name: &Name) -> Result<usize>;

    /// Returns once the holders may differ from those in `seen`. The engine also looks again by
    /// itself now and then, so a lost notification costs only time.
    async fn changed(&self, _seen: &Status) -> Result<()> {
        tokio::time::sleep(crate::lock::POLL).await;
        Ok(())
    }

    /// How the engine spreads its work.
    fn layout(&self) -> Layout {
        Layout::default()
    }

    /// The shard that keeps a name, below [`Layout::shards`].
    fn shard(&self, _name: &Name) -> usize {
        0
    }

    /// How much of [`Layout::session_room`] a ticket for this name takes.
    fn footprint(&self, _name: &Name) -> usize {
        0
    }

    /// The clock that deadlines are kept on.
    fn clock(&self) -> Clock {
        Clock::system()
    }

    /// The operator's view, if the store has one.
    fn admin(&self) -> Option<&dyn Admin> {
        None
    }
}

/// The liveness of one client in one shard. Its tickets go when it does.
#[async_trait]
pub trait Session: Send + Sync + 'static {
    /// The lease as the server granted it.
    fn lease(&self) -> Duration;

    /// One heartbeat, begun at `sent`. Returns a moment, no later than that, from which the session
    /// is sure to last a whole lease. This is the call that exclusion rests on.
    async fn renew(&self, sent: Moment) -> Result<Moment>;

    /// Removes the batch's leaves, then queues its joins in order, and returns an outcome for each
    /// join. A leave whose ticket is already gone is no error.
    ///
    /// Until an attempt succeeds the engine sends no other batch, only the same one with `resent`
    /// set. However many attempts arrive, and however late, the batch must take effect once: a
    /// repeat reports its tickets as they stand, and one that follows a later batch does nothing.
    async fn apply(&self, batch: &Batch, resent: bool) -> Result<Vec<Outcome>>;

    /// Runs for the life of the session and feeds its [`Notices`]. Returning ends the session, so
    /// it reconnects by itself, and then catches up on what it missed.
    async fn listen(&self) -> crate::Error {
        std::future::pending().await
    }

    /// Ends the session, and with it every ticket. It may be called again after a failure.
    async fn close(&self) -> Result<()>;

    /// Whether [`apply`](Self::apply) has a connection on the runtime that calls this. A lone caller
    /// then sends its own batch, which saves two thread switches. That call may stall or be dropped
    /// at any point, and may overlap the engine's resending of it.
    fn is_local(&self) -> bool {
        false
    }
}

/// How the engine spreads work over a store.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Layout {
    /// The most joins and leaves in one batch.
    pub batch: usize,
    /// How many shards there are. Each has sessions of its own, opened on first use.
    pub shards: usize,
    /// The most sessions that a client opens in one shard. It opens one more when they are full,
    /// and closes that one when it is idle.
    pub sessions: usize,
    /// The sum of [`Store::footprint`] that one session can bear.
    pub session_room: usize,
}

impl Default for Layout {
    fn default() -> Self {
        Self { batch: 1024, shards: 1, sessions: 1, session_room: usize::MAX }
    }
}
