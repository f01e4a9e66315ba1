//! The topologies that the tool starts itself.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use polylock_api::{DistributedLock, MemoryStore, Name, Settings};

use crate::Subject;

/// A topology.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Target {
    /// Queues in this process.
    Memory,
    /// A folder on this host.
    File,
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 2] = [Self::Memory, Self::File];

    /// Whether this build has its backend.
    pub fn is_built(self) -> bool {
        true
    }

    /// Starts it.
    pub async fn start(self) -> Result<Arc<Testbed>> {
        Ok(Arc::new(Testbed { target: self, dir: tempfile::tempdir()?, stores: Mutex::default() }))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Memory { "memory" } else { "file" })
    }
}

/// A running target.
#[derive(Debug)]
pub struct Testbed {
    target: Target,
    dir: tempfile::TempDir,
    stores: Mutex<HashMap<Name, MemoryStore>>,
}

#[async_trait]
impl Subject for Testbed {
    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn DistributedLock>> {
        if self.target == Target::File {
            let (dir, Settings { namespace, lease, .. }) = (self.dir.path().display(), settings);
            let lease = lease.as_millis();
            let text = format!("url = 'file://{dir}'\nnamespace = '{namespace}'\nlease = '{lease}ms'");
            return Ok(polylock::Config::from_toml(&text)?.connect().await?.backend().clone());
        }
        let new = MemoryStore::with_settings(settings.clone())?;
        Ok(Arc::new(self.stores.lock().entry(settings.namespace.clone()).or_insert(new).client()))
    }
}
