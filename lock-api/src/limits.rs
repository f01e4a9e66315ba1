//! The limits that every backend shares. A request past one is refused before any I/O.
//!
//! ```
//! use polylock_api::{ErrorKind, Name, limits};
//!
//! let long = "x".repeat(limits::NAME_BYTES + 1);
//! assert_eq!(Name::new(long).unwrap_err().kind(), ErrorKind::InvalidName);
//! ```

use crate::{Error, ErrorKind};

use std::ops::RangeInclusive;
use std::time::Duration;

/// The most bytes in a name or a namespace.
pub const NAME_BYTES: usize = 256;

/// The most bytes in a candidate's value.
pub const VALUE_BYTES: usize = 4096;

/// The most distinct names in one `lock_all` or `lock_any`.
pub const NAMES_PER_SET: usize = 4096;

/// The most acquisitions that one client has waiting at a time. Held locks do not count.
pub const WAITERS_PER_CLIENT: usize = 250_000;

/// The leases that a client may ask for.
pub const LEASE: RangeInclusive<Duration> = Duration::from_millis(200)..=Duration::from_secs(3600);

/// The error past [`WAITERS_PER_CLIENT`].
pub fn too_many_waiters() -> Error {
    let message = format!("this client has {WAITERS_PER_CLIENT} waiters already");
    Error::new(ErrorKind::LimitExceeded, message)
}
