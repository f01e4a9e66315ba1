//! Counting semaphores.

use super::{Acquire, Locks, One};
use crate::{Mode, Name, Request, Result};

/// A name that callers share up to a number of permits.
///
/// The number is not stored: each caller brings its own, and while those in the queue disagree,
/// as in a rolling deploy, the smallest holds. A dead holder's permits come back with its lease.
///
/// ```
/// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
/// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
/// let sms = locks.semaphore("sms", 10);
/// let eight = sms.acquire(8).await?;
/// assert!(sms.acquire(3).try_now().await?.is_none());
/// assert!(sms.acquire(2).try_now().await?.is_some());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Semaphore {
    pub(super) locks: Locks,
    pub(super) name: Result<Name>,
    pub(super) permits: u32,
}

impl Semaphore {
    /// Takes `permits` at once. None, or more than there are, is `InvalidRequest`.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in the queue, or the permits if they had just come.
    pub fn acquire(&self, permits: u32) -> Acquire<One> {
        let mode = Mode::Permits { take: permits, of: self.permits };
        self.locks.one(self.name.clone().and_then(|name| Request::new(name, mode)))
    }
}
