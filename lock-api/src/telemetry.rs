//! The metrics that polylock records through the `metrics` crate.
//!
//! Each has the label `backend`. None has the lock's name, because there is no end to names.

use std::time::Instant;

use metrics::{counter, gauge, histogram};

/// Counter of acquisitions. Its label `outcome` is `granted`, `busy`, `cancelled`, or an
/// [`ErrorKind`](crate::ErrorKind) in snake case.
pub const ACQUISITIONS: &str = "polylock_acquisitions_total";
/// Histogram of the time from asking to the outcome.
pub const WAIT_SECONDS: &str = "polylock_wait_seconds";
/// Histogram of the lives of guards.
pub const HOLD_SECONDS: &str = "polylock_hold_seconds";
/// Gauge of the guards that exist.
pub const LOCKS_HELD: &str = "polylock_locks_held";
/// Counter of locks that were lost before their release.
pub const LOCKS_LOST: &str = "polylock_locks_lost_total";
/// Counter of attempts to send a release that failed. Each is tried again.
pub const FAILED_RELEASES: &str = "polylock_failed_releases_total";
/// Counter of heartbeats that failed. Each is tried again.
pub const FAILED_HEARTBEATS: &str = "polylock_failed_heartbeats_total";

pub(crate) fn count(metric: &'static str, backend: &'static str, by: usize) {
    counter!(metric, "backend" => backend).increment(by as u64);
}

/// Times one acquisition, and records it when dropped so that a cancelled one counts too.
pub(crate) struct WaitMeter {
    backend: &'static str,
    since: Instant,
    outcome: &'static str,
}

impl WaitMeter {
    pub fn start(backend: &'static str) -> Self {
        Self { backend, since: Instant::now(), outcome: "cancelled" }
    }

    pub fn finish<T>(mut self, result: &crate::Result<Option<T>>) {
        self.outcome = match result {
            Ok(Some(_)) => "granted",
            Ok(None) => "busy",
            Err(error) => error.kind().as_str(),
        };
    }
}

impl Drop for WaitMeter {
    fn drop(&mut self) {
        counter!(ACQUISITIONS, "backend" => self.backend, "outcome" => self.outcome).increment(1);
        histogram!(WAIT_SECONDS, "backend" => self.backend).record(self.since.elapsed());
    }
}

/// Counts one guard as held until it is dropped.
pub(crate) struct HoldMeter {
    backend: &'static str,
    since: Instant,
}

impl HoldMeter {
    pub fn start(backend: &'static str) -> Self {
        gauge!(LOCKS_HELD, "backend" => backend).increment(1);
        Self { backend, since: Instant::now() }
    }
}

impl Drop for HoldMeter {
    fn drop(&mut self) {
        gauge!(LOCKS_HELD, "backend" => self.backend).decrement(1);
        histogram!(HOLD_SECONDS, "backend" => self.backend).record(self.since.elapsed());
    }
}
