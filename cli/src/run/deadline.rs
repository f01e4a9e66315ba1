//! When the command must end.

use std::time::Duration;

use polylock::store::Moment;

/// Two readings of the system's clock, whose origin all processes share.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Deadline {
    /// When the group is asked to end.
    pub term: Moment,
    /// When it is made to.
    pub kill: Moment,
}

impl Deadline {
    pub const NEVER: Self = Self { term: Moment(Duration::MAX), kill: Moment(Duration::MAX) };

    /// KILL at `kill`, and TERM `notice` before.
    pub fn ending(kill: Moment, notice: Duration) -> Self {
        Self { term: Moment(kill.0.saturating_sub(notice)), kill }
    }

    /// TERM at `term`, and KILL `notice` after.
    pub fn starting(term: Moment, notice: Duration) -> Self {
        Self { term, kill: term + notice }
    }

    /// The deadline that meets both.
    pub fn and(self, other: Self) -> Self {
        Self { term: self.term.min(other.term), kill: self.kill.min(other.kill) }
    }
}
