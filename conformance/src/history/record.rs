//! What a history is made of.

use std::sync::Arc;
use std::time::Duration;

use polylock_api::store::{Clock, Moment};
use polylock_api::{FencingToken, Mode};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::suite::Disturbance;

/// The label of one worker process, or of the servers.
pub type Who = Arc<str>;

/// One acquisition, among those of its worker.
pub type HoldId = u64;

/// One line of a history.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Record {
    /// When it happened, since the run began. It serializes as microseconds.
    #[serde(with = "micros")]
    pub at: Duration,
    /// To whom.
    pub who: Who,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// Something that a worker did, or that was done to a worker or to the servers.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    /// The worker has a client.
    Connected,
    /// It starts its load.
    Loading {
        /// The names that it takes briefly and often, so that a gap between grants is a stall.
        names: Vec<String>,
    },
    /// An acquisition returned a guard.
    Granted {
        /// The acquisition.
        hold: HoldId,
        /// The lock.
        name: String,
        /// How it is held.
        mode: Mode,
        /// The guard's token.
        #[serde(deserialize_with = "token")]
        token: FencingToken,
        /// The guard vouches that nobody else is granted before then.
        #[serde(with = "micros")]
        until: Duration,
    },
    /// An acquisition ended without a guard.
    Denied {
        /// The acquisition.
        hold: HoldId,
        /// Why.
        why: Denial,
    },
    /// A guard vouches for longer.
    Vouched {
        /// The acquisition.
        hold: HoldId,
        /// The new end of its promise.
        #[serde(with = "micros")]
        until: Duration,
    },
    /// A guard reads as lost. What it has vouched for still stands.
    Lost {
        /// The acquisition.
        hold: HoldId,
    },
    /// A holder read the counter in the name's register, slept, and wrote it back one higher.
    Wrote {
        /// The acquisition.
        hold: HoldId,
        /// What came of it.
        #[serde(flatten)]
        write: Write,
        /// The guard still read as held afterwards.
        held: bool,
    },
    /// A guard is about to be released or dropped, which ends its promise.
    Releasing {
        /// The acquisition.
        hold: HoldId,
    },
    /// An awaited release returned.
    Released {
        /// The acquisition.
        hold: HoldId,
        /// What it said.
        outcome: Release,
    },
    /// A line on a worker's standard error, or why a fault did not bite.
    Logged {
        /// The line.
        line: String,
    },
    /// The worker is about to be killed: a fault that is over as soon as it begins.
    Killed,
    /// The worker is about to be told to close its client and exit.
    Stopping,
    /// The process is gone.
    Exited {
        /// It ended well, or by a kill that was meant.
        expected: bool,
    },
    /// A fault begins.
    #[serde(skip_deserializing)]
    Injected {
        /// The fault.
        fault: Disturbance,
    },
    /// A fault is over.
    #[serde(skip_deserializing)]
    Healed {
        /// The fault.
        fault: Disturbance,
        /// It had an effect.
        bit: bool,
    },
}

/// One write to a token-checking register.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Write {
    /// How many writes reached the register before it.
    pub position: u64,
    /// The value of the counter that it carried.
    pub count: u64,
    /// No earlier write had a greater token.
    pub accepted: bool,
}

/// Why an acquisition gave no guard.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Denial {
    /// The lock was busy for the whole wait.
    Busy,
    /// The backend was out of reach.
    Unavailable,
    /// Any other error, or any end to a wait without a timeout, in its own words.
    Failed(String),
}

/// What a release returned.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Release {
    /// The backend confirmed it.
    Confirmed,
    /// The lock had been lost first.
    Lost,
    /// Any other error.
    Unconfirmed,
}

/// The time since a run began, which reads the same in every process on the machine.
#[derive(Clone, Debug)]
pub(super) struct Stopwatch {
    clock: Clock,
    pub origin: Moment,
}

impl Stopwatch {
    pub fn since(origin: Moment) -> Self {
        Self { clock: Clock::system(), origin }
    }

    /// In whole microseconds, so that a reading is the same after a trip through a pipe.
    pub fn now(&self) -> Duration {
        Duration::from_micros(micros::whole(self.clock.now().since(self.origin)))
    }
}

fn token<'de, D: Deserializer<'de>>(input: D) -> Result<FencingToken, D::Error> {
    let number = String::deserialize(input)?.parse().map_err(D::Error::custom)?;
    FencingToken::new(number).map_err(D::Error::custom)
}

mod micros {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn whole(time: Duration) -> u64 {
        time.as_micros().try_into().unwrap_or(u64::MAX)
    }

    pub fn serialize<S: Serializer>(time: &Duration, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_u64(whole(*time))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
        u64::deserialize(input).map(Duration::from_micros)
    }
}
