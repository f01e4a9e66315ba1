//! The same locks for code that is not async. No runtime is needed.
//!
//! ```
//! use std::time::Duration;
//!
//! let locks = polylock::blocking::connect("memory://")?;
//! let guard = locks.lock("report").timeout(Duration::from_secs(5)).wait()?;
//! assert!(locks.lock("report").try_now()?.is_none());
//! guard.release()?;
//!
//! let doubled = locks.lock("stock").run(|_token| 21 * 2)?;
//! # assert_eq!(doubled, 42);
//! # Ok::<(), polylock::Error>(())
//! ```
//!
//! Calling it from async code would stall that code's runtime, so it is `InvalidRequest`. Inside
//! `spawn_blocking` it works.

mod acquire;
mod runtime;

use futures_util::StreamExt;
use polylock_api::{All, Any, Capabilities, Leader, One, Result, Status};

pub use self::acquire::{Acquire, Guard, Guards, Holding};
use self::runtime::Runtime;
use crate::Config;

/// The blocking form of [`connect`](crate::connect).
pub fn connect(url: impl AsRef<str>) -> Result<Locks> {
    Locks::connect(url)
}

impl Config {
    /// The blocking form of [`connect`](Self::connect).
    ///
    /// ```
    /// let locks = polylock::Config::from_toml("url = 'memory://'")?.connect_blocking()?;
    /// # Ok::<(), polylock::Error>(())
    /// ```
    pub fn connect_blocking(&self) -> Result<Locks> {
        Locks::connect_with(self.connect())
    }
}

/// The blocking form of [`Locks`](crate::Locks), whose documentation applies. Clones share one
/// client, and any number of threads may use it at once.
#[derive(Clone, Debug)]
pub struct Locks {
    inner: crate::Locks,
    runtime: Runtime,
}

impl Locks {
    /// See [`connect`](crate::connect).
    pub fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::connect_with(crate::connect(url))
    }

    /// Wraps the handle that `connect` makes, such as one on a backend of your own.
    ///
    /// ```
    /// use polylock::{Locks, MemoryLock, blocking};
    ///
    /// let locks = blocking::Locks::connect_with(async { Ok(Locks::new(MemoryLock::new())) })?;
    /// # Ok::<(), polylock::Error>(())
    /// ```
    pub fn connect_with(connect: impl Future<Output = Result<crate::Locks>>) -> Result<Self> {
        let runtime = Runtime::new()?;
        Ok(Self { inner: runtime.block_on(connect)?, runtime })
    }

    /// See [`Locks::lock`](crate::Locks::lock).
    pub fn lock(&self, name: impl AsRef<str>) -> Acquire<One> {
        Acquire::new(self.inner.lock(name), &self.runtime)
    }

    /// See [`Locks::read`](crate::Locks::read).
    pub fn read(&self, name: impl AsRef<str>) -> Acquire<One> {
        Acquire::new(self.inner.read(name), &self.runtime)
    }

    /// See [`Locks::lock_all`](crate::Locks::lock_all).
    pub fn lock_all(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Acquire<All> {
        Acquire::new(self.inner.lock_all(names), &self.runtime)
    }

    /// See [`Locks::lock_any`](crate::Locks::lock_any).
    pub fn lock_any(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Acquire<Any> {
        Acquire::new(self.inner.lock_any(names), &self.runtime)
    }

    /// See [`Locks::semaphore`](crate::Locks::semaphore).
    pub fn semaphore(&self, name: impl AsRef<str>, permits: u32) -> Semaphore {
        Semaphore { inner: self.inner.semaphore(name, permits), runtime: self.runtime.clone() }
    }

    /// See [`Locks::election`](crate::Locks::election).
    pub fn election(&self, name: impl AsRef<str>) -> Election {
        Election { inner: self.inner.election(name), runtime: self.runtime.clone() }
    }

    /// See [`Locks::owner`](crate::Locks::owner).
    #[must_use]
    pub fn owner(&self) -> Self {
        Self { inner: self.inner.owner(), runtime: self.runtime.clone() }
    }

    /// See [`Locks::status`](crate::Locks::status).
    pub fn status(&self, name: impl AsRef<str>) -> Result<Status> {
        self.runtime.block_on(self.inner.status(name))
    }

    /// See [`Locks::list`](crate::Locks::list).
    pub fn list(&self, prefix: impl AsRef<str>) -> Result<Vec<Status>> {
        self.runtime.block_on(self.inner.list(prefix))
    }

    /// See [`Locks::force_release`](crate::Locks::force_release).
    pub fn force_release(&self, name: impl AsRef<str>) -> Result<usize> {
        self.runtime.block_on(self.inner.force_release(name))
    }

    /// See [`Locks::close`](crate::Locks::close).
    pub fn close(&self) -> Result<()> {
        self.runtime.block_on(self.inner.close())
    }

    /// See [`Locks::capabilities`](crate::Locks::capabilities).
    pub fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }
}

/// The blocking form of [`Semaphore`](crate::Semaphore).
///
/// ```
/// # let locks = polylock::blocking::connect("memory://")?;
/// let sms = locks.semaphore("sms", 3);
/// let two = sms.acquire(2).wait()?;
/// assert!(sms.acquire(2).try_now()?.is_none());
/// # Ok::<(), polylock::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Semaphore {
    inner: crate::Semaphore,
    runtime: Runtime,
}

impl Semaphore {
    /// See [`Semaphore::acquire`](crate::Semaphore::acquire).
    pub fn acquire(&self, permits: u32) -> Acquire<One> {
        Acquire::new(self.inner.acquire(permits), &self.runtime)
    }
}

/// The blocking form of [`Election`](crate::Election).
///
/// ```
/// # let locks = polylock::blocking::connect("memory://")?;
/// let jobs = locks.election("jobs");
/// let term = jobs.campaign("node-a").wait()?;
/// assert_eq!(jobs.observe().next().unwrap()?, jobs.leader()?);
/// # Ok::<(), polylock::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Election {
    inner: crate::Election,
    runtime: Runtime,
}

impl Election {
    /// See [`Election::campaign`](crate::Election::campaign).
    pub fn campaign(&self, value: impl AsRef<str>) -> Acquire<One> {
        Acquire::new(self.inner.campaign(value), &self.runtime)
    }

    /// See [`Election::leader`](crate::Election::leader).
    pub fn leader(&self) -> Result<Option<Leader>> {
        self.runtime.block_on(self.inner.leader())
    }

    /// See [`Election::observe`](crate::Election::observe). Each `next` blocks until a change.
    pub fn observe(&self) -> impl Iterator<Item = Result<Option<Leader>>> + Send + use<> {
        let (mut changes, runtime) = (self.inner.observe(), self.runtime.clone());
        std::iter::from_fn(move || {
            runtime.block_on(async { changes.next().await.transpose() }).transpose()
        })
    }
}
