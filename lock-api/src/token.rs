//! Fencing tokens.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::{Error, ErrorKind, Result};

/// The number of a grant: each exclusive grant of a name has a greater one than all before it.
///
/// Send it with every write, and have the resource refuse one below the greatest it has seen. That
/// stops a holder that checked its guard, froze, and wrote after its lock had passed on. It always
/// fits a signed 64-bit column. It can exceed 2^53, so it serializes as a string.
///
/// ```
/// use polylock_api::FencingToken;
///
/// let token = FencingToken::new(42)?;
/// assert!(token < FencingToken::new(43)?);
/// assert_eq!((token.get(), i64::from(token), token.to_string()), (42, 42, "42".into()));
/// # Ok::<(), polylock_api::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct FencingToken(u64);

impl FencingToken {
    /// How many tokens one position of a store yields for one name.
    pub const RANKS: u16 = 1 << 11;

    /// Fails with [`ErrorKind::LimitExceeded`] above `i64::MAX`.
    pub fn new(value: u64) -> Result<Self> {
        if i64::try_from(value).is_err() {
            let message = "the next token would not fit a signed 64-bit number";
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        Ok(Self(value))
    }

    /// The token of the `rank`-th request for a name in the batch that a store put at `position`.
    pub fn at(position: u64, rank: u16) -> Result<Self> {
        Self::new(position.saturating_mul(Self::RANKS.into()) | u64::from(rank % Self::RANKS))
    }

    /// The token as a number.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The position that [`at`](Self::at) made this token from.
    pub const fn position(self) -> u64 {
        self.0 / Self::RANKS as u64
    }
}

impl From<FencingToken> for u64 {
    fn from(token: FencingToken) -> Self {
        token.0
    }
}

impl From<FencingToken> for i64 {
    fn from(token: FencingToken) -> Self {
        token.0.cast_signed()
    }
}

impl fmt::Display for FencingToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for FencingToken {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
