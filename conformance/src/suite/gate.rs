//! Lets scenarios in as fast as the machine bears them.
//!
//! Some scenarios mostly wait for leases and some keep a core busy, by amounts that differ with the
//! backend, the build and whatever else runs. So no fixed number at a time is both quick and safe
//! for heartbeats. What delays those is the queue of threads that wait for a core, and the gate
//! opens while that is short.

use std::num::NonZeroUsize;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

/// So many scenarios run however busy the machine is, so that a run always ends.
const FEWEST_PER_CORE: usize = 2;
/// No more run however idle it seems.
const MOST_PER_CORE: usize = 24;
/// No more run where the queue cannot be read.
const BLIND_PER_CORE: usize = 3;

/// How many looks at the queue come before each admission. They also give the last scenario time to
/// show in it.
const LOOKS: usize = 8;
const BETWEEN_LOOKS: Duration = Duration::from_millis(8);

pub(super) struct Gate {
    cores: usize,
    most: usize,
    places: Semaphore,
    heavy: Semaphore,
    door: Mutex<()>,
}

/// A running scenario's place.
pub(super) struct Place<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Gate {
    pub fn new(jobs: Option<NonZeroUsize>) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let per_core = if runnable().is_some() { MOST_PER_CORE } else { BLIND_PER_CORE };
        let most = jobs.map_or(cores * per_core, NonZeroUsize::get).min(Semaphore::MAX_PERMITS);
        let (places, heavy) = (Semaphore::new(most), Semaphore::new(cores.div_ceil(2)));
        Self { cores, most, places, heavy, door: Mutex::new(()) }
    }

    /// Waits for room, in order of arrival. Heavy scenarios take turns on half the cores instead.
    pub async fn enter(&self, heavy: bool) -> Place<'_> {
        if heavy {
            let core = self.heavy.acquire().await.ok();
            return Place { _permits: [core, self.places.acquire().await.ok()] };
        }
        let _door = self.door.lock().await;
        let place = self.places.acquire().await.ok();
        let entered = || self.most - self.places.available_permits();
        while entered() > self.cores * FEWEST_PER_CORE && self.is_crowded().await {}
        Place { _permits: [None, place] }
    }

    /// Whether, on average, threads are waiting for a core.
    async fn is_crowded(&self) -> bool {
        let mut seen = 0;
        for _ in 0..LOOKS {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            seen += runnable().unwrap_or(0);
        }
        seen > LOOKS * self.cores
    }
}

/// How many other threads are running or ready to, as Linux tells it.
fn runnable() -> Option<usize> {
    let load = std::fs::read_to_string("/proc/loadavg").ok()?;
    let (runnable, _threads) = load.split_whitespace().nth(3)?.split_once('/')?;
    runnable.parse::<usize>().ok()?.checked_sub(1)
}
