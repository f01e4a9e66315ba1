//! The conformance suite, fault harness and benchmark of polylock.

#[cfg(feature = "tool")]
pub mod bench;
#[cfg(feature = "tool")]
pub mod compare;
mod conflict;
#[cfg(feature = "redis")]
pub mod controls;
pub mod history;
#[cfg(feature = "tool")]
pub mod migration;
pub mod proxy;
#[cfg(feature = "tool")]
pub mod report;
#[cfg(feature = "servers")]
pub mod servers;
pub mod soak;
mod subject;
pub mod suite;
#[cfg(feature = "tool")]
pub mod targets;

pub use self::subject::{Fault, Link, LinkFault, Linked, Subject};

/// Every scenario that the tool runs: those of [`suite::scenarios`], and those with client
/// processes.
#[cfg(feature = "tool")]
pub fn scenarios() -> Vec<suite::Scenario> {
    [&suite::scenarios(), history::SCENARIOS, &[migration::SCENARIO]].concat()
}
