//! The `polylock.toml` of a target's client, and the client that it gives.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use humantime::format_duration;
use polylock::Config;
use polylock_api::{DistributedLock, Settings};

/// The user and password of Redis clients. The user lacks `CONFIG`, as on a managed service.
pub(super) const REDIS_LOGIN: (&str, &str) = ("client", "conformance-password");

/// Displays as the text of the file.
pub(super) struct ClientConfig<'a> {
    pub url: String,
    pub settings: &'a Settings,
    pub redis: Option<RedisSection>,
}

pub(super) struct RedisSection {
    pub grace: Duration,
    /// Each announced address, and where this client reaches it.
    pub address_map: Vec<(SocketAddr, SocketAddr)>,
}

impl fmt::Display for ClientConfig<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { namespace, lease, long_hold, .. } = self.settings;
        writeln!(f, "url = {}", Quoted(&self.url))?;
        writeln!(f, "namespace = {}", Quoted(namespace.as_str()))?;
        writeln!(f, "lease = \"{}\"", format_duration(*lease))?;
        writeln!(f, "long_hold = \"{}\"", format_duration(*long_hold))?;
        let Some(RedisSection { grace, address_map }) = &self.redis else { return Ok(()) };
        let (user, password) = REDIS_LOGIN;
        writeln!(f, "username = \"{user}\"\npassword = \"{password}\"")?;
        writeln!(f, "redis.grace = \"{}\"", format_duration(*grace))?;
        address_map.iter().try_for_each(|(announced, reachable)| {
            writeln!(f, "redis.address_map.\"{announced}\" = \"{reachable}\"")
        })
    }
}

/// A TOML string.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"")?;
        for letter in self.0.chars() {
            match letter.is_control() || matches!(letter, '"' | '\\') {
                true => write!(f, "\\u{:04X}", u32::from(letter))?,
                false => write!(f, "{letter}")?,
            }
        }
        f.write_str("\"")
    }
}

pub(super) async fn connect(config: &Config) -> Result<Arc<dyn DistributedLock>> {
    Ok(config.connect().await?.backend().clone())
}

#[cfg(test)]
mod tests {
    use polylock_api::Name;

    use super::*;

    #[test]
    fn any_namespace_survives_the_file() -> Result<()> {
        let namespace = Name::new("a\"\n\\'\u{7f}é = 1")?;
        let settings = Settings { namespace: namespace.clone(), ..Settings::default() };
        let address_map = vec![("127.0.0.2:1".parse()?, "127.0.0.1:2".parse()?)];
        let redis = Some(RedisSection { grace: Duration::ZERO, address_map });
        let text = ClientConfig { url: "redis://127.0.0.1:2".into(), settings: &settings, redis };

        let config = Config::from_toml(&text.to_string())?;
        assert_eq!(config.namespace, namespace);
        assert_eq!((config.redis.grace, config.redis.address_map.len()), (Some(Duration::ZERO), 1));
        Ok(())
    }
}
