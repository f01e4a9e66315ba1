//! What a run found. It serializes as the JSON that `run --json` writes.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::Evidence;
use super::evidence::seconds;

/// The results of some scenarios on some targets.
#[derive(Clone, Debug, Serialize)]
pub struct Results {
    /// The seed of every random choice.
    pub seed: u64,
    /// How long the whole run took.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub time: Duration,
    /// The targets, in the order given.
    pub targets: Vec<Tested>,
    /// One for each scenario on each target, in the order given.
    pub results: Vec<Verdict>,
}

/// A target as the run found it.
#[derive(Clone, Debug, Serialize)]
pub struct Tested {
    /// Its name.
    pub name: String,
    /// The server's product and version, if it tells.
    pub server: Option<String>,
    /// The lease that its clients asked for. Zero if it did not start.
    #[serde(rename = "lease_seconds", serialize_with = "seconds")]
    pub lease: Duration,
}

/// One scenario on one target.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// The target's name.
    pub target: String,
    /// The scenario's name.
    pub scenario: String,
    /// What a pass shows.
    pub shows: String,
    /// How it went.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// How long it ran.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub time: Duration,
    /// What it saw.
    #[serde(flatten)]
    pub evidence: Evidence,
}

/// How a scenario went, with the reason unless it passed.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[serde(tag = "outcome", content = "reason", rename_all = "lowercase")]
pub enum Outcome {
    /// It ran, and every check held.
    Pass,
    /// A check did not hold, or the target did not start.
    Fail(String),
    /// The target does not declare something that it needs, so it did not run.
    Unsupported(String),
}

/// How many scenarios had each outcome.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Tally {
    /// See [`Outcome::Pass`].
    pub passed: usize,
    /// See [`Outcome::Fail`].
    pub failed: usize,
    /// See [`Outcome::Unsupported`].
    pub unsupported: usize,
}

impl Results {
    /// The verdicts on one target.
    pub fn on<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a Verdict> {
        self.results.iter().filter(move |verdict| verdict.target == target)
    }

    /// The verdict of one scenario on one target.
    pub fn get(&self, target: &str, scenario: &str) -> Option<&Verdict> {
        self.results.iter().find(|it| it.target == target && it.scenario == scenario)
    }

    /// The name of each scenario that ran anywhere, with what it shows.
    pub fn scenarios(&self) -> Vec<(&str, &str)> {
        let mut seen = std::collections::HashSet::new();
        let first = self.results.iter().filter(|verdict| seen.insert(&verdict.scenario));
        first.map(|verdict| (&*verdict.scenario, &*verdict.shows)).collect()
    }

    /// The counts over all targets.
    pub fn tally(&self) -> Tally {
        self.results.iter().collect()
    }
}

impl Outcome {
    /// `pass`, `fail` or `unsupported`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail(_) => "fail",
            Self::Unsupported(_) => "unsupported",
        }
    }

    /// Why it did not pass.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Pass => None,
            Self::Fail(reason) | Self::Unsupported(reason) => Some(reason),
        }
    }
}

impl<'a> FromIterator<&'a Verdict> for Tally {
    fn from_iter<I: IntoIterator<Item = &'a Verdict>>(verdicts: I) -> Self {
        let mut tally = Self::default();
        for verdict in verdicts {
            match verdict.outcome {
                Outcome::Pass => tally.passed += 1,
                Outcome::Fail(_) => tally.failed += 1,
                Outcome::Unsupported(_) => tally.unsupported += 1,
            }
        }
        tally
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { passed, failed, unsupported } = self;
        write!(f, "{passed} passed, {failed} failed, {unsupported} unsupported")
    }
}
