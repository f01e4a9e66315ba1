//! The keys as they are written, and how they combine into a [`Config`].

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use polylock_api::{Address, Error, Name, Result, Secret, Tls};
use serde::Deserialize;

use super::text::{FromText, Lease, Text};
use super::{Config, RedisConfig, Url, ZkAuth, ZkConfig, invalid};

/// The keys that a variable can set, also under `migrate_from`.
pub(super) const SETTABLE: &[&str] = &[
    "url",
    "namespace",
    "lease",
    "long_hold",
    "username",
    "password",
    "password_file",
    "tls.enabled",
    "tls.ca",
    "tls.cert",
    "tls.key",
    "tls.server_name",
    "redis.grace",
    "redis.min_replicas",
    "redis.sentinel_username",
    "redis.sentinel_password",
    "redis.sentinel_password_file",
    "zookeeper.auth",
];

type Key<T> = Option<Text<T>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a section")]
pub(super) struct Keys {
    url: Key<Url>,
    namespace: Key<Name>,
    lease: Key<Lease>,
    long_hold: Key<Duration>,
    username: Key<String>,
    password: Key<Secret>,
    password_file: Key<PathBuf>,
    tls: TlsKeys,
    redis: RedisKeys,
    #[serde(rename = "etcd")]
    _etcd: EtcdKeys,
    zookeeper: ZkKeys,
    migrate_from: Option<Box<Keys>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a section")]
struct TlsKeys {
    enabled: Key<bool>,
    ca: Key<PathBuf>,
    cert: Key<PathBuf>,
    key: Key<PathBuf>,
    server_name: Key<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a section")]
struct RedisKeys {
    grace: Key<Duration>,
    min_replicas: Key<u32>,
    sentinel_username: Key<String>,
    sentinel_password: Key<Secret>,
    sentinel_password_file: Key<PathBuf>,
    address_map: BTreeMap<String, Text<Address>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section")]
struct EtcdKeys {}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a section")]
struct ZkKeys {
    auth: Key<ZkAuth>,
}

impl TryFrom<Keys> for Config {
    type Error = Error;

    fn try_from(mut keys: Keys) -> Result<Self> {
        let old = keys.migrate_from.take();
        let mut config = keys.into_config(None)?;
        if let Some(old) = old {
            let old = old.into_config(Some(&config));
            let old = old.map_err(|error| invalid(format!("migrate_from: {}", error.message())))?;
            config.migrate_from = Some(Box::new(old));
        }
        Ok(config)
    }
}

impl Keys {
    /// Under `migrate_from`, the namespace and the lease default to those of the `top` level: a
    /// fleet that took its old locks in another namespace would not exclude its old instances.
    fn into_config(self, top: Option<&Config>) -> Result<Config> {
        if self.migrate_from.is_some() {
            return Err(invalid("it cannot have a migrate_from of its own"));
        }
        let url = value(self.url).ok_or_else(|| match top {
            Some(_) => invalid("url is not set"),
            None => invalid(
                "url is not set: name a backend, such as redis://127.0.0.1:6379 or \
                 file:///var/lock/app, in polylock.toml, POLYLOCK_URL or --url",
            ),
        })?;
        let base = Config::new(url);
        let defaults = top.unwrap_or(&base);
        Ok(Config {
            namespace: value(self.namespace).unwrap_or_else(|| defaults.namespace.clone()),
            lease: value(self.lease).map_or(defaults.lease, |Lease(lease)| lease),
            long_hold: value(self.long_hold).unwrap_or(defaults.long_hold),
            username: value(self.username).filter(|name| !name.is_empty()),
            password: secret("password", self.password, self.password_file)?,
            tls: self.tls.into_tls(&base.url)?,
            redis: self.redis.into_config()?,
            zookeeper: ZkConfig { auth: value(self.zookeeper.auth).unwrap_or_default() },
            ..base
        })
    }
}

impl TlsKeys {
    /// Naming a certificate turns TLS on, so that nobody who meant to have it sends plain text.
    fn into_tls(self, url: &Url) -> Result<Option<Tls>> {
        let (ca, cert, key) = (value(self.ca), value(self.cert), value(self.key));
        let tls = Tls { ca, cert, key, server_name: value(self.server_name) };
        match value(self.enabled) {
            Some(false) if url.tls => {
                Err(invalid("tls.enabled is false, but the URL asks for TLS"))
            }
            enabled => Ok(enabled.unwrap_or(tls != Tls::default()).then_some(tls)),
        }
    }
}

impl RedisKeys {
    fn into_config(self) -> Result<RedisConfig> {
        let pairs = self.address_map.into_iter().map(|(announced, Text(reachable))| {
            Address::from_text(&announced)
                .map(|announced| (announced, reachable))
                .map_err(|e| invalid(format!("redis.address_map: {announced:?}: {}", e.message())))
        });
        let (password, file) = (self.sentinel_password, self.sentinel_password_file);
        Ok(RedisConfig {
            grace: value(self.grace),
            min_replicas: value(self.min_replicas).unwrap_or_default(),
            sentinel_username: value(self.sentinel_username).filter(|name| !name.is_empty()),
            sentinel_password: secret("redis.sentinel_password", password, file)?,
            address_map: pairs.collect::<Result<_>>()?,
        })
    }
}

fn value<T>(key: Key<T>) -> Option<T> {
    key.map(|Text(value)| value)
}

fn secret(key: &str, text: Key<Secret>, file: Key<PathBuf>) -> Result<Option<Secret>> {
    let text = value(text).filter(|text| *text != Secret::Text(String::new()));
    match (text, value(file)) {
        (Some(_), Some(_)) => Err(invalid(format!("set {key} or {key}_file, not both"))),
        (text, file) => Ok(text.or(file.map(Secret::File))),
    }
}
