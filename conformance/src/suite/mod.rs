//! The scenarios, and what runs them.

mod attempt;
#[cfg(test)]
mod broken;
mod context;
mod evidence;
mod gate;
mod harness;
#[cfg(feature = "tool")]
mod junit;
mod results;
mod runner;
mod scenario;
mod scenarios;
#[cfg(feature = "tool")]
mod table;
mod target;
mod wire;

pub use self::context::Context;
pub use self::evidence::{Disturbance, Evidence, FaultSpan, HoldEnd, HoldSpan, Measure, Timeline};
pub use self::harness::run_as_tests;
pub use self::results::{Outcome, Results, Tally, Tested, Verdict};
pub use self::runner::Runner;
pub use self::scenario::{Body, Need, Scenario};
pub use self::scenarios::{SERVER_FAULTS, scenarios};
pub use self::target::Target;
pub use self::wire::Wire;
