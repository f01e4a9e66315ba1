//! `soak`: random faults under load on one target.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;
use humantime::format_duration;
use polylock::config::parse_duration;
use polylock_api::Settings;
use polylock_conformance::Subject;
use polylock_conformance::soak;
use polylock_conformance::suite::Context;
use polylock_conformance::targets::Target;

use super::choice;
use super::output::{Output, print, progress};

/// The time that each fault is allowed when only their number is given.
const PER_FAULT: Duration = Duration::from_secs(60);

#[derive(Debug, Args)]
pub struct Soak {
    /// The target to start
    #[arg(long, value_name = "T")]
    target: Target,
    /// The seed of the faults and the load [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Stop after this long [default: 1m, unless --faults is given]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Stop once this many faults have bitten
    #[arg(long, value_name = "N")]
    faults: Option<NonZeroUsize>,
    /// The clients' lease, which also sets how long faults last [default: the target's shortest]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    lease: Option<Duration>,
    /// Write the history to this file, as JSON lines. A soak that fails saves it in any case
    #[arg(long, value_name = "F")]
    history: Option<PathBuf>,
}

impl Soak {
    pub async fn execute(self) -> Result<ExitCode> {
        let Self { target, seed, duration, faults, lease, history } = self;
        let history = Output::create(history.as_deref())?;
        if let Some(lease) = lease {
            Settings { lease, ..Settings::default() }.validate()?;
        }
        let (seed, binary) = (choice::seed(seed), choice::worker()?);
        progress(format_args!("starting {target} with seed {seed}"));
        let testbed = target.start().await?;

        let allowed = faults.map_or(1, |count| count.get().try_into().unwrap_or(u32::MAX));
        let soak = soak::Soak {
            duration: duration.unwrap_or(PER_FAULT * allowed),
            faults: faults.map_or(usize::MAX, NonZeroUsize::get),
            lease: lease.unwrap_or(testbed.lease()),
        };
        let cx = Context::new(testbed.clone(), seed, Some(binary));
        let seconds = || cx.now().as_secs_f64();
        let summary =
            soak.run(&cx, |news| progress(format!("[{:>6.1}s] {news}", seconds()))).await?;

        let [duration, lease] = [soak.duration, soak.lease].map(format_duration);
        print(format_args!("{target} ({}), seed {seed}, lease {lease}", testbed.version()))?;
        print(&summary)?;
        history.write(|| Ok(summary.history))?;
        let Some(failure) = summary.failure else { return Ok(ExitCode::SUCCESS) };
        let faults = faults.map(|count| format!(" --faults {count}")).unwrap_or_default();
        let replay = format!(
            "polylock-conformance soak --target {target} --seed {seed} --lease '{lease}' \
             --duration '{duration}'{faults}"
        );
        print(format_args!("FAILED: {failure}\nTo replay it: {replay}"))?;
        let note = failure.history.with_extension("txt");
        std::fs::write(&note, format!("{failure}\n{replay}\n"))
            .with_context(|| format!("cannot write {note:?}"))?;
        Ok(ExitCode::FAILURE)
    }
}
