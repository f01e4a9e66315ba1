//! What a caller asks a backend for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{Error, ErrorKind, Name, Result, limits};

/// How a ticket shares a name with others.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Beside nobody.
    #[default]
    Exclusive,
    /// Beside other shared tickets.
    Shared,
    /// Beside other permits, while their sum is within the smallest `of` among them.
    Permits {
        /// How many permits the ticket takes.
        take: u32,
        /// How many there are.
        of: u32,
    },
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exclusive => f.write_str("exclusive"),
            Self::Shared => f.write_str("shared"),
            Self::Permits { take, of } => write!(f, "{take} of {of}"),
        }
    }
}

/// How long a request may wait.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Wait {
    /// Not at all: it is granted only if it fits beside every holder and nobody waits.
    No,
    /// Until then.
    Until(Instant),
    /// Until it is granted, through any outage.
    Forever,
}

impl Wait {
    /// A wait of `timeout` from now. One too long for the clock never ends.
    pub fn at_most(timeout: Duration) -> Self {
        Instant::now().checked_add(timeout).map_or(Self::Forever, Self::Until)
    }
}

/// One acquisition of one name, as [`DistributedLock::acquire`](crate::DistributedLock::acquire)
/// takes it.
///
/// ```
/// use polylock_api::{Mode, Name, Request, Wait};
///
/// let request = Request::new(Name::new("sms")?, Mode::Permits { take: 2, of: 10 })?;
/// assert_eq!(request.with_wait(Wait::No).wait(), Wait::No);
/// assert!(Request::new(Name::new("sms")?, Mode::Permits { take: 11, of: 10 }).is_err());
/// # Ok::<(), polylock_api::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Request {
    name: Name,
    mode: Mode,
    wait: Wait,
    value: Option<Arc<str>>,
}

impl Request {
    /// A request that waits its turn. No permits, or more than there are, is
    /// [`ErrorKind::InvalidRequest`].
    pub fn new(name: Name, mode: Mode) -> Result<Self> {
        if let Mode::Permits { take, of } = mode
            && !(1..=of).contains(&take)
        {
            let message = format!("cannot take {take} of {of} permits");
            return Err(Error::new(ErrorKind::InvalidRequest, message).with_name(&name));
        }
        Ok(Self { name, mode, wait: Wait::Forever, value: None })
    }

    /// Sets how long it may wait.
    #[must_use]
    pub fn with_wait(self, wait: Wait) -> Self {
        Self { wait, ..self }
    }

    /// Adds text that [`Status`](crate::Status) shows to others, such as a candidate's address.
    pub fn with_value(self, value: &str) -> Result<Self> {
        let (most, found) = (limits::VALUE_BYTES, value.len());
        if found > most {
            let message = format!("a value takes at most {most} bytes, and this one has {found}");
            return Err(Error::new(ErrorKind::LimitExceeded, message).with_name(&self.name));
        }
        Ok(Self { value: Some(value.into()), ..self })
    }

    /// The lock.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// How it shares the lock.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// How long it may wait.
    pub fn wait(&self) -> Wait {
        self.wait
    }

    /// The text that others see.
    pub fn value(&self) -> Option<&Arc<str>> {
        self.value.as_ref()
    }
}
