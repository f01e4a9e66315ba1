//! Runs a [`Load`]: a few tasks that each take one name again and again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use polylock_api::Mode::{self, Exclusive, Permits, Shared};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::client::Client;
use crate::history::{COUNTER, Event, JOB, Load};

/// Above the ids that a fleet gives to the acquisitions that it orders.
static NEXT_HOLD: AtomicU64 = AtomicU64::new(1 << 32);

#[derive(Clone, Copy)]
struct Task {
    name: &'static str,
    modes: &'static [Mode],
    hold: Duration,
}

pub(super) fn start(client: &Arc<Client>, load: Load, tasks: &mut JoinSet<Result<()>>) {
    let can = client.locks.capabilities();
    let brief = |name, modes| Task { name, modes, hold: load.pace };
    // Two on one name, because requests of one client may share a ticket.
    let mut all = vec![brief(COUNTER, &[Exclusive]); 2];
    if can.shared {
        all.push(brief("catalog", &[Shared, Shared, Exclusive]));
    }
    if can.permits {
        all.push(brief("pool", &[Permits { take: 1, of: 3 }, Permits { take: 2, of: 3 }]));
    }
    client.report(Event::Loading { names: all.iter().map(|task| task.name.into()).collect() });
    all.push(Task { name: JOB, modes: &[Exclusive], hold: load.long_hold });

    let mut seeds = Rng::with_seed(load.seed);
    for task in all {
        tasks.spawn(task.repeat(client.clone(), load, seeds.fork()));
    }
}

impl Task {
    async fn repeat(self, client: Arc<Client>, load: Load, mut rng: Rng) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < load.limit {
            sleep(load.pace.mul_f64(rng.f64())).await;
            let mode = self.modes[rng.usize(..self.modes.len())];
            let timeout = match rng.u8(..10) {
                0 => Some(Duration::ZERO),
                1 => Some(load.pace.mul_f64(rng.f64())),
                _ => None,
            };
            let (hold, awaited) = (self.hold.mul_f64(rng.f64()), rng.u8(..4) > 0);
            let id = NEXT_HOLD.fetch_add(1, Ordering::Relaxed);
            let Some(mut guard) = client.acquire(id, self.name, mode, timeout).await else {
                continue;
            };
            match mode {
                Exclusive => guard.update(hold).await?,
                _ => guard.during(sleep(hold)).await,
            }
            if awaited {
                guard.release().await;
            }
        }
        Ok(())
    }
}
