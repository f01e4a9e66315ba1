//! How every example connects: `POLYLOCK_URL=etcd://… cargo run --example …` picks the backend.

use polylock::{Config, Locks, Result};

/// An application would call `Config::load()`, which has no backend to fall back to.
pub async fn connect() -> Result<Locks> {
    let config = Config::loader().default("url", "memory://").load()?;
    if config.url.is_memory() {
        println!("Using memory://, in this process only. Set POLYLOCK_URL for a real backend.");
    } else {
        println!("Using {}.", config.url);
    }
    config.connect().await
}
