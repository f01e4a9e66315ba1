//! The `polylock` command.

mod args;
mod check;
mod exit;
mod migrate;
mod output;
mod release;
mod run;
mod status;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use polylock::{Locks, Result};
use tracing_subscriber::EnvFilter;

use self::args::{Action, Args};
use self::exit::Exit;

fn main() -> ExitCode {
    if run::watchdog::is_this_process() {
        return run::watchdog::main();
    }
    let args = Args::parse();
    start_log();
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(exit::system("start"))
        .and_then(|runtime| runtime.block_on(dispatch(args)));
    let exit = outcome.unwrap_or_else(|error| {
        output::say(&error);
        Exit::from(error.kind())
    });
    exit.into()
}

async fn dispatch(Args { source, action }: Args) -> Result<Exit> {
    match action {
        Action::Run(run) => run::run(&source.load()?, &run).await,
        Action::Status { name, json } => {
            connected(&source.load()?, async |locks| status::show(locks, name, json).await).await
        }
        Action::Release { name, .. } => {
            connected(&source.load()?, async |locks| release::force(locks, &name).await).await
        }
        Action::Check => {
            let config = source.load()?;
            connected(&config, async |locks| check::report(locks, &config).await).await
        }
        Action::Migrate { action, json } => migrate::run(&source.load()?, action, json).await,
        Action::Completions { shell } => completions(shell),
    }
}

/// Does `work` in a session, and ends the session so that the server need not wait for its lease.
async fn connected(
    config: &polylock::Config,
    work: impl AsyncFnOnce(&Locks) -> Result<Exit>,
) -> Result<Exit> {
    let locks = config.connect().await?;
    let outcome = work(&locks).await;
    let _ = locks.close().await;
    outcome
}

fn completions(shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "polylock", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

/// The variable is not `RUST_LOG`, which would be meant for the command.
fn start_log() {
    let filter = std::env::var("POLYLOCK_LOG").ok().filter(|filter| !filter.trim().is_empty());
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter.as_deref().unwrap_or("polylock=warn")))
        .with_writer(io::stderr)
        .with_ansi(false)
        .log_internal_errors(false)
        .init();
}
