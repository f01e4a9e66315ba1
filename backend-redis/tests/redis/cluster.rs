//! Shards, and their slots.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use polylock_api::{ErrorKind, Name};
use polylock_conformance::servers::{Cluster, Setup, Topology as _};
use polylock_redis::{Topology, cluster_key};
use tokio::time::sleep;

use crate::client::{Client, SHARED, SHORT, documented_rights, soon, waiter};

/// A cluster, and a client that knows one of its replicas and has the least rights.
fn start() -> Result<(Cluster, Client)> {
    let every = documented_rights("Every node", "test-*")?;
    let user =
        format!("user app on >secret {every} {}", documented_rights("Cluster nodes, also", "")?);
    let cluster = Cluster::start(&Setup::default().config([user]))?;
    let client = Client::new(Topology::Cluster(vec![cluster.addresses()[5].into()]));
    Ok((cluster, client.login("app", "secret")))
}

#[tokio::test]
async fn names_spread_over_shards_whose_graces_run_at_once() -> Result<()> {
    let ((cluster, client), names) = (start()?, Vec::from_iter((0..200).map(|n| format!("n{n}"))));
    let begun = Instant::now();
    let locks = client.connect().await?;
    let guards = locks.lock_all(&names).await?;
    assert!(begun.elapsed() < SHORT * 8, "there are 16 shards");
    assert_eq!(locks.list("n").await?.len(), names.len());

    let key = |name| Ok(cluster_key(&client.settings.namespace, &Name::new(name)?));
    let keys: BTreeSet<_> = names.iter().map(key).collect::<Result<_>>()?;
    let sixteenths = keys.iter().map(|key| Ok(cluster.slot_of(key)? / 1024));
    assert_eq!(sixteenths.collect::<Result<BTreeSet<_>>>()?.len(), 16);
    for key in &keys {
        let primary = &cluster.members()[cluster.primary_of(cluster.slot_of(key)?)?];
        assert!(primary.redis(&["HLEN", key])?.int() > Some(4), "{key} has locks");
    }
    guards.release().await?;

    let plain = Client::of(cluster.addresses()[0]).refusal().await;
    assert!(plain.message().contains("redis+cluster://"), "{plain}");
    let single = Client::new(Topology::Cluster(vec![SHARED.primary().address().into()]));
    assert_eq!(single.refusal().await.kind(), ErrorKind::InvalidConfig);
    Ok(())
}

#[tokio::test]
async fn a_lock_that_is_taken_half_way_through_a_migration_outlasts_it() -> Result<()> {
    let (cluster, client) = start()?;
    let (one, other) = tokio::try_join!(client.connect(), client.connect())?;
    let slot = cluster.slot_of(&cluster_key(&client.settings.namespace, &Name::new("a")?))?;
    let from = cluster.primary_of(slot)?;
    let to = cluster.primary_of((slot + 8192) % 16384)?;
    let first = one.lock("a").await?;
    let second = waiter(&other, "a").await?;

    cluster.begin_migration(slot, from, to)?;
    let second = soon("granted", second).await???;
    assert!(!first.is_held() && second.token() > first.token());
    let third = waiter(&one, "a").await?;

    cluster.finish_migration(slot, from, to)?;
    sleep(SHORT).await;
    second.release().await?;
    Ok(soon("granted", third).await???.release().await?)
}

#[tokio::test]
async fn a_primary_that_alone_vouches_for_itself_keeps_no_holder() -> Result<()> {
    let (cluster, mut client) = start()?;
    let slot = cluster.slot_of(&cluster_key(&client.settings.namespace, &Name::new("a")?))?;
    let owner = cluster.primary_of(slot)?;
    let proxies = polylock_conformance::proxy::Proxies::to(&cluster.addresses())?;
    let routes = proxies.each().iter().map(|it| (it.upstream().into(), it.address().into()));
    client.options.address_map = routes.collect();
    let guard = client.connect().await?.lock("a").await?;

    for (_, other) in proxies.each().iter().enumerate().filter(|&(member, _)| member != owner) {
        polylock_conformance::Link::fail(other, polylock_conformance::LinkFault::Reset);
    }
    soon("lost", guard.lost()).await
}
