//! What a server says of itself. `INFO` works where `CONFIG` is denied.

use polylock_api::Result;

use crate::error::{invalid, too_old, unreadable};
use crate::net::Node;
use crate::reply;

pub(crate) struct Info(pub String);

impl Info {
    pub async fn of(node: &Node) -> Result<Self> {
        let reply = node.work.connection().await?.call(&redis::cmd("INFO"), false).await?;
        let text = reply::bytes(&reply).ok_or_else(|| unreadable("an INFO"))?;
        Ok(Self(String::from_utf8_lossy(text).into()))
    }

    pub fn get(&self, field: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
    }

    pub fn number(&self, field: &str) -> u64 {
        self.get(field).and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    pub fn product(&self) -> String {
        match (self.get("valkey_version"), self.get("redis_version")) {
            (Some(version), _) => format!("Valkey {version}"),
            (None, version) => format!("Redis {}", version.unwrap_or("of an unknown version")),
        }
    }

    /// Refuses a server that is too old, or of another kind than the URL says. A cluster keeps a
    /// name in another key than one node does, so clients that disagreed would not exclude.
    pub fn check_suits(&self, cluster: bool) -> Result<()> {
        let major = self.get("redis_version").and_then(|it| it.split('.').next()?.parse().ok());
        match self.get("redis_mode").or(self.get("server_mode")) {
            _ if major.is_some_and(|major: u32| major < 7) => Err(too_old()),
            Some("sentinel") => Err(invalid("the server is a sentinel: use redis+sentinel://")),
            Some("cluster") if !cluster => {
                Err(invalid("the server is a cluster node: use redis+cluster://"))
            }
            _ => Ok(()),
        }
    }
}
