//! What the engine sends to a store, and what it hears back.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use crate::{Error, Mode, Name};

/// Names a session. The client draws it at random, and spells it as 16 hex digits.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct SessionId(pub u64);

impl SessionId {
    /// Draws from the operating system's randomness, which no application can have seeded.
    pub fn random() -> Self {
        Self(RandomState::new().hash_one(SystemTime::now()))
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for SessionId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

/// Names a ticket within its session. Serials rise in the order of joins and are never reused.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Serial(pub u64);

/// All that one session asked for while its last batch was in flight.
#[derive(Clone, Debug)]
pub struct Batch {
    /// 1 for a session's first batch, then one more each time.
    pub sequence: u64,
    /// The client's wall clock when it made the batch.
    pub time: SystemTime,
    /// Tickets of earlier batches to remove.
    pub leaves: Vec<Leave>,
    /// Tickets to queue, in order.
    pub joins: Vec<Join>,
}

impl Batch {
    /// [`time`](Self::time), in milliseconds since 1970.
    pub fn since(&self) -> u64 {
        let since = self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        since.as_millis().try_into().unwrap_or(u64::MAX)
    }
}

/// Takes a ticket out of its queue.
#[derive(Clone, Debug)]
pub struct Leave {
    /// The queue.
    pub name: Name,
    /// The ticket.
    pub serial: Serial,
}

/// Puts a ticket at the back of a queue.
#[derive(Clone, Debug)]
pub struct Join {
    /// The queue.
    pub name: Name,
    /// The ticket.
    pub serial: Serial,
    /// How it shares the name.
    pub mode: Mode,
    /// The low bits of its first token (see [`FencingToken::at`](crate::FencingToken::at)).
    pub rank: u16,
    /// How many requests take turns on it. A store only shows this.
    pub turns: u16,
    /// A candidate's value.
    pub value: Option<Arc<str>>,
    /// False for a try, which a store may answer with [`Outcome::Busy`].
    pub waits: bool,
}

/// What became of a [`Join`].
///
/// A position is above that of every ticket that an earlier batch, of any session, put in that
/// queue. Within a batch, the positions for one name do not fall.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It is in the queue and granted.
    Granted {
        /// The high bits of its tokens.
        position: u64,
    },
    /// It is in the queue, and [`Notices::granted`](super::Notices::granted) will say when its turn
    /// has come. If it was a try, the engine takes it out again.
    Queued {
        /// The high bits of its tokens.
        position: u64,
        /// The ticket directly ahead, if it is known to be this session's own and nothing can come
        /// between them. The engine then hands over from one to the other with no round trip.
        behind: Option<Serial>,
    },
    /// It was a try that did not fit, and no ticket is left.
    Busy,
    /// An earlier attempt queued it, and it has been removed since. Its requests join again.
    Removed,
    /// The server refused it, and no ticket is left. Its requests fail with this error.
    Refused(Error),
}
