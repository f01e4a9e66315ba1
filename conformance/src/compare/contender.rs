//! Who takes part in a comparison, and what each is put through.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use polylock_api::Settings;

use super::standing::{CRASH, EXCLUSION, ORDER, PAUSE, REENTRANCY, SERVER_FAULTS};
use super::{Kind, Speed};
use crate::Subject;
use crate::bench::{Workload, measure};
use crate::suite::{self, Scenario};
use crate::targets::{Options, Remote, Target};

/// The lease under load. On Redis it is also how long the first client waits.
const LEASE: Duration = Duration::from_secs(5);

/// A lock and the servers that it runs on.
#[derive(Clone, Debug)]
pub enum Contender {
    /// polylock on servers that are started for it.
    Target(Target),
    /// polylock on a user's own server.
    Remote(Arc<Remote>),
    /// The common `SET NX PX` lock, on Sentinel.
    #[cfg(feature = "redis")]
    Naive,
}

impl Contender {
    /// Its name in reports.
    pub fn name(&self) -> String {
        match self {
            Self::Target(target) => target.to_string(),
            Self::Remote(remote) => remote.label(),
            #[cfg(feature = "redis")]
            Self::Naive => "naive-redis".into(),
        }
    }

    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::Target(Target::Memory) => Kind::Process,
            Self::Target(Target::File) => Kind::Host,
            Self::Target(_) => Kind::Network,
            Self::Remote(_) => Kind::Remote,
            #[cfg(feature = "redis")]
            Self::Naive => Kind::Naive,
        }
    }

    pub(super) fn plan(&self) -> Result<(suite::Target, Vec<Scenario>)> {
        let mut names =
            [&EXCLUSION[..], &[REENTRANCY, ORDER, CRASH, PAUSE], &SERVER_FAULTS].concat();
        if self.kind() == Kind::Naive {
            // `Locks` would lend it a re-entry that it does not have, and it has no status to read.
            names.retain(|name| ![REENTRANCY, EXCLUSION[0]].contains(name));
        }
        let all = crate::scenarios();
        let find = |name: &&str| {
            let found = all.iter().find(|scenario| scenario.name() == *name);
            found.copied().with_context(|| format!("there is no scenario {name}"))
        };
        let contender = self.clone();
        let start = move || contender.clone().start(Options::default());
        Ok((
            suite::Target::erased(self.name(), start),
            names.iter().map(find).collect::<Result<_>>()?,
        ))
    }

    /// On servers of its own, which keep their stock durability.
    pub(super) async fn speed(&self) -> Result<Speed> {
        let subject = self.clone().start(Options { stock: true, ..Options::default() }).await?;
        let settings = Settings { lease: LEASE, ..Settings::default() };
        let under = async |workload: Workload| {
            measure(subject.clone(), &settings, workload).await.context(workload).map(Into::into)
        };
        Ok(Speed {
            solo: under(Workload::Solo).await?,
            wide: under(Workload::Wide).await?,
            hot: under(Workload::Hot).await?,
        })
    }

    async fn start(self, options: Options) -> Result<Arc<dyn Subject>> {
        Ok(match self {
            Self::Target(target) => target.start_with(options).await?,
            Self::Remote(remote) => remote,
            #[cfg(feature = "redis")]
            Self::Naive => {
                let control = crate::controls::Control::NaiveFailover;
                control.subject(control.target().start_with(options).await?)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scenario_that_is_compared_exists() -> Result<()> {
        Contender::Target(Target::Memory).plan().map(drop)
    }
}
