//! `bench`: speed, beside the peers.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use polylock_conformance::bench::{self, Workload};
use polylock_conformance::targets::{Options, Target};

use super::output::{Output, print, progress};

#[derive(Debug, clap::Args)]
pub struct Bench {
    /// A target to measure [default: redis, etcd, zookeeper]
    #[arg(long = "target", value_name = "T", value_delimiter = ',')]
    targets: Vec<Target>,
    /// A workload to run [default: solo, solo-drop, wide, hot, handoff]
    #[arg(long = "workload", value_name = "W", value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Multiply each workload's tasks, locks or waiters
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=20))]
    scale: u8,
    /// Add this to each round trip, such as 1ms
    #[arg(long, value_name = "D", default_value = "0s", value_parser = polylock::parse_duration)]
    delay: Duration,
    /// Give etcd and ZooKeeper three members in place of one
    #[arg(long)]
    replicated: bool,
    /// Write the results as JSON
    #[arg(long, value_name = "F")]
    json: Option<PathBuf>,
}

impl Bench {
    pub async fn execute(mut self) -> Result<ExitCode> {
        let json = Output::create(self.json.as_deref())?;
        if cfg!(debug_assertions) {
            progress("This is a debug build, so its figures mean little: build with --release.");
        }
        if cfg!(not(feature = "peers")) {
            progress("This build measures no peers: build with --features peers.");
        }
        if self.targets.is_empty() {
            self.targets = vec![Target::Redis, Target::Etcd, Target::Zookeeper];
            self.targets.retain(|target| target.is_built());
        }
        if self.workloads.is_empty() {
            self.workloads = Workload::USUAL.into();
        }
        let options = Options { stock: true, single: !self.replicated, round_trip: self.delay };
        let mut results = Vec::new();
        for target in self.targets {
            let (testbed, first) = (target.start_with(options).await?, results.len());
            for &workload in &self.workloads {
                progress(format_args!("{target}: {workload}"));
                results.push(bench::run(&testbed, workload, self.scale.into()).await?);
            }
            let table = bench::table(&results[first..]);
            print(format_args!("{target} ({})\n\n{table}", testbed.version()))?;
        }
        json.write(|| Ok(format!("{:#}", serde_json::json!({ "results": results }))))?;
        Ok(ExitCode::SUCCESS)
    }
}
