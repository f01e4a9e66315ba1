//! Locks that are known to be wrong. A suite that passed them would show nothing by passing ours.
//!
//! ```no_run
//! use polylock_conformance::controls::Control;
//! use polylock_conformance::suite::{Outcome, Runner};
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let (control, runner) = (Control::NaiveFailover, Runner::new(7).worker("polylock-conformance"));
//! let subject = control.subject(control.target().start().await?);
//! let verdict = runner.run_one("naive", subject, control.scenario()).await;
//! assert!(matches!(verdict.outcome, Outcome::Fail(why) if why.starts_with("two holders")));
//! # Ok(()) }
//! ```

mod naive;
mod server;
mod subject;

use std::sync::Arc;
use std::time::Duration;

pub use self::naive::Flaw;
pub use self::subject::NaiveSubject;
pub(crate) use self::subject::Recipe;
use crate::Subject;
use crate::history::scenarios;
use crate::suite::Scenario;
use crate::targets::{Target, Testbed};

/// A wrong lock, with the scenario that must catch it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Control {
    /// The common Redis lock with one [`Flaw`].
    Flawed(Flaw),
    /// The common Redis lock done right: `SET NX PX`, with renewal and release in Lua. A failover
    /// still gives it two holders.
    NaiveFailover,
    /// Our own Redis lock with `redis.grace = 0`, in the same failover.
    NoGrace,
}

impl Control {
    /// The servers that it runs on.
    pub fn target(self) -> Target {
        match self {
            Self::Flawed(_) => Target::Redis,
            Self::NaiveFailover | Self::NoGrace => Target::RedisSentinel,
        }
    }

    /// The lock, on the servers of `testbed`.
    pub fn subject(self, testbed: Arc<Testbed>) -> Arc<dyn Subject> {
        match self {
            Self::Flawed(flaw) => Arc::new(NaiveSubject::new(testbed, Some(flaw))),
            Self::NaiveFailover => Arc::new(NaiveSubject::new(testbed, None)),
            Self::NoGrace => testbed.with_grace(Duration::ZERO),
        }
    }

    /// The scenario that it fails.
    pub fn scenario(self) -> Scenario {
        match self {
            Self::Flawed(Flaw::SeparateExpire) => scenarios::CRASHED_ACQUIRER,
            Self::Flawed(Flaw::PlainDelete) => scenarios::PAUSED_HOLDER,
            Self::Flawed(Flaw::NoRenewal) => scenarios::LIVE_HOLDER,
            Self::NaiveFailover | Self::NoGrace => scenarios::UNREPLICATED_FAILOVER,
        }
    }
}
