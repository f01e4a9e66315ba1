//! The scenarios, and what runs them.

mod context;
mod evidence;
mod scenario;
mod wire;

pub use self::context::Context;
pub use self::evidence::{Disturbance, Evidence, FaultSpan, HoldEnd, HoldSpan, Measure, Timeline};
pub use self::scenario::{Body, Need, Scenario};
pub use self::wire::Wire;
