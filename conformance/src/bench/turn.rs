//! A task's side of a round: what to lock next, and the check that it is alone there.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::workload::{Hold, Names, Shape};

/// The names that the tasks of one entrant share, each with its number of holders.
pub(super) struct Arena {
    pub shape: Shape,
    prefix: String,
    names: Vec<String>,
    inside: Vec<AtomicU32>,
}

impl Arena {
    pub fn new(shape: Shape) -> Self {
        let count = match shape.names {
            Names::Own | Names::Fresh => 0,
            Names::One | Names::Read | Names::Permits(_) => 1,
            Names::PairOf(count) | Names::AnyOf(count) => count,
        };
        let prefix = format!("{:08x}", fastrand::u32(..));
        let names = (0..count).map(|index| format!("{prefix}:{index}")).collect();
        Self { shape, prefix, names, inside: (0..count).map(|_| AtomicU32::new(0)).collect() }
    }
}

/// One task's turns at the lock, one after another.
pub(super) struct Turn {
    arena: Arc<Arena>,
    own: String,
    stem: usize,
    count: u64,
    /// The shared names that this turn is for.
    picks: Vec<usize>,
    asked: Instant,
    waited: Duration,
}

impl Turn {
    pub fn new(arena: Arc<Arena>, task: usize) -> Self {
        let own = format!("{}:{task}:", arena.prefix);
        let (stem, picks) = (own.len(), arena.names.first().map(|_| 0).into_iter().collect());
        Self { arena, own, stem, count: 0, picks, asked: Instant::now(), waited: Duration::ZERO }
    }

    pub fn shape(&self) -> Shape {
        self.arena.shape
    }

    /// Starts the next turn.
    pub fn begin(&mut self, now: Instant) {
        self.count += 1;
        self.asked = now;
        match self.shape().names {
            Names::Fresh => {
                self.own.truncate(self.stem);
                let _ = write!(self.own, "{}", self.count);
            }
            Names::PairOf(count) => {
                let first = fastrand::usize(..count);
                self.picks = vec![first, (first + fastrand::usize(1..count)) % count];
            }
            _ => {}
        }
    }

    /// The name of a turn that is for one name.
    pub fn name(&self) -> &str {
        self.picked().next().unwrap_or(&self.own)
    }

    pub fn picked(&self) -> impl Iterator<Item = &str> {
        self.picks.iter().map(|&index| &*self.arena.names[index])
    }

    /// Every shared name.
    pub fn choices(&self) -> &[String] {
        &self.arena.names
    }

    /// Notes which of the [`choices`](Self::choices) was granted.
    pub fn chose(&mut self, name: &str) {
        self.picks.clear();
        self.picks.extend(self.arena.names.iter().position(|choice| choice == name));
    }

    /// The work under the lock. It fails if the lock has let in too many.
    pub async fn hold(&mut self) -> Result<()> {
        self.waited = self.asked.elapsed();
        let Shape { names, hold, .. } = self.shape();
        let room = match names {
            Names::Read => u32::MAX,
            Names::Permits(permits) => permits,
            _ => 1,
        };
        for &index in &self.picks {
            let before = self.arena.inside[index].fetch_add(1, SeqCst);
            ensure!(before < room, "{} had {} holders at once", self.name(), before + 1);
        }
        match hold {
            Hold::Nothing => {}
            Hold::Yield => tokio::task::yield_now().await,
            // On the thread, because tokio's timer would make about 2 ms of it.
            Hold::Millisecond => std::thread::sleep(Duration::from_millis(1)),
        }
        self.picks.iter().for_each(|&index| _ = self.arena.inside[index].fetch_sub(1, SeqCst));
        Ok(())
    }

    /// How long the last turn waited for its grant.
    pub fn waited(&self) -> Duration {
        self.waited
    }
}
