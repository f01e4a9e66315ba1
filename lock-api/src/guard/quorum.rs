//! One lock made of several, of which enough must be held.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use parking_lot::Mutex;

use super::{Guard, Lost};

/// How long a guard of a lost quorum is kept past the time that it had promised.
const MARGIN: Duration = Duration::from_millis(250);

/// Guards of which some number must be held, for the [`Hold`](super::Hold) of a backend that is
/// made of others. Clones share the guards.
///
/// ```
/// use polylock_api::{Locks, MemoryLock, Quorum};
///
/// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
/// let (a, b) = (MemoryLock::new(), MemoryLock::new());
/// let guards = [Locks::new(a.clone()).lock("x").await?, Locks::new(b).lock("x").await?];
/// let both = Quorum::new(2, guards);
/// a.expire();
/// assert!(both.valid_for().is_zero());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Quorum {
    needed: usize,
    guards: Arc<Mutex<Vec<Guard>>>,
}

impl Quorum {
    /// A quorum that lasts while `needed` of `guards` are held, and at least one.
    pub fn new(needed: usize, guards: impl IntoIterator<Item = Guard>) -> Self {
        Self { needed: needed.max(1), guards: Arc::new(Mutex::new(guards.into_iter().collect())) }
    }

    /// Counts one more guard, unless the quorum is over: lost is final.
    pub fn add(&self, guard: Guard) {
        let mut guards = self.guards.lock();
        if !self.validity(&guards).is_zero() {
            guards.push(guard);
        }
    }

    /// The time for which enough guards are valid.
    pub fn valid_for(&self) -> Duration {
        self.validity(&self.guards.lock())
    }

    /// Resolves when too few guards are held.
    pub fn lost(&self) -> Lost {
        let quorum = self.clone();
        Box::pin(async move {
            while let losses = quorum.losses()
                && losses.len() >= quorum.needed
            {
                select_all(losses).await;
            }
        })
    }

    /// Ends the quorum, and hands over its guards. There are none if it was over already.
    pub fn take(&self) -> Vec<Guard> {
        let guards = std::mem::take(&mut *self.guards.lock());
        if self.validity(&guards).is_zero() { Vec::new() } else { guards }
    }

    /// Frees what is left of a lost quorum, so that the lock passes on even if its holder keeps it.
    ///
    /// That waits until nobody relies on an earlier [`valid_for`](Self::valid_for): a guard that is
    /// lost early, as in a failover, keeps others out for that long, and so must the rest.
    pub async fn wind_down(&self) {
        let promised = self.guards.lock().iter().map(Guard::valid_for).max().unwrap_or_default();
        let _ = tokio::time::timeout(promised + MARGIN, join_all(self.losses())).await;
        self.take();
    }

    fn losses(&self) -> Vec<Lost> {
        self.guards.lock().iter().filter(|guard| guard.is_held()).map(Guard::lost).collect()
    }

    fn validity(&self, guards: &[Guard]) -> Duration {
        let mut times: Vec<_> = guards.iter().map(Guard::valid_for).collect();
        times.sort_unstable_by(|a, b| b.cmp(a));
        times.get(self.needed - 1).copied().unwrap_or_default()
    }
}
