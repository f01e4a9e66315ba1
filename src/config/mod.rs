//! Which backend to use, and how: from a file, variables, a URL or an application's own figment.

mod keys;
mod loader;
mod text;
mod url;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use polylock_api::{Address, Error, ErrorKind, Name, Result, Secret, Settings, Tls};
use serde::Deserialize;

use self::keys::Keys;
pub use self::loader::Loader;
pub use self::text::parse_duration;
pub use self::url::{Backend, Url};

/// Everything needed to connect. There is no default backend, because a fleet that fell back to
/// local locks would let every host in.
///
/// ```
/// use figment::Figment;
/// use figment::providers::{Format, Toml};
///
/// // `Config::load()` reads polylock.toml and POLYLOCK_*. It can also be part of your own config:
/// let app = Figment::from(Toml::string("[locks]\nurl = 'memory://'\nlease = '30s'"));
/// let config: polylock::Config = app.extract_inner("locks").unwrap();
/// assert_eq!(config.lease.as_secs(), 30);
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Keys")]
#[non_exhaustive]
pub struct Config {
    /// The backend and its servers.
    pub url: Url,
    /// See [`Settings::namespace`].
    pub namespace: Name,
    /// See [`Settings::lease`].
    pub lease: Duration,
    /// See [`Settings::long_hold`].
    pub long_hold: Duration,
    /// The user on the server, in place of any in the URL.
    pub username: Option<String>,
    /// That user's password, in place of any in the URL.
    pub password: Option<Secret>,
    /// Set to connect over TLS. A `rediss` URL does so without it.
    pub tls: Option<Tls>,
    /// The `[redis]` section.
    pub redis: RedisConfig,
    /// The `[zookeeper]` section.
    pub zookeeper: ZkConfig,
    /// The backend that the fleet is leaving. Locks are then taken on both.
    pub migrate_from: Option<Box<Config>>,
    /// What a child process needs to load the same config.
    variables: Vec<(String, String)>,
}

/// The settings that only Redis has.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RedisConfig {
    /// How long nothing is granted after Redis may have forgotten a lock. By default the greater
    /// of 10 s and the lease.
    pub grace: Option<Duration>,
    /// How many replicas must confirm a heartbeat, behind a plain address.
    pub min_replicas: u32,
    /// The user on the sentinels.
    pub sentinel_username: Option<String>,
    /// That user's password.
    pub sentinel_password: Option<Secret>,
    /// Where to reach the addresses that sentinels and cluster nodes announce, across NAT.
    pub address_map: BTreeMap<Address, Address>,
}

/// The settings that only ZooKeeper has.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ZkConfig {
    /// How the user name and password are presented.
    pub auth: ZkAuth,
}

/// A way to log in to ZooKeeper.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum ZkAuth {
    /// The `digest` scheme.
    #[default]
    Digest,
    /// SASL with DIGEST-MD5.
    Sasl,
}

impl Config {
    /// The defaults for everything but the URL.
    ///
    /// ```
    /// let mut config = polylock::Config::new("redis://cache".parse()?);
    /// config.namespace = polylock::Name::new("shop")?;
    /// # Ok::<(), polylock::Error>(())
    /// ```
    pub fn new(url: Url) -> Self {
        let Settings { namespace, lease, long_hold, .. } = Settings::default();
        Self {
            url,
            namespace,
            lease,
            long_hold,
            username: None,
            password: None,
            tls: None,
            redis: RedisConfig::default(),
            zookeeper: ZkConfig::default(),
            migrate_from: None,
            variables: Vec::new(),
        }
    }

    /// Reads `polylock.toml` in the working folder if it is there, or the file that
    /// `POLYLOCK_CONFIG` names, and then the `POLYLOCK_*` variables.
    ///
    /// ```no_run
    /// # #[tokio::main] async fn main() -> polylock::Result<()> {
    /// let locks = polylock::Config::load()?.connect().await?;
    /// # Ok(()) }
    /// ```
    pub fn load() -> Result<Self> {
        Self::loader().load()
    }

    /// Like [`load`](Self::load), with a file or flags from a command line.
    pub fn loader() -> Loader {
        Loader::new(std::env::vars_os())
    }

    /// Reads the text of a `polylock.toml`, and nothing else.
    ///
    /// ```
    /// let config = polylock::Config::from_toml("url = 'etcd://a, b, c'\nlease = '1m 30s'")?;
    /// assert_eq!(config.url.to_string(), "etcd://a:2379,b:2379,c:2379");
    /// # Ok::<(), polylock::Error>(())
    /// ```
    pub fn from_toml(text: &str) -> Result<Self> {
        loader::from_toml(text)
    }

    /// The `POLYLOCK_*` variables with which a child process, in any folder, loads the config that
    /// a [`Loader`] gave this one. None holds a secret: those reach it as they reached this
    /// process, except for a password in a flag, which does not.
    pub fn variables(&self) -> Vec<(String, String)> {
        self.variables.clone()
    }

    /// The part that every backend takes.
    pub fn settings(&self) -> Settings {
        Settings {
            namespace: self.namespace.clone(),
            lease: self.lease,
            long_hold: self.long_hold,
            username: self.username.clone().or_else(|| self.url.username.clone()),
            password: self.password.clone().or_else(|| self.url.password.clone()),
            tls: self.tls.clone().or_else(|| self.url.tls.then(Tls::default)),
            ..Settings::default()
        }
    }

    /// Every path in the config, with the key that set it.
    fn paths(&mut self) -> Vec<(String, &mut PathBuf)> {
        fn file(secret: &mut Option<Secret>) -> Option<&mut PathBuf> {
            if let Some(Secret::File(path)) = secret { Some(path) } else { None }
        }
        let folder =
            if let Backend::File(path) = &mut self.url.backend { Some(path) } else { None };
        let mut paths = vec![
            ("url", folder),
            ("password_file", file(&mut self.password)),
            ("redis.sentinel_password_file", file(&mut self.redis.sentinel_password)),
        ];
        if let Some(Tls { ca, cert, key, .. }) = &mut self.tls {
            paths.extend(
                [("tls.ca", ca), ("tls.cert", cert), ("tls.key", key)]
                    .map(|(k, p)| (k, p.as_mut())),
            );
        }
        let own = paths.into_iter().filter_map(|(key, path)| Some((key.to_owned(), path?)));
        let old = self.migrate_from.iter_mut().flat_map(|old| old.paths());
        own.chain(old.map(|(key, path)| (format!("migrate_from.{key}"), path))).collect()
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}
