//! The handle that applications hold, and all that it adds above [`DistributedLock`].

mod acquire;
mod election;
mod owner;
mod semaphore;
mod target;

use std::sync::Arc;

pub use self::acquire::Acquire;
pub use self::election::{Election, Leader};
use self::owner::Owner;
pub use self::semaphore::Semaphore;
pub use self::target::{All, Any, One, Target};
use crate::{Capabilities, DistributedLock, Guard, Mode, Name, Request, Result, Status};

/// A client of one backend. Clones share its sessions, so make one and pass it around.
///
/// Every acquisition excludes every other, even within one task, unless both come from one
/// [`owner`](Self::owner).
///
/// ```
/// use polylock_api::{Locks, MemoryLock};
///
/// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
/// let locks = Locks::new(MemoryLock::new());
/// let token = locks.lock("stock").run(|token| async move { token }).await?;
/// assert!(locks.lock("stock").await?.token() > token);
/// locks.close().await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Locks {
    backend: Arc<dyn DistributedLock>,
    owner: Option<Arc<Owner>>,
}

impl Locks {
    /// Wraps a backend.
    pub fn new(backend: impl DistributedLock) -> Self {
        Self::from(Arc::new(backend) as Arc<dyn DistributedLock>)
    }

    /// Takes `name` alone.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, or the lock if that had just come.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let guard = locks.lock("order:1001").await?;
    /// assert!(locks.lock("order:1001").try_now().await?.is_none());
    /// # Ok(()) }
    /// ```
    pub fn lock(&self, name: impl AsRef<str>) -> Acquire<One> {
        self.one(request(name, Mode::Exclusive))
    }

    /// Takes `name` beside other readers. A reader that arrives behind a waiting writer waits too.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, or the lock if that had just come.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let readers = (locks.read("catalog").await?, locks.read("catalog").await?);
    /// assert!(locks.lock("catalog").try_now().await?.is_none());
    /// # Ok(()) }
    /// ```
    pub fn read(&self, name: impl AsRef<str>) -> Acquire<One> {
        self.one(request(name, Mode::Shared))
    }

    /// Takes `name` in a mode that is known only at run time.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, or the lock if that had just come.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let permit = locks.acquire("sms", polylock_api::Mode::Permits { take: 1, of: 10 }).await?;
    /// # Ok(()) }
    /// ```
    pub fn acquire(&self, name: impl AsRef<str>, mode: Mode) -> Acquire<One> {
        self.one(request(name, mode))
    }

    /// Takes every one of `names` alone, or none. They are taken in sorted order, so two calls
    /// cannot deadlock. An empty list is `InvalidRequest`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future frees the names that it had, and leaves the queue that it was in.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let fence = locks.lock_all(["acct:1", "acct:2"]).run(async |tokens| tokens["acct:2"]).await?;
    /// assert!(locks.lock("acct:2").await?.token() > fence);
    /// # Ok(()) }
    /// ```
    pub fn lock_all(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Acquire<All> {
        Acquire::new(self, All::new(names))
    }

    /// Takes the first of `names` to be free. Ties are broken at random. An empty list is
    /// `InvalidRequest`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future leaves every queue that it was in.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let busy = locks.lock("stock:0").await?;
    /// assert_eq!(locks.lock_any(["stock:0", "stock:1"]).await?.name(), "stock:1");
    /// # Ok(()) }
    /// ```
    pub fn lock_any(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Acquire<Any> {
        Acquire::new(self, Any::new(names))
    }

    /// The semaphore `name`, taken to have `permits` permits. See [`Semaphore`] for an example.
    pub fn semaphore(&self, name: impl AsRef<str>, permits: u32) -> Semaphore {
        Semaphore { locks: self.clone(), name: Name::new(name), permits }
    }

    /// The election `name`. See [`Election`] for an example.
    pub fn election(&self, name: impl AsRef<str>) -> Election {
        Election { locks: self.clone(), name: Name::new(name) }
    }

    /// A new owner: a handle whose acquisitions, and those of its clones, re-enter each other.
    ///
    /// A lock is freed when the owner's last guard of it goes. An owner may read under its own
    /// exclusive hold. It may not upgrade a read, which would deadlock: that is `InvalidRequest`.
    /// Permits never re-enter; each acquisition takes its own.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let me = locks.owner();
    /// let (outer, inner) = (me.lock("a").await?, me.lock("a").await?);
    /// assert_eq!(outer.token(), inner.token());
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn owner(&self) -> Self {
        Self { backend: self.backend.clone(), owner: Some(Arc::new(Owner::new())) }
    }

    /// The holders and waiters of `name`. See [`Status`] for an example.
    pub async fn status(&self, name: impl AsRef<str>) -> Result<Status> {
        self.backend.status(&Name::new(name)?).await
    }

    /// The status of every name in use that starts with `prefix`, in order of name.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let held = locks.lock_all(["order:1", "order:2", "report"]).await?;
    /// assert_eq!(locks.list("order:").await?.len(), 2);
    /// # Ok(()) }
    /// ```
    pub async fn list(&self, prefix: impl AsRef<str>) -> Result<Vec<Status>> {
        self.backend.list(prefix.as_ref()).await
    }

    /// Takes `name` away from its holders, and counts them. The next waiter is granted before they
    /// hear of it, so for a moment there can be two holders: only tokens protect against that.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let stuck = locks.lock("report").await?;
    /// assert_eq!(locks.force_release("report").await?, 1);
    /// stuck.lost().await;
    /// # Ok(()) }
    /// ```
    pub async fn force_release(&self, name: impl AsRef<str>) -> Result<usize> {
        self.backend.force_release(&Name::new(name)?).await
    }

    /// Closes the client for all its clones and owners: guards are marked lost and then freed, and
    /// waiters get `Closed`. It ends within seconds even if the backend is down.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let guard = locks.lock("a").await?;
    /// locks.close().await?;
    /// assert!(!guard.is_held());
    /// # Ok(()) }
    /// ```
    pub async fn close(&self) -> Result<()> {
        self.backend.close().await
    }

    /// What the backend can do.
    pub fn capabilities(&self) -> Capabilities {
        self.backend.capabilities()
    }

    /// The backend itself.
    pub fn backend(&self) -> &Arc<dyn DistributedLock> {
        &self.backend
    }

    fn one(&self, request: Result<Request>) -> Acquire<One> {
        Acquire::new(self, request.map(One))
    }

    /// Takes one name, through the owner if there is one.
    async fn take(&self, request: Request) -> Result<Option<Guard>> {
        match &self.owner {
            Some(owner) => Box::pin(owner.take(&*self.backend, request)).await,
            None => self.backend.acquire(request).await,
        }
    }
}

impl From<Arc<dyn DistributedLock>> for Locks {
    fn from(backend: Arc<dyn DistributedLock>) -> Self {
        Self { backend, owner: None }
    }
}

fn request(name: impl AsRef<str>, mode: Mode) -> Result<Request> {
    Request::new(Name::new(name)?, mode)
}
