//! The `polylock-conformance` command.

use clap::Parser;
use polylock_conformance::history::worker;

#[derive(Parser)]
enum Command {
    #[command(hide = true)]
    Worker(worker::Args),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Worker(args) => worker::main(args).await,
    }
}
