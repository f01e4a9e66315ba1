//! `polylock migrate`

use polylock::{Config, Result};

use crate::args::Migrate;
use crate::exit::Exit;
use crate::output::{print, print_json};

pub async fn run(config: &Config, action: Migrate, json: bool) -> Result<Exit> {
    let migration = config.migration().await?;
    let progress = match action {
        Migrate::Status => migration.status().await,
        Migrate::CutOver => migration.cut_over().await,
        Migrate::Abandon => migration.abandon().await,
    };
    let _ = migration.close().await;
    if json { print_json(&progress?) } else { print(&format!("{}\n", progress?)) }
}
