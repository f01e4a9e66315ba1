//! From a [`Config`] to the backend that it names.

use std::sync::Arc;

use polylock_api::{DistributedLock, Locks, MemoryStore, Result, Role, Settings};
use polylock_file::{FileLock, FileOptions};
#[cfg(feature = "redis")]
use polylock_redis::{RedisLock, RedisOptions, Redlock, Topology};
use tokio::try_join;

use crate::config::{Backend, Config};
use crate::migrate::{self, Migrating, Migration, Side};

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
    /// The first use of a namespace on Redis waits out `redis.grace`, and logs why. A config that
    /// does not suit the step that a [migration](migrate) is at is `InvalidConfig`.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> polylock::Result<()> {
    /// let locks = polylock::Config::from_toml("url = 'memory://'")?.connect().await?;
    /// # locks.close().await }
    /// ```
    pub async fn connect(&self) -> Result<Locks> {
        let Some(old) = &self.migrate_from else {
            let backend = self.backend(self.settings()).await?;
            return migrate::standalone(backend).await.map(Locks::from);
        };
        let leaving = Role::Leaving { to: self.id() };
        let (old, new) = try_join!(old.side(leaving), self.side(Role::Arriving))?;
        Migrating::connect(old, new).await.map(Locks::new)
    }

    /// Connects as the operator of a migration, who takes no locks and holds up no step of it.
    /// [`migrate`] has an example.
    pub async fn migration(&self) -> Result<Migration> {
        let new = self.side(Role::Operator { to: None });
        let Some(old) = &self.migrate_from else { return new.await.map(Migration::of) };
        let (old, new) = try_join!(old.side(Role::Operator { to: Some(self.id()) }), new)?;
        Ok(Migration::new(old, new))
    }

    async fn side(&self, role: Role) -> Result<Side> {
        let mut settings = self.settings();
        settings.client.role = Some(role);
        Ok(Side { lock: self.backend(settings).await?, id: self.id() })
    }

    fn id(&self) -> String {
        format!("{} (namespace {})", self.url, &*self.namespace)
    }

    async fn backend(&self, settings: Settings) -> Result<Arc<dyn DistributedLock>> {
        Ok(match &self.url.backend {
            Backend::Memory => Arc::new(MemoryStore::with_settings(settings)?.client()),
            Backend::File(dir) => {
                Arc::new(FileLock::connect(FileOptions::new(dir.clone()), &settings).await?)
            }
            #[cfg(feature = "etcd")]
            Backend::Etcd { members } => {
                let options = crate::EtcdOptions::new(members.clone());
                Arc::new(crate::EtcdLock::connect(options, &settings).await?)
            }
            #[cfg(not(feature = "etcd"))]
            Backend::Etcd { .. } => return Err(not_built("etcd", "install protoc, then ")),
            #[cfg(feature = "zookeeper")]
            Backend::ZooKeeper { servers, chroot } => {
                let options = self.zookeeper.options(servers.clone(), chroot.clone());
                Arc::new(crate::ZkLock::connect(options, &settings).await?)
            }
            #[cfg(not(feature = "zookeeper"))]
            Backend::ZooKeeper { .. } => return Err(not_built("zookeeper", "")),
            #[cfg(feature = "redis")]
            Backend::Redis { server, db } => {
                let options = self.redis.options(Topology::Single(server.clone()), *db);
                Arc::new(RedisLock::connect(options, &settings).await?)
            }
            #[cfg(feature = "redis")]
            Backend::Sentinel { sentinels, service, db } => {
                let (sentinels, service) = (sentinels.clone(), service.clone());
                let options = self.redis.options(Topology::Sentinel { sentinels, service }, *db);
                Arc::new(RedisLock::connect(options, &settings).await?)
            }
            #[cfg(feature = "redis")]
            Backend::Cluster { seeds } => {
                let options = self.redis.options(Topology::Cluster(seeds.clone()), 0);
                Arc::new(RedisLock::connect(options, &settings).await?)
            }
            #[cfg(feature = "redis")]
            Backend::Redlock { nodes, db } => {
                let node = |node| self.redis.options(Topology::Single(node), *db);
                let nodes = nodes.iter().cloned().map(node).collect();
                Arc::new(Redlock::connect(nodes, &settings).await?)
            }
            #[cfg(not(feature = "redis"))]
            Backend::Redis { .. }
            | Backend::Sentinel { .. }
            | Backend::Cluster { .. }
            | Backend::Redlock { .. } => return Err(not_built("redis", "")),
        })
    }
}

#[cfg(feature = "redis")]
impl crate::config::RedisConfig {
    fn options(&self, topology: Topology, db: u32) -> RedisOptions {
        let Self { grace, min_replicas, sentinel_username, sentinel_password, address_map } =
            self.clone();
        RedisOptions {
            topology,
            db,
            grace,
            min_replicas,
            sentinel_username,
            sentinel_password,
            address_map,
        }
    }
}

#[cfg(feature = "zookeeper")]
impl crate::config::ZkConfig {
    fn options(&self, servers: Vec<crate::Address>, chroot: Option<String>) -> crate::ZkOptions {
        let auth = match self.auth {
            crate::config::ZkAuth::Digest => crate::ZkAuth::Digest,
            crate::config::ZkAuth::Sasl => crate::ZkAuth::Sasl,
        };
        crate::ZkOptions { servers, chroot, auth }
    }
}

/// Says how to get a backend that this build has left out.
#[cfg(not(all(feature = "redis", feature = "etcd", feature = "zookeeper")))]
fn not_built(feature: &str, first: &str) -> crate::Error {
    let message = format!(
        "this build lacks the `{feature}` feature: {first}run `cargo install polylock-cli \
         --features {feature}`, or in an application `cargo add polylock --features {feature}`"
    );
    crate::Error::new(crate::ErrorKind::Unsupported, message)
}

#[cfg(all(test, not(feature = "etcd")))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_url_of_a_missing_backend_says_how_to_get_it() {
        let error = connect("etcd://127.0.0.1").await.unwrap_err();
        assert_eq!(error.kind(), crate::ErrorKind::Unsupported);
        assert!(error.message().contains("protoc") && error.message().contains("--features etcd"));
    }
}
