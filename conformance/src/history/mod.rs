//! Client processes under faults, and the checker of what they did.
//!
//! A [`Fleet`] starts [`Worker`]s, which are real processes with a client each. They report every
//! grant, every promise of a guard and every write as a [`Record`], timed on the one monotonic clock
//! that all processes of a machine share. The fleet adds the faults, and [`check`] judges the whole.

mod checker;
mod fleet;
mod order;
mod record;
pub(crate) mod scenarios;
#[cfg(feature = "tool")]
pub mod worker;

pub use self::checker::{Demands, Findings, Hold, Violation, check};
pub use self::fleet::{Claim, Failure, Fleet, STOCK, Worker};
pub use self::order::{COUNTER, JOB, Load};
pub use self::record::{Denial, Event, HoldId, Record, Release, Who, Write};
pub use self::scenarios::SCENARIOS;
