//! Judges a history. It is a pure function, and shares no code with what it judges.

mod exclusion;
mod holds;
mod progress;
#[cfg(test)]
mod tests;
mod violation;
mod writes;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::holds::Hold;
use self::progress::Progress;
pub(super) use self::progress::Roster;
pub use self::violation::Violation;
use super::{Denial, Event, Record};
use crate::suite::FaultSpan;

/// What a run must have done to count, beside being safe.
#[derive(Clone, Copy, Debug)]
pub struct Demands {
    /// The fewest holds.
    pub holds: usize,
    /// The fewest faults that bit.
    pub faults: usize,
    /// The most faults that did not.
    pub misses: usize,
    /// How soon after the last open fault heals every loaded worker, and every name that they take
    /// briefly, must have a grant.
    pub recovery: Duration,
}

impl Demands {
    /// So many holds and faults at least, all of which bit, and recovery within half a minute.
    pub const fn at_least(holds: usize, faults: usize) -> Self {
        Self { holds, faults, misses: 0, recovery: Duration::from_secs(30) }
    }
}

/// What a history shows.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// What went wrong, breaches of safety first.
    pub violations: Vec<Violation>,
    /// Every guard that vouched for any time at all, in order of grant.
    pub holds: Vec<Hold>,
    /// The faults that bit.
    pub faults: Vec<FaultSpan>,
    /// How many did not.
    pub missed: usize,
    /// The longest time from a fault to the next grant of a lock that it cost its holder.
    pub takeover: Option<Duration>,
    /// The longest time around a fault in which a busy name was not granted.
    pub stall: Option<Duration>,
    /// The longest time from healing until everyone had been granted again.
    pub recovery: Option<Duration>,
}

/// Checks a history, whose records may come in any order between workers.
///
/// ```
/// use polylock_conformance::history::{Demands, Violation, check};
///
/// let findings = check(&[], &Demands::at_least(1, 0));
/// assert!(matches!(findings.violations[..], [Violation::TooFewHolds { .. }]));
/// ```
pub fn check(history: &[Record], demands: &Demands) -> Findings {
    let mut history: Vec<&Record> = history.iter().collect();
    history.sort_by_key(|record| record.at);

    let (holds, revivals) = holds::gather(&history);
    let mut names = BTreeMap::<&str, Vec<&Hold>>::new();
    holds.iter().for_each(|hold| names.entry(&hold.name).or_default().push(hold));
    let progress = progress::follow(&history, demands);

    let mut violations: Vec<_> = names.values().flat_map(|of| exclusion::overlaps(of)).collect();
    violations.extend(names.values().flat_map(|of| exclusion::token_falls(of)));
    violations.extend(names.values().flat_map(|of| writes::check(of)));
    violations.extend(revivals);
    violations.extend(history.iter().filter_map(|Record { who, event, .. }| match event {
        Event::Exited { expected: false } => Some(Violation::Crashed { who: who.clone() }),
        Event::Denied { why: Denial::Failed(error), .. } => {
            Some(Violation::Errored { who: who.clone(), error: error.clone() })
        }
        _ => None,
    }));
    violations.extend(progress.violations);
    if holds.len() < demands.holds {
        violations.push(Violation::TooFewHolds { found: holds.len(), wanted: demands.holds });
    }

    let Progress { faults, missed, stall, recovery, .. } = progress;
    let takeover = names.values().filter_map(|of| exclusion::takeover(of, &faults)).max();
    Findings { violations, holds, faults, missed, takeover, stall, recovery }
}
