//! The figures of one backend, drawn from its verdicts.

use anyhow::Result;
use serde::Serialize;

use crate::bench::Figures;
use crate::report::overlaps;
use crate::suite::{Measure, Outcome, Results, Tested, Verdict};

pub(super) const EXCLUSION: [&str; 2] = ["exclusion-among-clients", "process-exclusion"];
pub(super) const REENTRANCY: &str = "reentrancy";
pub(super) const ORDER: &str = "first-come-order";
pub(super) const CRASH: &str = "crashed-holder";
pub(super) const PAUSE: &str = "paused-holder";
pub(super) const FAILOVER: &str = "leader-killed";
pub(super) const SERVER_FAULTS: [&str; 4] =
    ["unreplicated-failover", FAILOVER, "leader-isolated", "flush"];

/// How one contender did. Times are in seconds, and a figure that was not measured is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    /// Its name, as in the results.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// Whether no scenario failed on it.
    pub sound: bool,
    /// One holder at a time, while the servers are well.
    pub exclusion: Check,
    /// An owner enters its own lock again.
    pub reentrancy: Check,
    /// Waiters are served in order.
    pub order: Check,
    /// One holder at a time, while servers die, are cut off or lose data.
    pub server_faults: Check,
    /// The lease on which `takeover` was measured.
    pub lease: f64,
    /// From a holder's crash to the next grant.
    pub takeover: Option<f64>,
    /// The longest time without a grant of a busy name, when the leader is killed.
    pub stall: Option<f64>,
    /// Whether a lock that was held then was still held afterwards.
    pub survives: Option<bool>,
    /// How fast it is.
    pub speed: Option<Speed>,
    /// Why that could not be measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed_error: Option<String>,
}

/// What a contender is, which decides what it can be recommended for.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// It excludes only within a process.
    Process,
    /// It excludes only within a host.
    Host,
    /// It runs on servers that the tool started.
    Network,
    /// It runs on a user's own server.
    Remote,
    /// It is not polylock.
    Naive,
}

/// What some scenarios showed together, from the least to the most telling.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// None of them could run.
    Unsupported,
    /// All that ran passed.
    Pass,
    /// One failed.
    Fail,
    /// One failed, and its timeline has holds that overlap.
    TwoHolders,
}

/// The three workloads of a comparison.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Speed {
    /// One caller.
    pub solo: Pace,
    /// 256 tasks with a name each.
    pub wide: Pace,
    /// 64 tasks of 4 clients on one name.
    pub hot: Pace,
}

/// How one workload went.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pace {
    /// Grants per second.
    pub rate: f64,
    /// The median wait for a grant, in seconds.
    pub p50: f64,
    /// The wait that 99 in 100 stay under.
    pub p99: f64,
}

impl From<Figures> for Pace {
    fn from(Figures { rate, p50, p99, .. }: Figures) -> Self {
        Self { rate, p50, p99 }
    }
}

impl Standing {
    pub(super) fn new(
        kind: Kind,
        tested: &Tested,
        results: &Results,
        speed: Result<Speed>,
    ) -> Self {
        let verdict = |scenario: &str| results.get(&tested.name, scenario);
        let check = |scenarios: &[&str]| {
            let checks = scenarios.iter().filter_map(|it| verdict(it)).map(Check::of);
            checks.max().unwrap_or(Check::Unsupported)
        };
        let figure = |scenario, name| match *verdict(scenario)?.evidence.measurements.get(name)? {
            Measure::Seconds(time) => Some(time.as_secs_f64()),
            Measure::Count(count) => Some(count as f64),
        };
        Self {
            name: tested.name.clone(),
            kind,
            sound: results.on(&tested.name).all(|it| Check::of(it) < Check::Fail),
            exclusion: check(&EXCLUSION),
            reentrancy: check(&[REENTRANCY]),
            order: check(&[ORDER]),
            server_faults: check(&SERVER_FAULTS),
            lease: tested.lease.as_secs_f64(),
            takeover: figure(CRASH, "takeover"),
            stall: figure(FAILOVER, "stall"),
            survives: figure(FAILOVER, "holder-kept").map(|kept| kept > 0.0),
            speed_error: speed.as_ref().err().map(|error| format!("{error:#}")),
            speed: speed.ok(),
        }
    }
}

impl Check {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Unsupported => "unsupported",
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::TwoHolders => "two holders",
        }
    }

    pub(crate) fn of(verdict: &Verdict) -> Self {
        match verdict.outcome {
            Outcome::Unsupported(_) => Self::Unsupported,
            Outcome::Pass => Self::Pass,
            Outcome::Fail(_) if overlaps(&verdict.evidence.timeline).is_empty() => Self::Fail,
            Outcome::Fail(_) => Self::TwoHolders,
        }
    }
}
