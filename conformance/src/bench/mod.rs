//! Measures polylock beside the other locks for each server.
//!
//! Entrants run in this process, in alternating rounds, on one server with its stock durability.
//! Speed is the ratio of two rates in the same round. Every round checks exclusion.

mod entrant;
mod field;
mod figures;
mod probe;
mod race;
mod table;
mod turn;
mod workload;

use std::sync::Arc;

use anyhow::{Context, Result};
use polylock_api::Settings;
use serde::Serialize;

pub use self::entrant::Role;
pub use self::figures::{Figures, Quantity, Reading};
pub use self::table::table;
use self::workload::Plan;
pub use self::workload::Workload;
use crate::targets::{Target, Testbed};
use crate::{LinkFault, Subject};

/// One workload on one target.
#[derive(Debug, Serialize)]
pub struct Measured {
    /// The topology.
    pub target: Target,
    /// Its product and version.
    pub server: String,
    /// The load.
    pub workload: Workload,
    /// What came of it.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// What a workload gives.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The figures of polylock, and then of each peer and floor.
    Entrants(Vec<Figures>),
    /// The figures of a workload that has no peers.
    Readings(Vec<Reading>),
    /// Why the target cannot run it.
    Unsupported(&'static str),
}

/// Runs `workload` at `scale` times its usual size, with the default settings.
pub async fn run(testbed: &Arc<Testbed>, workload: Workload, scale: usize) -> Result<Measured> {
    let outcome = follow(testbed, workload.plan(scale)).await;
    let (target, server) = (testbed.target(), testbed.version().to_owned());
    let outcome = outcome.with_context(|| format!("{workload} on {target}"))?;
    Ok(Measured { target, server, workload, outcome })
}

/// Measures polylock alone on any subject, in the namespace of `settings`. It takes 5 to 8 s.
pub async fn measure(
    subject: Arc<dyn Subject>,
    settings: &Settings,
    workload: Workload,
) -> Result<Figures> {
    let Plan::Race(shape) = workload.plan(1) else { anyhow::bail!("{workload} has no rate") };
    let ours = entrant::ours::polylock(subject, settings.clone(), shape.interface);
    race::race(&[ours], shape).await?.pop().context("nothing was measured")
}

async fn follow(testbed: &Arc<Testbed>, plan: Plan) -> Result<Outcome> {
    let settings = &Settings::default();
    let client = testbed.connect(settings).await?;
    let can = client.capabilities();
    client.close().await?;
    Ok(match plan {
        Plan::Race(shape) if shape.needs_permits() && !can.permits => {
            Outcome::Unsupported("the target has no semaphores")
        }
        Plan::Race(shape) => {
            Outcome::Entrants(race::race(&field::of(testbed, settings, shape), shape).await?)
        }
        Plan::Hoard { .. } if !testbed.link_faults().contains(&LinkFault::Silence) => {
            Outcome::Unsupported("the target has no network to cut")
        }
        Plan::Hoard { locks } => {
            Outcome::Readings(probe::hoard(&**testbed, settings, locks).await?)
        }
        Plan::Queue { .. } if !can.ordered => Outcome::Unsupported("the target keeps no queue"),
        Plan::Queue { waiters } => {
            Outcome::Readings(probe::queue(&**testbed, settings, waiters).await?)
        }
    })
}
