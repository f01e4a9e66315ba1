//! The other Rust locks for each server, used as their documentation shows, with default settings.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use etcd_client::LockOptions;
use rslock::LockManager;
use zookeeper_client::{self as zk, Acls, CreateMode, LockPrefix};

use super::{Caller, Client, Entrant, Role};
use crate::bench::turn::Turn;
use crate::bench::workload::Release;
use crate::targets::{Target, Testbed};

/// The peer that can use these servers.
pub fn of(testbed: &Testbed) -> Option<Entrant> {
    let servers = testbed.addresses();
    match testbed.target() {
        Target::Redis | Target::Redlock => Some(rslock(&servers)),
        Target::Etcd => Some(etcd_lock_rpc(&servers)),
        Target::Zookeeper => Some(zookeeper_recipe(&servers)),
        Target::Memory | Target::File | Target::RedisSentinel | Target::RedisCluster => None,
    }
}

fn rslock(nodes: &[SocketAddr]) -> Entrant {
    let urls: Vec<_> = nodes.iter().map(|node| format!("redis://{node}")).collect();
    Entrant::new("rslock", Role::Peer, move || {
        std::future::ready(Ok(LockManager::new(urls.clone())))
    })
}

#[async_trait]
impl Caller for LockManager {
    async fn take(&mut self, turn: &mut Turn) -> Result<()> {
        let lock = self.acquire_no_guard(turn.name().as_bytes(), Duration::from_secs(10)).await?;
        turn.hold().await?;
        self.unlock(&lock).await;
        Ok(())
    }
}

fn etcd_lock_rpc(members: &[SocketAddr]) -> Entrant {
    let endpoints: Vec<_> = members.iter().map(SocketAddr::to_string).collect();
    Entrant::new("etcd-client", Role::Peer, move || {
        let endpoints = endpoints.clone();
        async move { Ok(EtcdClient(etcd_client::Client::connect(endpoints, None).await?)) }
    })
}

struct EtcdClient(etcd_client::Client);

struct EtcdTask {
    client: etcd_client::Client,
    lease: i64,
}

#[async_trait]
impl Client for EtcdClient {
    /// Tasks that share a lease do not exclude each other. This one is long, and so needs no renewal.
    async fn caller(&self) -> Result<Box<dyn Caller>> {
        let mut client = self.0.clone();
        let lease = client.lease_grant(3600, None).await?.id();
        Ok(Box::new(EtcdTask { client, lease }))
    }
}

#[async_trait]
impl Caller for EtcdTask {
    async fn take(&mut self, turn: &mut Turn) -> Result<()> {
        let options = LockOptions::new().with_lease(self.lease);
        let locked = self.client.lock(turn.name(), Some(options)).await?;
        turn.hold().await?;
        self.client.unlock(locked.key()).await?;
        Ok(())
    }
}

fn zookeeper_recipe(servers: &[SocketAddr]) -> Entrant {
    let servers = servers.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",");
    Entrant::new("zookeeper-client", Role::Peer, move || {
        let servers = servers.clone();
        async move { Ok(zk::Client::connect(&servers).await?) }
    })
}

#[async_trait]
impl Caller for zk::Client {
    async fn take(&mut self, turn: &mut Turn) -> Result<()> {
        let parent = format!("/recipe/{}", turn.name());
        let ancestors = CreateMode::Container.with_acls(Acls::anyone_all());
        let options = zk::LockOptions::new(Acls::anyone_all()).with_ancestor_options(ancestors)?;
        let lock = self.lock(LockPrefix::new_curator(&parent, "lock-")?, b"", options).await?;
        turn.hold().await?;
        if turn.shape().release == Release::Await {
            self.delete(lock.lock_path(), None).await?;
            // Dropping it would charge the peer for a second delete. This leaks only the path.
            std::mem::forget(lock);
        }
        Ok(())
    }
}
