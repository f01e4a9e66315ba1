//! `compare`: the backends side by side.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use polylock::Config;
use polylock::config::Loader;
use polylock_conformance::compare::{Contender, compare};
use polylock_conformance::report;
use polylock_conformance::suite::Runner;
use polylock_conformance::targets::{Remote, Target};

use super::choice;
use super::output::{Output, print, progress};

/// Few, since the times that scenarios measure mean nothing on a machine that is short of cores.
const JOBS_PER_CORE: NonZeroUsize = NonZeroUsize::new(2).expect("2 is not 0");

#[derive(clap::Args)]
pub struct Compare {
    /// A target to start; may be repeated [default: all in this build, unless a server is named]
    #[arg(long = "target", value_name = "T", value_delimiter = ',')]
    targets: Vec<Target>,
    /// A server of your own, which gets load in a throw-away namespace and no faults; may be
    /// repeated
    #[arg(long = "url", value_name = "U")]
    urls: Vec<String>,
    /// Like --url, from a polylock.toml with its credentials and TLS; may be repeated
    #[arg(long = "config", value_name = "F")]
    configs: Vec<PathBuf>,
    /// The seed of every random choice [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Write the report to this file as one HTML page
    #[arg(long, value_name = "F")]
    html: Option<PathBuf>,
    /// Write the figures and the results to this file as JSON
    #[arg(long, value_name = "F")]
    json: Option<PathBuf>,
    /// Write the results to this file as JUnit XML, the naive lock's failures included
    #[arg(long, value_name = "F")]
    junit: Option<PathBuf>,
}

impl Compare {
    pub async fn execute(self) -> Result<ExitCode> {
        let contenders = self.contenders()?;
        let html = Output::create(self.html.as_deref())?;
        let json = Output::create(self.json.as_deref())?;
        let junit = Output::create(self.junit.as_deref())?;

        let (seed, binary) = (choice::seed(self.seed), choice::worker()?);
        let names: Vec<_> = contenders.iter().map(Contender::name).collect();
        progress(format_args!("starting {} with seed {seed}", names.join(", ")));
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let runner = Runner::new(seed).worker(binary).jobs(cores.saturating_mul(JOBS_PER_CORE));
        let comparison = compare(&runner, &contenders, |line| progress(line)).await?;

        print(comparison.to_string().trim_end())?;
        json.write(|| Ok(serde_json::to_string_pretty(&comparison)?))?;
        junit.write(|| comparison.results.to_junit())?;
        html.write(|| report::comparison_page(&comparison))?;
        Ok(if comparison.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn contenders(&self) -> Result<Vec<Contender>> {
        // No variable is read, so that one server's password is never sent to another.
        let from_file = |path| Loader::new([("", ""); 0]).file(path).load();
        let urls = self.urls.iter().map(|url| url.parse().map(Config::new));
        let mut own = Vec::new();
        for config in urls.chain(self.configs.iter().map(from_file)) {
            let config = config?;
            ensure!(!config.url.is_memory(), "memory:// is no server: use --target memory");
            own.push(Contender::Remote(Remote::new(config).into()));
        }
        let mut all = Vec::new();
        if own.is_empty() || !self.targets.is_empty() {
            all.extend(choice::targets(&self.targets).into_iter().map(Contender::Target));
            #[cfg(feature = "redis")]
            all.push(Contender::Naive);
        }
        let mut names = HashSet::new();
        all.extend(own.into_iter().filter(|it| names.insert(it.name())));
        Ok(all)
    }
}

/// A URL may hold a password.
impl std::fmt::Debug for Compare {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Compare").field("targets", &self.targets).finish_non_exhaustive()
    }
}
