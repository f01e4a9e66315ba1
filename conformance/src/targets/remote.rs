//! A user's own server as a subject.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use polylock::Config;
use polylock::config::Backend;
use polylock_api::{DistributedLock, Name, Settings};

use super::client;
use crate::Subject;

/// A server that the tool did not start, and so never breaks.
///
/// Whatever namespace is asked for, clients get a throw-away one that starts like the config's, so
/// they meet no real lock. The config goes to no other process, and is never shown.
///
/// ```
/// use polylock_conformance::targets::Remote;
///
/// let remote = Remote::new(polylock::Config::new("redis://app:sesame@cache".parse()?));
/// assert_eq!(remote.label(), "redis://cache:6379");
/// # anyhow::Ok(())
/// ```
pub struct Remote {
    config: Config,
    /// The throw-away namespace that stands for each one asked for.
    namespaces: Mutex<HashMap<Name, Name>>,
}

impl Remote {
    /// The backend of `config`, with its credentials and TLS.
    pub fn new(mut config: Config) -> Self {
        config.migrate_from = None;
        Self { config, namespaces: Mutex::default() }
    }

    /// Its URL without credentials.
    pub fn label(&self) -> String {
        self.config.url.to_string()
    }

    fn throw_away(&self, asked: &Name) -> Result<Name> {
        let fresh = format!("{}-trial-{:016x}", self.config.namespace, fastrand::u64(..));
        Ok(self.namespaces.lock().entry(asked.clone()).or_insert(Name::new(fresh)?).clone())
    }
}

#[async_trait]
impl Subject for Remote {
    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn DistributedLock>> {
        ensure!(!self.config.url.is_memory(), "memory:// is no server: use --target memory");
        let mut config = self.config.clone();
        config.namespace = self.throw_away(&settings.namespace)?;
        config.lease = settings.lease;
        config.long_hold = settings.long_hold;
        // Only our own clients are in the namespace, so no longer lease needs covering.
        let grace = settings.lease.max(self.lease());
        config.redis.grace = config.redis.grace.filter(Duration::is_zero).or(Some(grace));
        client::connect(&config).await
    }

    /// A stock ZooKeeper grants no session under 4 s.
    fn lease(&self) -> Duration {
        let is_zookeeper = matches!(self.config.url.backend, Backend::ZooKeeper { .. });
        Duration::from_secs(if is_zookeeper { 4 } else { 2 })
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Remote").field(&self.label()).finish()
    }
}
