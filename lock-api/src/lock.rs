//! The trait that every backend implements.

use std::fmt::Debug;
use std::time::Duration;

use async_trait::async_trait;

use crate::admin::Admin;
use crate::{Guard, Name, Request, Result, Status};

/// How often a backend that cannot watch a name is read by those who observe it.
pub(crate) const POLL: Duration = Duration::from_millis(200);

/// A client of some backend. Applications call it through [`Locks`](crate::Locks).
///
/// The short way to implement it is a [`Store`](crate::store::Store) for the
/// [`Engine`](crate::Engine). A direct implementation makes its guards with [`Guard::new`].
///
/// ```
/// use polylock_api::{DistributedLock, MemoryLock, Mode, Name, Request};
///
/// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
/// let backend: Box<dyn DistributedLock> = Box::new(MemoryLock::new());
/// let guard = backend.acquire(Request::new(Name::new("a")?, Mode::Exclusive)?).await?;
/// assert!(guard.is_some_and(|guard| guard.is_held()));
/// backend.close().await
/// # }
/// ```
#[async_trait]
pub trait DistributedLock: Debug + Send + Sync + 'static {
    /// Queues for a name. `None` answers only [`Wait::No`](crate::Wait::No), and means busy.
    ///
    /// A wait that runs out is `Timeout`, or `Unavailable` during an outage. Dropping the future
    /// leaves nothing behind.
    async fn acquire(&self, request: Request) -> Result<Option<Guard>>;

    /// The holders and waiters of a name.
    async fn status(&self, name: &Name) -> Result<Status>;

    /// The status of every name in use that starts with `prefix`, in order of name.
    async fn list(&self, prefix: &str) -> Result<Vec<Status>>;

    /// Removes the holders of a name, and counts them. Its waiters keep their places.
    async fn force_release(&self, name: &Name) -> Result<usize>;

    /// What this backend can do.
    fn capabilities(&self) -> Capabilities;

    /// Marks every guard lost, frees its lock, and fails every waiter with `Closed`.
    async fn close(&self) -> Result<()>;

    /// Returns once the holders may differ from those in `seen`. Returning early is harmless.
    async fn changed(&self, _seen: &Status) -> Result<()> {
        tokio::time::sleep(POLL).await;
        Ok(())
    }

    /// The operator's view of the namespace, if the backend has one.
    fn admin(&self) -> Option<&dyn Admin> {
        None
    }

    /// How many sessions this client has opened. Each is counted once [`Admin::clients`] lists it,
    /// and before it grants anything. While the count stands still, the client has not come back
    /// from an absence in which a migration could have passed it by. Does no I/O.
    fn sessions_opened(&self) -> u64 {
        0
    }
}

/// What a backend can do. The conformance suite runs the scenarios that these allow.
///
/// ```
/// use polylock_api::Capabilities;
///
/// let capabilities = Capabilities { permits: false, ..Capabilities::all("postgres") };
/// assert!(capabilities.shared);
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Capabilities {
    /// The kind of backend, as metrics and reports label it.
    pub backend: &'static str,
    /// Waiters are served in the order that they reached the backend, and appear in a status.
    pub ordered: bool,
    /// It grants read locks.
    pub shared: bool,
    /// It grants a semaphore's permits.
    pub permits: bool,
}

impl Capabilities {
    /// A backend that can do everything.
    pub const fn all(backend: &'static str) -> Self {
        Self { backend, ordered: true, shared: true, permits: true }
    }
}
