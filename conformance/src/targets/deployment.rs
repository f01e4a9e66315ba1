//! The servers of a target, and the faults that every kind of server can suffer.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use polylock_api::Name;

use super::client::REDIS_LOGIN;
use super::{Options, Target, etcd_faults, redis_faults};
use crate::Fault;
use crate::servers::{
    Cluster, Etcd, Independent, Redis, Sentinel, Server, Setup, Topology, ZooKeeper, eventually,
};

#[derive(Debug)]
pub(super) struct Deployment {
    servers: Servers,
    /// Held throughout each fault and each healing, which must not interleave.
    damage: Mutex<Damage>,
}

#[derive(Debug)]
enum Servers {
    Redis(Arc<Redis>),
    Sentinel(Arc<Sentinel>),
    Cluster(Arc<Cluster>),
    Redlock(Arc<Independent>),
    Etcd(Arc<Etcd>),
    ZooKeeper(Arc<ZooKeeper>),
}

/// What has been done since the last healing.
#[derive(Debug, Default)]
struct Damage {
    faults: Vec<Fault>,
    /// Each slot that is half-way, and a member of the pair to which it is moving.
    migrations: Vec<(u16, usize)>,
}

/// The members that keep one name.
struct Keepers {
    /// Its slot, which matters only on Cluster.
    slot: u16,
    leader: usize,
    /// Those that are up, the busiest first.
    followers: Vec<usize>,
}

impl Deployment {
    /// `None` for a target without servers.
    pub fn start(target: Target, options: Options) -> Result<Option<Self>> {
        let alone = if options.stock { Setup::default().stock() } else { Setup::default() };
        let group =
            if options.partitionable() { alone.clone().partitionable() } else { alone.clone() };
        let (user, password) = REDIS_LOGIN;
        let acl = [format!("user {user} on >{password} ~* &* +@all -config")];
        let count = if options.single { 1 } else { 3 };
        let servers = match target {
            Target::Memory | Target::File => return Ok(None),
            Target::Redis => Servers::Redis(Redis::start(&alone.config(acl))?.into()),
            Target::RedisSentinel => Servers::Sentinel(Sentinel::start(&group.config(acl))?.into()),
            Target::RedisCluster => Servers::Cluster(Cluster::start(&group.config(acl))?.into()),
            Target::Redlock => Servers::Redlock(Independent::start(3, &alone.config(acl))?.into()),
            Target::Etcd => Servers::Etcd(Etcd::start(count, &group)?.into()),
            Target::Zookeeper => Servers::ZooKeeper(ZooKeeper::start(count, &group)?.into()),
        };
        let deployment = Self { servers, damage: Mutex::default() };
        deployment.set_alert(false)?;
        Ok(Some(deployment))
    }

    pub fn topology(&self) -> Arc<dyn Topology> {
        match &self.servers {
            Servers::Redis(servers) => servers.clone(),
            Servers::Sentinel(servers) => servers.clone(),
            Servers::Cluster(servers) => servers.clone(),
            Servers::Redlock(servers) => servers.clone(),
            Servers::Etcd(servers) => servers.clone(),
            Servers::ZooKeeper(servers) => servers.clone(),
        }
    }

    pub fn leader_address(&self, namespace: &Name, name: &Name) -> Result<SocketAddr> {
        Ok(self.topology().addresses()[self.keepers(namespace, name)?.leader])
    }

    pub fn inject(&self, fault: Fault, namespace: &Name, name: &Name) -> Result<()> {
        let mut damage = self.damage.lock();
        let stalled = damage.faults.contains(&Fault::StallReplication);
        damage.faults.push(fault);
        let topology = self.topology();
        let members = topology.members();
        let Keepers { slot, leader: old, followers } = self.keepers(namespace, name)?;
        let leader = &members[old];
        let follower = || followers.first().copied().context("no follower is up");
        let deposes = matches!(
            fault,
            Fault::KillLeader | Fault::PauseLeader | Fault::IsolateLeader | Fault::Switchover
        );
        if deposes {
            self.set_alert(true)?;
        }
        match (fault, &self.servers) {
            (Fault::KillLeader, _) => kill(leader)?,
            (Fault::PauseLeader, _) => leader.pause()?,
            (Fault::IsolateLeader, _) => topology.isolate(old)?,
            (Fault::KillFollower, _) => kill(&members[follower()?])?,
            (Fault::PauseFollower, _) => members[follower()?].pause()?,
            (Fault::IsolateFollower, _) => topology.isolate(follower()?)?,
            (Fault::RollingRestart, _) => self.restart_each()?,
            (Fault::Outage, Servers::Sentinel(it)) => it.nodes().iter().try_for_each(kill)?,
            (Fault::Outage, Servers::Cluster(_)) => members.iter().try_for_each(kill)?,
            (Fault::Outage, _) => {
                let majority = [old].into_iter().chain(followers).take(members.len() / 2 + 1);
                majority.map(|member| &members[member]).try_for_each(kill)?;
            }
            (Fault::Switchover, Servers::Sentinel(it)) => redis_faults::fail_over(it)?,
            (Fault::Switchover, Servers::Cluster(_)) => {
                redis_faults::promote(&members[follower()?], stalled)?;
            }
            (Fault::Switchover, Servers::Etcd(_)) => {
                etcd_faults::hand_over(leader, &members[follower()?])?;
            }
            (Fault::StallReplication, _) => {
                let replicas: Vec<_> = followers.iter().map(|&member| &members[member]).collect();
                redis_faults::stall(leader, &replicas)?;
            }
            (Fault::Flush, _) => redis_faults::flush(leader)?,
            (Fault::EvictVolatile, _) => redis_faults::evict(leader, "volatile-lru")?,
            (Fault::EvictAll, _) => redis_faults::evict(leader, "allkeys-lru")?,
            (Fault::MemoryFull, _) => redis_faults::fill(leader)?,
            (Fault::MigrateSlot, Servers::Cluster(cluster)) => {
                let to = cluster.primary_among((old + 1) % members.len())?;
                damage.migrations.push((slot, to));
                cluster.begin_migration(slot, old, to)?;
                redis_faults::check_migrating(leader, slot)?;
            }
            (Fault::Compact, _) => etcd_faults::compact(leader)?,
            (Fault::Switchover | Fault::MigrateSlot, _) => bail!("these servers have no {fault:?}"),
        }
        if deposes {
            eventually("another member leads", || {
                ensure!(self.leader_now(slot)? != old, "{} still leads", leader.address());
                Ok(())
            })?;
        }
        Ok(())
    }

    pub fn heal(&self) -> Result<()> {
        let mut damage = self.damage.lock();
        let topology = self.topology();
        if !damage.faults.is_empty() {
            self.set_alert(true)?;
        }
        topology.heal()?;
        self.redis_nodes().iter().try_for_each(redis_faults::lift_memory_limit)?;
        if let Servers::Cluster(cluster) = &self.servers {
            for (slot, pair) in damage.migrations.drain(..) {
                let (from, to) = (cluster.primary_of(slot)?, cluster.primary_among(pair)?);
                cluster.finish_migration(slot, from, to)?;
                cluster.settle()?;
                // A node that loads a moved key from a snapshot marks its slot as importing, and
                // from then on ignores who owns it.
                topology.members().iter().try_for_each(|node| node.redis(&["SAVE"]).map(drop))?;
            }
        }
        damage.faults.clear();
        self.set_alert(false)
    }

    /// The slot that keeps `name` on Cluster, and 0 elsewhere.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub fn slot(&self, namespace: &Name, name: &Name) -> Result<u16> {
        match &self.servers {
            #[cfg(feature = "redis")]
            Servers::Cluster(cluster) => cluster.slot_of(&polylock::cluster_key(namespace, name)),
            _ => Ok(0),
        }
    }

    /// How often the Redis nodes that are up have read from a connection.
    pub fn requests(&self) -> Result<u64> {
        ensure!(!self.redis_nodes().is_empty(), "only Redis counts its requests");
        let reads = |node: &Server| Ok(node.redis_info("total_reads_processed")?.parse::<u64>()?);
        self.redis_nodes().iter().filter(|node| node.is_up()).map(reads).sum()
    }

    /// How much of the clients' work a member has, where clients spread over the members.
    fn load(&self, member: &Server) -> Result<u64> {
        Ok(match &self.servers {
            Servers::Etcd(_) => member.etcd_metric("etcd_debugging_mvcc_watcher_total")? as u64,
            Servers::ZooKeeper(_) => {
                member.zookeeper_metric("zk_num_alive_connections")?.parse()?
            }
            _ => 0,
        })
    }

    fn keepers(&self, namespace: &Name, name: &Name) -> Result<Keepers> {
        let slot = self.slot(namespace, name)?;
        let leader = eventually("a member leads", || self.leader_now(slot))?;
        let topology = self.topology();
        let mut followers = match &self.servers {
            Servers::Cluster(cluster) => vec![cluster.partner_of(leader)],
            Servers::Sentinel(sentinel) => (0..sentinel.nodes().len()).collect(),
            _ => (0..topology.members().len()).collect(),
        };
        followers.retain(|&member| member != leader && topology.members()[member].is_up());
        followers.sort_by_cached_key(|&it| Reverse(self.load(&topology.members()[it]).ok()));
        Ok(Keepers { slot, leader, followers })
    }

    fn leader_now(&self, slot: u16) -> Result<usize> {
        match &self.servers {
            Servers::Cluster(cluster) => cluster.primary_of(slot),
            _ => self.topology().leader_now(),
        }
    }

    fn restart_each(&self) -> Result<()> {
        let topology = self.topology();
        for member in topology.members() {
            self.set_alert(true)?;
            kill(member)?;
            member.restart()?;
            topology.settle()?;
        }
        Ok(())
    }

    /// Sentinel and Cluster suspect a silent node quickly only around a fault, so that a busy
    /// machine cannot set off a failover at any other time.
    fn set_alert(&self, alert: bool) -> Result<()> {
        match &self.servers {
            Servers::Sentinel(sentinel) => sentinel.set_alert(alert),
            Servers::Cluster(cluster) => cluster.set_alert(alert),
            _ => Ok(()),
        }
    }

    fn redis_nodes(&self) -> &[Server] {
        match &self.servers {
            Servers::Redis(redis) => redis.members(),
            Servers::Sentinel(sentinel) => sentinel.nodes(),
            Servers::Cluster(cluster) => cluster.members(),
            Servers::Redlock(nodes) => nodes.members(),
            Servers::Etcd(_) | Servers::ZooKeeper(_) => &[],
        }
    }
}

/// A fault on a server that was already dead did not bite.
fn kill(server: &Server) -> Result<()> {
    ensure!(server.pid().is_some(), "{} was dead already", server.address());
    server.kill();
    Ok(())
}
