//! The clock that deadlines are kept on.

use std::fmt;
use std::ops::Add;
use std::sync::Arc;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// `std::time::Instant` stops while a machine is suspended, but a lease on a server does not.
#[cfg(any(target_os = "linux", target_os = "android"))]
const COUNTS_SUSPEND: ClockId = ClockId::Boottime;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
const COUNTS_SUSPEND: ClockId = ClockId::Monotonic;

/// A reading of a [`Clock`]: the time since its origin.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Moment(pub Duration);

impl Moment {
    /// How long after `earlier` this is, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(later))
    }
}

/// A monotonic clock.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Moment + Send + Sync>);

impl Clock {
    /// The machine's clock. It counts time spent suspended, and all processes share its origin.
    pub fn system() -> Self {
        Self::new(|| Moment(clock_gettime(COUNTS_SUSPEND).try_into().unwrap_or_default()))
    }

    pub(crate) fn new(read: impl Fn() -> Moment + Send + Sync + 'static) -> Self {
        Self(Arc::new(read))
    }

    /// The time.
    pub fn now(&self) -> Moment {
        self.0()
    }

    /// Returns once this clock has reached `moment`.
    pub async fn sleep_until(&self, moment: Moment) {
        while let left = moment.since(self.now())
            && !left.is_zero()
        {
            tokio::time::sleep(left).await;
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Clock").field(&self.now()).finish()
    }
}
