//! Backends side by side: what each guarantees, what a fault costs on it, and how fast it is.
//!
//! ```no_run
//! use polylock_conformance::compare::{Contender, compare};
//! use polylock_conformance::suite::Runner;
//! use polylock_conformance::targets::Target;
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let contenders = [Contender::Target(Target::Redis), Contender::Target(Target::Zookeeper)];
//! let runner = Runner::new(7).worker("polylock-conformance");
//! println!("{}", compare(&runner, &contenders, |line| eprintln!("{line}")).await?);
//! # Ok(()) }
//! ```

mod advice;
mod contender;
#[cfg(test)]
pub(crate) mod sample;
mod sheet;
mod standing;
mod terminal;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

pub use self::advice::Advice;
pub use self::contender::Contender;
pub(crate) use self::sheet::{Sheet, Tone};
pub use self::standing::{Check, Kind, Pace, Speed, Standing};
use crate::report::Machine;
use crate::suite::{Results, Runner, Verdict};

/// All that one comparison found. It displays as a terminal shows it.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// Where it ran.
    pub machine: Machine,
    /// The figures of each contender, in the order given.
    pub backends: Vec<Standing>,
    /// Which backend suits which need.
    pub advice: Vec<Advice>,
    /// The scenarios behind the figures.
    #[serde(flatten)]
    pub results: Results,
}

impl Comparison {
    /// Whether all went well for polylock. The naive lock is there to fail.
    pub fn passed(&self) -> bool {
        self.ours().all(|it| it.sound && it.speed_error.is_none())
    }

    fn ours(&self) -> impl Iterator<Item = &Standing> {
        self.backends.iter().filter(|it| it.kind != Kind::Naive)
    }
}

/// Runs the scenarios on all contenders side by side, then measures the speed of each by itself.
pub async fn compare(
    runner: &Runner,
    contenders: &[Contender],
    progress: impl Fn(&str) + Sync,
) -> Result<Comparison> {
    let start = Instant::now();
    let plan = contenders.iter().map(Contender::plan).collect::<Result<Vec<_>>>()?;
    let total: usize = plan.iter().map(|(_, scenarios)| scenarios.len() + 1).sum();
    let done = AtomicUsize::new(0);
    let step = || format!("[{:>2}/{total}]", done.fetch_add(1, Ordering::Relaxed) + 1);
    let tell = |verdict: &Verdict| {
        let (step, check) = (step(), Check::of(verdict));
        if check != Check::Unsupported {
            progress(&format!("{step} {}, {}: {}", verdict.target, verdict.scenario, check.word()));
        }
    };
    let mut results = runner.run_plan(&plan, tell).await;

    let mut backends = Vec::new();
    for (contender, tested) in contenders.iter().zip(&results.targets) {
        progress(&format!("{} {}: measuring speed", step(), tested.name));
        let speed = match tested.lease.is_zero() {
            true => Err(anyhow::anyhow!("the target did not start")),
            false => contender.speed().await,
        };
        backends.push(Standing::new(contender.kind(), tested, &results, speed));
    }
    results.time = start.elapsed();
    Ok(Comparison { machine: Machine::this(), advice: advice::from(&backends), backends, results })
}
