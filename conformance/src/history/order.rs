//! What a fleet tells its workers, as one JSON line each on their standard input.

use std::time::Duration;

use polylock_api::Mode;
use serde::{Deserialize, Serialize};

use super::HoldId;

/// The busiest name of a [`Load`], and so the one to aim a fault at.
pub const COUNTER: &str = "counter";

/// The name that a [`Load`] holds for long.
pub const JOB: &str = "job";

/// A worker's own round of acquisitions: a hot mutex, a read-write lock and a semaphore as far as
/// the backend has them, and a mutex with long holds. Most wait their turn, and some give up early.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Load {
    /// The seed of its choices.
    pub seed: u64,
    /// The longest brief hold, and the longest rest between two.
    pub pace: Duration,
    /// The longest long hold. A fault shows most when it finds a lock held, and outlasts a lease.
    pub long_hold: Duration,
    /// It ends by itself after this long.
    pub limit: Duration,
}

impl Load {
    /// About twenty grants a second on each name, for ten minutes at most.
    pub fn new(seed: u64, lease: Duration) -> Self {
        let (pace, limit) = (Duration::from_millis(100), Duration::from_secs(600));
        Self { seed, pace, long_hold: lease * 2, limit }
    }
}

#[derive(Deserialize, Serialize)]
pub(super) enum Order {
    /// Always first, and only then.
    Connect {
        config: String,
    },
    Load(Load),
    /// Takes a lock and keeps it. A timeout of zero asks once.
    Acquire {
        hold: HoldId,
        name: String,
        mode: Mode,
        timeout: Option<Duration>,
    },
    /// What to do with an acquisition's guard, as soon as there is one.
    Then(HoldId, Step),
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) enum Step {
    /// Updates the register, whether or not the guard reads as held.
    Write,
    Release,
}
