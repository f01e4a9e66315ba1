//! The one builder behind every acquisition.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tracing::Instrument;

use super::{Locks, Target};
use crate::guard::{Held, finish};
use crate::telemetry::WaitMeter;
use crate::{Error, ErrorKind, Result, Wait};

/// An acquisition that has not begun. Await it to wait for its turn, through any outage, or finish
/// it with [`try_now`](Self::try_now) or [`run`](Self::run).
///
/// # Cancel safety
///
/// However it is finished, dropping the future leaves nothing behind: only its place in the queue
/// is lost.
#[derive(Debug)]
#[must_use = "nothing is locked until this is awaited"]
pub struct Acquire<T> {
    locks: Locks,
    target: Result<T>,
    timeout: Option<Duration>,
    max_hold: Option<Duration>,
}

impl<T: Target> Acquire<T> {
    pub(super) fn new(locks: &Locks, target: Result<T>) -> Self {
        Self { locks: locks.clone(), target, timeout: None, max_hold: None }
    }

    /// Gives up after `timeout`: with `Timeout` if the lock stayed busy, and with `Unavailable` if
    /// the backend is out of reach by then. Zero asks once, like [`try_now`](Self::try_now).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let held = locks.lock("a").await?;
    /// let late = locks.lock("a").timeout(Duration::from_millis(10)).await;
    /// assert_eq!(late.unwrap_err().kind(), polylock_api::ErrorKind::Timeout);
    /// # Ok(()) }
    /// ```
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Loses the lock `limit` after the grant, so that work that hangs cannot keep it for ever.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// let stuck = locks.lock("report").max_hold(Duration::from_millis(10)).await?;
    /// let next = locks.lock("report").await?;
    /// assert!(!stuck.is_held());
    /// # Ok(()) }
    /// ```
    pub fn max_hold(self, limit: Duration) -> Self {
        Self { max_hold: Some(limit), ..self }
    }

    /// Asks once. `None` means that the lock is held or that others wait for it. A backend that is
    /// out of reach is `Unavailable`, within seconds.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// match locks.lock("nightly").try_now().await? {
    ///     Some(guard) => guard.release().await?,
    ///     None => println!("another host is on it"),
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn try_now(self) -> Result<Option<T::Guard>> {
        self.take(Wait::No).await
    }

    /// Runs `work` under the lock and releases it. `work` gets the [proof](Target::Proof): for one
    /// name, its token.
    ///
    /// If the lock is lost first, the work is dropped and the result is `Lost`. Work that finished
    /// while the lock was held is `Ok` even if the release then fails, because a caller that took
    /// it for a failure would do the work twice.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
    /// # async fn deduct(_: polylock_api::FencingToken) -> std::io::Result<u32> { Ok(9) }
    /// let left = locks.lock("stock").run(|token| deduct(token)).await??;
    /// assert_eq!(left, 9);
    /// # Ok(()) }
    /// ```
    pub async fn run<F: Future>(self, work: impl FnOnce(T::Proof) -> F) -> Result<F::Output> {
        let guard = self.wait().await?;
        let mut lost = guard.lost();
        // The clock is read before each step, so work never resumes after a pause past the lease.
        let lost =
            poll_fn(|cx| if guard.is_held() { lost.poll_unpin(cx) } else { Poll::Ready(()) });
        let output = tokio::select! {
            biased;
            () = lost => None,
            output = work(T::proof(&guard)) => Some(output),
        };
        finish(guard, output).await
    }

    async fn wait(self) -> Result<T::Guard> {
        let name = self.target.as_ref().map_err(Error::clone)?.name().clone();
        let wait = match self.timeout {
            None => Wait::Forever,
            Some(Duration::ZERO) => Wait::No,
            Some(timeout) => Wait::at_most(timeout),
        };
        self.take(wait).await?.ok_or_else(|| Error::timeout().with_name(&name))
    }

    async fn take(self, wait: Wait) -> Result<Option<T::Guard>> {
        let Self { locks, target, max_hold, .. } = self;
        let target = target?;
        if max_hold == Some(Duration::ZERO) {
            let error = Error::new(ErrorKind::InvalidRequest, "max_hold must be above zero");
            return Err(error.with_name(target.name()));
        }
        let backend = locks.capabilities().backend;
        let owner = locks.owner.as_ref().map(|owner| owner.id);
        let span = tracing::debug_span!("acquire", name = ?target.name(), owner, backend);
        let meter = WaitMeter::start(backend);
        let taken = target.take(&locks, wait).instrument(span).await;
        meter.finish(&taken);
        Ok(taken?.map(|held| {
            held.map_each(|mut guard| {
                tracing::debug!(name = ?guard.name(), owner, token = %guard.token(), "granted");
                if let Some(limit) = max_hold {
                    guard = guard.limited(limit, backend);
                }
                guard.metered(backend)
            })
        }))
    }
}

impl<T: Target> IntoFuture for Acquire<T> {
    type Output = Result<T::Guard>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.wait())
    }
}
