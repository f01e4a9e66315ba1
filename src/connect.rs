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
            #[cfg(feature = "etcd")]
            Backend::Etcd { members } => {
                let options = crate::EtcdOptions::new(members.clone());
                Arc::new(crate::EtcdLock::connect(options, &settings).await?)
            }
            #[cfg(not(feature = "etcd"))]
            Backend::Etcd { .. } => return Err(not_built("etcd", "install protoc, then ")),
            #[cfg(not(feature = "zookeeper"))]
            Backend::ZooKeeper { .. } => return Err(not_built("zookeeper", "")),
            #[cfg(not(feature = "redis"))]
            Backend::Redis { .. }
            | Backend::Sentinel { .. }
            | Backend::Cluster { .. }
            | Backend::Redlock { .. } => return Err(not_built("redis", "")),
            _ => return Err(Error::new(ErrorKind::Unsupported, "this build lacks that backend")),
        })
    }
}

/// Says how to get a backend that this build has left out.
#[cfg(not(all(feature = "redis", feature = "etcd", feature = "zookeeper")))]
fn not_built(feature: &str, first: &str) -> Error {
    let message = format!(
        "this build lacks the `{feature}` feature: {first}run `cargo install polylock-cli \
         --features {feature}`, or in an application `cargo add polylock --features {feature}`"
    );
    Error::new(ErrorKind::Unsupported, message)
}

#[cfg(all(test, not(feature = "etcd")))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_url_of_a_missing_backend_says_how_to_get_it() {
        let error = connect("etcd://127.0.0.1").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.message().contains("protoc") && error.message().contains("--features etcd"));
    }
}
