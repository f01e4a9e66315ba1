//! The held lock, as the source of the command's deadline.

use std::time::Duration;

use polylock::store::Clock;
use polylock::{Error, ErrorKind, Guard, Name};

use super::deadline::Deadline;

/// How long before KILL comes TERM, in a hold that is good for `span`. The other four fifths are
/// for heartbeats to get through a failover.
fn notice(span: Duration) -> Duration {
    span / 5
}

pub struct Hold<'a> {
    pub guard: &'a Guard,
    pub clock: Clock,
    /// The longest that the guard has been good for. The config cannot tell: servers clamp leases.
    span: Duration,
    /// What the guard last promised. It stands even after a loss that was reported early.
    promised: Deadline,
    /// From `--max-hold`. The guard's own limit would free the lock while the command was dying.
    limit: Deadline,
    /// Set once there is reason to end the command sooner.
    cut: Deadline,
}

impl<'a> Hold<'a> {
    pub fn new(guard: &'a Guard, max_hold: Option<Duration>) -> Self {
        let clock = Clock::system();
        let (now, span) = (clock.now(), guard.valid_for());
        let limit = max_hold
            .map_or(Deadline::NEVER, |most| Deadline::ending(now + most, notice(span.min(most))));
        let promised = Deadline::ending(now + span, notice(span));
        Self { guard, clock, span, promised, limit, cut: Deadline::NEVER }
    }

    pub fn deadline(&mut self) -> Deadline {
        // The clock is read first, so a pause in between can only make the deadline earlier.
        let (now, valid) = (self.clock.now(), self.guard.valid_for());
        if valid.is_zero() {
            self.end_in(Duration::ZERO);
        } else {
            self.span = self.span.max(valid);
            self.promised = Deadline::ending(now + valid, notice(self.span));
        }
        self.promised.and(self.limit).and(self.cut)
    }

    /// Brings TERM forward to `delay` from now, for good.
    pub fn end_in(&mut self, delay: Duration) {
        self.cut = self.cut.and(Deadline::starting(self.clock.now() + delay, notice(self.span)));
    }

    /// How often the deadline must be read for the watchdog's copy to be fresh.
    pub fn pace(&self) -> Duration {
        notice(self.span) / 4
    }

    /// Why the command had to be ended.
    pub fn cause(&self) -> &'static str {
        if self.clock.now() >= self.limit.term {
            "lost at --max-hold, so the command was ended"
        } else if self.guard.is_held() {
            "about to be lost for want of heartbeats, so the command was ended"
        } else {
            "lost while the command ran, so it was ended"
        }
    }

    pub fn loss(&self, message: &str) -> Error {
        let error = Error::new(ErrorKind::Lost, message);
        Name::new(self.guard.name()).map_or(error.clone(), |name| error.with_name(&name))
    }
}
