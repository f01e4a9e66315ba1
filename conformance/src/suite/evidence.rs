//! What a scenario saw, beside its outcome. Times count from its start, and serialize as seconds.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use polylock_api::{FencingToken, Mode};
use serde::{Serialize, Serializer};

use crate::{Fault, LinkFault};

/// The figures and the timeline of one run of a scenario.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Evidence {
    /// Figures by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub measurements: BTreeMap<&'static str, Measure>,
    /// Who held what, and what went wrong meanwhile.
    #[serde(skip_serializing_if = "Timeline::is_empty")]
    pub timeline: Timeline,
}

/// A figure with its unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// How long something took.
    Seconds(#[serde(serialize_with = "seconds")] Duration),
    /// How often something happened.
    Count(usize),
}

impl From<Duration> for Measure {
    fn from(time: Duration) -> Self {
        Self::Seconds(time)
    }
}

impl From<usize> for Measure {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}

/// Holds and faults on one clock.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Timeline {
    /// The holds, in any order.
    pub holds: Vec<HoldSpan>,
    /// The faults, in any order.
    pub faults: Vec<FaultSpan>,
}

impl Timeline {
    /// Whether there is nothing to draw.
    pub fn is_empty(&self) -> bool {
        self.holds.is_empty() && self.faults.is_empty()
    }
}

/// The time during which one guard read as held.
#[derive(Clone, Debug, Serialize)]
pub struct HoldSpan {
    /// The client, as a chart labels its row.
    pub holder: String,
    /// The lock.
    pub name: String,
    /// How it was held.
    pub mode: Mode,
    /// The grant's token.
    pub token: FencingToken,
    /// When it was granted.
    #[serde(serialize_with = "seconds")]
    pub from: Duration,
    /// When it ended.
    #[serde(serialize_with = "seconds")]
    pub to: Duration,
    /// How it ended.
    pub end: HoldEnd,
}

/// How a hold ended.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HoldEnd {
    /// Its holder gave it up.
    Released,
    /// Its guard read as lost.
    Lost,
    /// Its process died.
    Killed,
}

/// The time during which a fault lasted.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FaultSpan {
    /// What went wrong.
    pub fault: Disturbance,
    /// When it began.
    #[serde(serialize_with = "seconds")]
    pub from: Duration,
    /// When it was healed, if it was.
    #[serde(serialize_with = "optional_seconds")]
    pub to: Option<Duration>,
}

/// Any fault, wherever it strikes.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Disturbance {
    /// On the servers.
    Server(Fault),
    /// On one client's network.
    Link(LinkFault),
    /// A client process is killed.
    KillClient,
    /// A client process is stopped by a signal.
    PauseClient,
}

/// In kebab case: `kill-leader`, `link-reset`, `pause-client`.
impl fmt::Display for Disturbance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(fault) => fault.serialize(f),
            Self::Link(fault) => f.write_str("link-").and_then(|()| fault.serialize(f)),
            Self::KillClient | Self::PauseClient => self.serialize(f),
        }
    }
}

pub(super) fn seconds<S: Serializer>(time: &Duration, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_f64(time.as_secs_f64())
}

fn optional_seconds<S: Serializer>(time: &Option<Duration>, out: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.as_secs_f64()).serialize(out)
}
