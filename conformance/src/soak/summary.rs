//! What a soak comes to.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::history::{Failure, Findings};
use crate::suite::HoldEnd;

/// The counts of a soak, which display as a table, and its failure if it had one.
#[derive(Debug)]
pub struct Summary {
    /// How many faults of each kind bit.
    pub faults: BTreeMap<String, usize>,
    /// How many did not.
    pub missed: usize,
    /// How many guards were granted.
    pub holds: usize,
    /// How many of those ended in a loss or a death.
    pub cut_short: usize,
    /// How many violations the history has.
    pub violations: usize,
    /// See [`Findings::stall`].
    pub stall: Duration,
    /// See [`Findings::recovery`].
    pub recovery: Duration,
    /// How long it ran.
    pub time: Duration,
    /// All that happened, as [`Fleet::history`](crate::history::Fleet::history) gives it.
    pub history: String,
    /// What went wrong, and where the history was saved.
    pub failure: Option<Failure>,
}

impl Summary {
    pub(super) fn new(
        findings: &Findings,
        time: Duration,
        history: String,
        failure: Option<Failure>,
    ) -> Self {
        let mut faults = BTreeMap::new();
        for span in &findings.faults {
            *faults.entry(span.fault.to_string()).or_default() += 1;
        }
        Self {
            faults,
            missed: findings.missed,
            holds: findings.holds.len(),
            cut_short: findings.holds.iter().filter(|hold| hold.end != HoldEnd::Released).count(),
            violations: findings.violations.len(),
            stall: findings.stall.unwrap_or_default(),
            recovery: findings.recovery.unwrap_or_default(),
            time,
            history,
            failure,
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { faults, missed, holds, cut_short, violations, stall, recovery, time, .. } = self;
        faults.iter().try_for_each(|(fault, count)| writeln!(f, "{count:>7}  {fault}"))?;
        let total: usize = faults.values().sum();
        writeln!(f, "{total:>7}  faults in {time:.0?}, and {missed} more that did not bite")?;
        writeln!(f, "{holds:>7}  holds, of which faults cut {cut_short} short")?;
        writeln!(f, "{violations:>7}  violations")?;
        write!(f, "The longest stall was {stall:.1?}, and the slowest recovery {recovery:.1?}.")
    }
}
