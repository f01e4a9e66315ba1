//! Another client of the same servers, which shows what a large job costs everyone else.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use polylock::{Guard, Locks};
use tokio::task::JoinSet;

/// It holds one lock throughout, and takes another every few milliseconds.
pub(super) struct Bystander {
    guard: Guard,
    longest: Arc<Mutex<Duration>>,
    cycling: JoinSet<polylock::Result<()>>,
}

impl Bystander {
    pub async fn start(locks: Locks) -> Result<Self> {
        let guard = locks.lock("bystander:held").await?;
        let (longest, mut cycling) = (Arc::<Mutex<Duration>>::default(), JoinSet::new());
        let noted = longest.clone();
        cycling.spawn(async move {
            loop {
                let start = Instant::now();
                locks.lock("bystander:cycled").await?.release().await?;
                let longest = start.elapsed().max(*noted.lock());
                *noted.lock() = longest;
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        });
        Ok(Self { guard, longest, cycling })
    }

    /// Its slowest lock and release since the last call. It is an error if it has lost its lock.
    pub fn stall(&mut self) -> Result<Duration> {
        self.cycling.try_join_next().transpose()?.transpose()?;
        ensure!(self.guard.is_held(), "a bystander lost its lock");
        Ok(std::mem::take(&mut self.longest.lock()))
    }
}
