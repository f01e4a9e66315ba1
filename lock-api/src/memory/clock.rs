//! The clock that a memory store shares with its clients.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::store::{Clock, Moment};

/// Follows tokio's clock, but moves at most `stride` between two readings.
///
/// The store and its heartbeats share the test's runtime. While that is blocked, or when
/// `tokio::time::advance` leaps, no heartbeat can run, and that must not cost anyone a lock.
pub(super) fn steady(stride: Duration) -> Clock {
    let last = Mutex::new((Instant::now(), Moment::default()));
    let runtime = tokio::runtime::Handle::current();
    Clock::new(move || {
        // A guard may be read on any thread, and a paused clock belongs to its runtime.
        let _inside = tokio::runtime::Handle::try_current().is_err().then(|| runtime.enter());
        let mut last = last.lock();
        let now = Instant::now().max(last.0);
        *last = (now, last.1 + (now - last.0).min(stride));
        last.1
    })
}
