//! `run`: the scenario-by-target matrix.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use clap::Args;
use polylock_conformance::suite::{self, Runner, Verdict};
use polylock_conformance::targets::Target;

use super::choice;
use super::output::{Output, print, progress};

#[derive(Debug, Args)]
pub struct Run {
    /// A target to start; may be repeated [default: all in this build]
    #[arg(long = "target", value_name = "T", value_delimiter = ',')]
    targets: Vec<Target>,
    /// A scenario to run, or a prefix and `*`; may be repeated [default: all]
    #[arg(long = "scenario", value_name = "S", value_delimiter = ',')]
    scenarios: Vec<String>,
    /// The seed of every random choice [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The most scenarios to run at a time [default: what the machine bears]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Write the results to this file as JSON
    #[arg(long, value_name = "F")]
    json: Option<PathBuf>,
    /// Write the results to this file as JUnit XML
    #[arg(long, value_name = "F")]
    junit: Option<PathBuf>,
    /// Write the results to this file as one HTML page
    #[arg(long, value_name = "F")]
    html: Option<PathBuf>,
}

impl Run {
    pub async fn execute(self) -> Result<ExitCode> {
        let targets: Vec<_> = choice::targets(&self.targets).into_iter().map(Into::into).collect();
        let scenarios = choice::scenarios(&self.scenarios)?;
        let json = Output::create(self.json.as_deref())?;
        let junit = Output::create(self.junit.as_deref())?;
        let html = Output::create(self.html.as_deref())?;

        let (seed, binary) = (choice::seed(self.seed), choice::worker()?);
        let runner = self.jobs.into_iter().fold(Runner::new(seed).worker(binary), Runner::jobs);
        let names: Vec<_> = targets.iter().map(suite::Target::name).collect();
        progress(format_args!("starting {} with seed {seed}", names.join(", ")));
        let (done, total) = (AtomicUsize::new(0), targets.len() * scenarios.len());
        let tell = |verdict: &Verdict| {
            let done = done.fetch_add(1, Ordering::Relaxed) + 1;
            progress(format_args!("[{done:>3}/{total}] {verdict}"));
        };
        let results = runner.run(&targets, &scenarios, tell).await;

        print(&results)?;
        json.write(|| Ok(serde_json::to_string_pretty(&results)?))?;
        junit.write(|| results.to_junit())?;
        html.write(|| polylock_conformance::report::results_page(&results))?;
        Ok(if results.tally().failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
