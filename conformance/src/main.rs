//! The `polylock-conformance` command.

mod command;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use polylock_conformance::history::worker;
use tracing_subscriber::EnvFilter;

/// Shows, on real servers that it starts itself, how each polylock backend behaves.
#[derive(Debug, Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run scenarios on targets, and print the table of outcomes
    Run(command::run::Run),
    /// Measure speed, beside other lock libraries
    Bench(command::bench::Bench),
    /// Put one target through random faults under load, and check the history
    Soak(command::soak::Soak),
    /// Set the backends side by side: guarantees, faults and speed
    Compare(command::compare::Compare),
    /// Print the targets, and what each scenario shows
    List,
    #[command(hide = true)]
    Worker(worker::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Arguments::parse().command;
    // A worker logs to its history. Faults are caused on purpose, so warnings need `RUST_LOG`.
    if !matches!(command, Command::Worker(_)) {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("off"));
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    }
    execute(command).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

async fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(run) => run.execute().await,
        Command::Bench(bench) => bench.execute().await,
        Command::Soak(soak) => soak.execute().await,
        Command::Compare(compare) => compare.execute().await,
        Command::List => command::list::execute(),
        Command::Worker(args) => worker::main(args).await.map(|()| ExitCode::SUCCESS),
    }
}
