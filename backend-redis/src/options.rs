//! The settings that only this backend has.

use std::collections::BTreeMap;
use std::time::Duration;

use polylock_api::{Address, Result, Secret, Settings};

use crate::error::invalid;

const USUAL_GRACE: Duration = Duration::from_secs(10);

/// How the primary is found.
///
/// ```
/// use polylock_api::Address;
/// use polylock_redis::Topology;
///
/// let sentinels = vec![Address::parse("10.0.0.1", 26379)?];
/// let topology = Topology::Sentinel { sentinels, service: "locks".into() };
/// # Ok::<(), polylock_api::Error>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Topology {
    /// An address that leads to one primary at a time.
    Single(Address),
    /// The primary that a majority of the sentinels name.
    Sentinel {
        /// Some of the sentinels. They tell of the rest.
        sentinels: Vec<Address>,
        /// The name under which they know the primary.
        service: String,
    },
    /// Redis Cluster, given some of its nodes.
    Cluster(Vec<Address>),
}

/// Where Redis is, and how far it is trusted.
///
/// ```
/// use std::time::Duration;
/// use polylock_api::Address;
/// use polylock_redis::{RedisOptions, Topology};
///
/// let server = Topology::Single(Address::parse("cache", 6379)?);
/// let options = RedisOptions { grace: Some(Duration::from_secs(30)), ..RedisOptions::new(server) };
/// # Ok::<(), polylock_api::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RedisOptions {
    /// The servers.
    pub topology: Topology,
    /// The database. A cluster has only 0.
    pub db: u32,
    /// How long nothing is granted after Redis may have forgotten a lock. It must cover the lease
    /// of every client of the namespace, and is by default the greater of 10 s and this one's.
    /// Zero gives up exclusion through data loss.
    pub grace: Option<Duration>,
    /// How many replicas must confirm each heartbeat, behind a [`Topology::Single`] address. It
    /// must cover every replica that can be promoted.
    pub min_replicas: u32,
    /// The user on the sentinels.
    pub sentinel_username: Option<String>,
    /// That user's password.
    pub sentinel_password: Option<Secret>,
    /// Where to reach the addresses that sentinels and cluster nodes announce, across NAT.
    pub address_map: BTreeMap<Address, Address>,
}

impl RedisOptions {
    /// The defaults for everything but the servers.
    pub fn new(topology: Topology) -> Self {
        Self {
            topology,
            db: 0,
            grace: None,
            min_replicas: 0,
            sentinel_username: None,
            sentinel_password: None,
            address_map: BTreeMap::new(),
        }
    }

    pub(crate) fn grace(&self, settings: &Settings) -> Duration {
        self.grace.unwrap_or(USUAL_GRACE.max(settings.lease))
    }

    pub(crate) fn validate(&self, settings: &Settings) -> Result<()> {
        let (grace, lease) = (self.grace(settings), settings.lease);
        let longest = *polylock_api::limits::LEASE.end();
        if !grace.is_zero() && !(lease..=longest).contains(&grace) {
            return Err(invalid(format!(
                "redis.grace must be from the lease ({lease:?}) to {longest:?}, or 0, not {grace:?}"
            )));
        }
        match &self.topology {
            Topology::Single(_) => Ok(()),
            Topology::Sentinel { sentinels: seeds, .. } | Topology::Cluster(seeds)
                if seeds.is_empty() =>
            {
                Err(invalid("no server is listed"))
            }
            Topology::Cluster(_) if self.db != 0 => Err(invalid("a cluster has only database 0")),
            _ if self.min_replicas > 0 => Err(invalid(
                "redis.min_replicas is for a plain address: sentinels and clusters need none",
            )),
            _ => Ok(()),
        }
    }

    /// The servers as a URL names them.
    pub(crate) fn endpoint(&self, settings: &Settings) -> String {
        let redis = if settings.tls.is_some() { "rediss" } else { "redis" };
        let db = if self.db == 0 { String::new() } else { format!("/{}", self.db) };
        match &self.topology {
            Topology::Single(server) => format!("{redis}://{server}{db}"),
            Topology::Sentinel { sentinels, service } => {
                format!("{redis}+sentinel://{}/{service}{db}", Address::list(sentinels))
            }
            Topology::Cluster(seeds) => format!("{redis}+cluster://{}", Address::list(seeds)),
        }
    }
}
