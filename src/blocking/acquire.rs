//! Acquisitions and guards for code that is not async.

use std::ops::Deref;
use std::time::Duration;

use polylock_api::{Held, Result, Target, finish};

use super::runtime::Runtime;

/// The blocking form of [`Acquire`](crate::Acquire). Finish it with [`wait`](Self::wait),
/// [`try_now`](Self::try_now) or [`run`](Self::run).
#[derive(Debug)]
#[must_use = "nothing is locked until `wait`, `try_now` or `run` is called"]
pub struct Acquire<T> {
    inner: crate::Acquire<T>,
    runtime: Runtime,
}

impl<T: Target> Acquire<T> {
    pub(super) fn new(inner: crate::Acquire<T>, runtime: &Runtime) -> Self {
        Self { inner, runtime: runtime.clone() }
    }

    /// See [`Acquire::timeout`](crate::Acquire::timeout).
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { inner: self.inner.timeout(timeout), ..self }
    }

    /// See [`Acquire::max_hold`](crate::Acquire::max_hold).
    pub fn max_hold(self, limit: Duration) -> Self {
        Self { inner: self.inner.max_hold(limit), ..self }
    }

    /// Blocks until its turn comes.
    pub fn wait(self) -> Result<Holding<T::Guard>> {
        let inner = self.runtime.block_on(self.inner.into_future())?;
        Ok(Holding { inner, runtime: self.runtime })
    }

    /// See [`Acquire::try_now`](crate::Acquire::try_now).
    pub fn try_now(self) -> Result<Option<Holding<T::Guard>>> {
        let inner = self.runtime.block_on(self.inner.try_now())?;
        Ok(inner.map(|inner| Holding { inner, runtime: self.runtime }))
    }

    /// Runs `work` under the lock and releases it, as [`Acquire::run`](crate::Acquire::run) does.
    ///
    /// A thread cannot be stopped, so `work` runs to its end even if the lock is lost, and the
    /// result is then `Lost`. Fence its writes with the token.
    pub fn run<R>(self, work: impl FnOnce(T::Proof) -> R) -> Result<R> {
        let Holding { inner, runtime } = self.wait()?;
        let output = work(T::proof(&inner));
        runtime.block_on(finish(inner, Some(output)))
    }
}

/// The blocking form of [`Guard`](crate::Guard).
pub type Guard = Holding<crate::Guard>;

/// The blocking form of [`Guards`](crate::Guards).
pub type Guards = Holding<crate::Guards>;

/// A [`Guard`] or [`Guards`]. It derefs to the async one for all that does not wait.
///
/// ```
/// # use std::time::Duration;
/// # let locks = polylock::blocking::connect("memory://")?;
/// let guard = locks.lock("report").max_hold(Duration::from_millis(10)).wait()?;
/// assert!(guard.wait_lost(Duration::from_secs(60))?);
/// assert!(!guard.is_held());
/// # Ok::<(), polylock::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a guard releases its lock"]
pub struct Holding<G> {
    inner: G,
    runtime: Runtime,
}

impl<G: Held> Holding<G> {
    /// Blocks until the lock is lost or `timeout` has passed, and says whether it is lost.
    pub fn wait_lost(&self, timeout: Duration) -> Result<bool> {
        self.runtime
            .block_on(async { Ok(tokio::time::timeout(timeout, self.inner.lost()).await.is_ok()) })
    }

    /// See [`Guard::release`](crate::Guard::release).
    pub fn release(self) -> Result<()> {
        self.runtime.block_on(self.inner.release())
    }

    /// See [`Guard::resign`](crate::Guard::resign).
    pub fn resign(self) -> Result<()> {
        self.release()
    }
}

impl<G> Deref for Holding<G> {
    type Target = G;

    fn deref(&self) -> &G {
        &self.inner
    }
}
