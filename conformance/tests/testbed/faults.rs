//! Faults on the servers, seen from outside. The matrix injects every one under load, so the slow
//! topologies get only those here that their partitions could get wrong.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use polylock::{Config, Locks, Name, Settings};
use polylock_conformance::servers::{Reply, Server, Topology};
use polylock_conformance::targets::{Options, Remote, Target, Testbed};
use polylock_conformance::{Fault, Subject};

struct Rig {
    testbed: Arc<Testbed>,
    servers: Arc<dyn Topology>,
    settings: Settings,
    name: Name,
}

impl Rig {
    async fn start(target: Target) -> Result<Self> {
        let testbed = target.start().await?;
        let servers = testbed.topology().context("the target has no servers")?;
        let settings = Settings { lease: testbed.lease(), ..Settings::default() };
        Ok(Self { testbed, servers, settings, name: Name::new("stock")? })
    }

    async fn leader(&self) -> Result<&Server> {
        let address = self.testbed.leader(&self.settings, &self.name).await?;
        self.servers.members().iter().find(|it| it.address() == address).context("a stranger leads")
    }

    async fn inject(&self, fault: Fault) -> Result<()> {
        self.testbed.inject(fault, &self.settings, &self.name).await
    }

    async fn heal(&self) -> Result<()> {
        self.testbed.heal().await?;
        assert!(self.servers.members().iter().all(Server::is_up));
        Ok(())
    }

    /// Checks what can be seen of `fault` without asking the code that caused it.
    async fn suffer(&self, fault: Fault) -> Result<()> {
        use Fault::*;
        let members = self.servers.members();
        let pids: Vec<_> = members.iter().map(Server::pid).collect();
        let old = self.leader().await?;
        let keys = [&["SET", "lasting", "1"][..], &["SET", "volatile", "1", "EX", "600"]];
        if matches!(fault, Flush | EvictAll | EvictVolatile) {
            keys.iter().try_for_each(|set| old.redis(set).map(drop))?;
        }
        let has = |key| anyhow::Ok(old.redis(&["GET", key])? != Reply::Nil);

        self.inject(fault).await?;
        let down = members.iter().filter(|it| !it.is_up()).count();
        let bit = match fault {
            KillLeader | PauseLeader => !old.is_up() && self.leader().await?.is_up(),
            IsolateLeader | Switchover => down == 0 && self.leader().await?.pid() != old.pid(),
            KillFollower | PauseFollower => down == 1 && old.is_up(),
            IsolateFollower => self.servers.check().is_err(),
            RollingRestart => down == 0 && members.iter().all(|it| !pids.contains(&it.pid())),
            Outage => down > members.len() / 2,
            Flush | EvictAll => !has("lasting")? && !has("volatile")?,
            EvictVolatile => has("lasting")? && !has("volatile")?,
            MemoryFull => old.redis(keys[0]).is_err(),
            Compact => old.etcd_metric("etcd_debugging_mvcc_db_compaction_keys_total")? > 0.0,
            StallReplication | MigrateSlot => unreachable!("they have tests of their own"),
        };
        assert!(bit, "{fault:?} did not bite on {}", self.testbed.target());
        self.heal().await?;
        if fault == MemoryFull {
            old.redis(keys[0])?;
        }
        Ok(())
    }
}

async fn every_fault(target: Target) -> Result<()> {
    let rig = Rig::start(target).await?;
    for &fault in rig.testbed.faults() {
        rig.suffer(fault).await.with_context(|| format!("{fault:?}"))?;
    }
    Ok(())
}

#[tokio::test]
async fn every_fault_bites_and_heals_on_redis() -> Result<()> {
    every_fault(Target::Redis).await?;
    every_fault(Target::Redlock).await
}

#[tokio::test]
async fn every_fault_bites_and_heals_on_etcd() -> Result<()> {
    every_fault(Target::Etcd).await
}

#[tokio::test]
async fn an_isolated_zookeeper_leader_is_replaced() -> Result<()> {
    Rig::start(Target::Zookeeper).await?.suffer(Fault::IsolateLeader).await
}

#[tokio::test]
async fn a_failover_after_a_stall_loses_a_write() -> Result<()> {
    let rig = Rig::start(Target::RedisSentinel).await?;
    rig.inject(Fault::StallReplication).await?;
    rig.leader().await?.redis(&["SET", "unreplicated", "1"])?;
    rig.suffer(Fault::IsolateLeader).await?;
    assert_eq!(rig.leader().await?.redis(&["GET", "unreplicated"])?, Reply::Nil);
    Ok(())
}

#[tokio::test]
async fn a_migration_moves_the_key_that_keeps_the_name() -> Result<()> {
    let rig = Rig::start(Target::RedisCluster).await?;
    let locks = Locks::from(rig.testbed.connect(&rig.settings).await?);
    let _held = locks.lock(&rig.name).await?;
    let slot = rig.testbed.shard(&rig.settings, &rig.name).to_string();
    let count = ["CLUSTER", "COUNTKEYSINSLOT", &slot];
    let old = rig.leader().await?;
    assert_ne!(old.redis(&count)?, Reply::Int(0));

    rig.inject(Fault::MigrateSlot).await?;
    assert_eq!((rig.leader().await?.pid(), old.redis(&count)?), (old.pid(), Reply::Int(0)));
    rig.heal().await?;
    assert_ne!(rig.leader().await?.pid(), old.pid());
    rig.suffer(Fault::Switchover).await
}

#[tokio::test]
async fn redis_clients_lack_config() -> Result<()> {
    let rig = Rig::start(Target::Redis).await?;
    let config = Config::from_toml(&rig.testbed.config(&rig.settings).context("no config")?)?;
    assert_eq!(config.redis.grace, Some(rig.testbed.lease()));
    let user = config.username.context("clients have no user of their own")?;
    let answer = rig.leader().await?.redis(&["ACL", "DRYRUN", &user, "CONFIG", "GET", "save"])?;
    assert!(answer.text().contains("no permissions"), "{answer:?}");
    Ok(())
}

#[tokio::test]
async fn a_distant_target_is_a_round_trip_away() -> Result<()> {
    let round_trip = Duration::from_millis(40);
    let testbed =
        Target::Etcd.start_with(Options { stock: true, single: true, round_trip }).await?;
    let locks = Locks::from(testbed.connect(&Settings::default()).await?);
    let start = Instant::now();
    locks.status("a").await?;
    assert!(start.elapsed() >= round_trip);
    assert_eq!(testbed.addresses().len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_users_server_is_met_in_a_throw_away_namespace() -> Result<()> {
    let testbed = Target::File.start().await?;
    let settings = Settings::default();
    let config = Config::from_toml(&testbed.config(&settings).context("no config")?)?;
    let _real = config.connect().await?.lock("a").await?;

    let remote = Remote::new(config);
    let [one, other] = [remote.connect(&settings).await?, remote.connect(&settings).await?];
    let _trial = Locks::from(one).lock("a").try_now().await?.context("it met a real lock")?;
    assert!(Locks::from(other).lock("a").try_now().await?.is_none());
    assert!(remote.faults().is_empty() && remote.config(&settings).is_none());
    Ok(())
}
