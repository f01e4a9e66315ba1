//! From a [`Config`] to the backend that it names.

use std::sync::Arc;

use polylock_api::{DistributedLock, Error, ErrorKind, Locks, MemoryStore, Result, Settings};

use crate::config::{Backend, Config};

/// Connects to the backend that `url` names, with the default settings. It reads no file and no
/// variable: [`Config::load`] does.
///
/// ```
/// # #[tokio::main] async fn main() -> polylock::Result<()> {
/// let locks = polylock::connect("memory://").await?;
/// assert!(locks.lock("a").try_now().await?.is_some());
/// # Ok(()) }
/// ```
pub async fn connect(url: impl AsRef<str>) -> Result<Locks> {
    Config::new(url.as_ref().parse()?).connect().await
}

impl Config {
    /// Connects and opens a session. A backend out of reach is `Unavailable` within seconds.
    ///
    /// The first use of a namespace on Redis waits out `redis.grace`, and logs why.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock::Result<()> {
    /// let locks = polylock::Config::from_toml("url = 'memory://'")?.connect().await?;
    /// # locks.close().await }
    /// ```
    pub async fn connect(&self) -> Result<Locks> {
        self.backend(self.settings()).await.map(Locks::from)
    }

    async fn backend(&self, settings: Settings) -> Result<Arc<dyn DistributedLock>> {
        Ok(match &self.url.backend {
            Backend::Memory => Arc::new(MemoryStore::with_settings(settings)?.client()),
            _ => return Err(Error::new(ErrorKind::Unsupported, "this build lacks that backend")),
        })
    }
}
