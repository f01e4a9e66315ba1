//! A Redis that forgets.

use std::time::{Duration, Instant};

use anyhow::Result;
use polylock_api::ErrorKind;
use polylock_api::admin::Admin;
use polylock_conformance::Link;
use polylock_conformance::proxy::Proxy;
use polylock_conformance::servers::{Redis, Setup, Topology};
use tokio::time::sleep;

use crate::client::{Client, SHARED, SHORT, log, soon, until, waiter};

#[tokio::test]
async fn first_use_waits_the_grace_out_and_says_why() -> Result<()> {
    let redis = Redis::start(&Setup::default())?;
    let (client, start) = (Client::of(redis.primary().address()), Instant::now());
    let locks = client.connect().await?;
    assert!(start.elapsed() >= SHORT);
    assert!(locks.lock("a").try_now().await?.is_some());

    let endpoint = format!("redis://{}", redis.primary().address());
    let waits =
        || log().lines().filter(|it| it.contains(&endpoint) && it.contains("first use")).count();
    let first = waits();
    client.connect().await?;
    assert!(first > 0 && waits() == first, "only the first client waits");
    Ok(())
}

/// The holder is cut off, so only the grace stands between it and a second one.
async fn outlives_no_grace(redis: &Redis, forget: impl FnOnce() -> Result<()>) -> Result<()> {
    let proxy = Proxy::to(redis.primary().address())?;
    let client = Client::of(redis.primary().address());
    let rival = client.connect().await?;
    redis.command(&["SAVE"])?;
    let options = Client::of(proxy.address()).options;
    let guard = Client { options, ..client }.connect().await?.lock("a").await?;

    proxy.fail(polylock_conformance::LinkFault::Silence);
    forget()?;
    let next = soon("granted", rival.lock("a")).await??;
    assert!(!guard.is_held(), "two holders");
    assert!(next.token() > guard.token());
    Ok(())
}

#[tokio::test]
async fn a_flush_lets_in_no_second_holder() -> Result<()> {
    let redis = Redis::start(&Setup::default())?;
    outlives_no_grace(&redis, || redis.command(&["FLUSHALL"]).map(drop)).await
}

#[tokio::test]
async fn a_restart_from_an_old_snapshot_lets_in_no_second_holder() -> Result<()> {
    let redis = Redis::start(&Setup::default())?;
    outlives_no_grace(&redis, || {
        redis.primary().restart()?;
        redis.settle()?;
        assert_eq!(redis.command(&["DBSIZE"])?.int(), Some(1), "the snapshot is loaded");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_grace_outlasts_a_longer_lease_that_the_old_shard_shows() -> Result<()> {
    let redis = Redis::start(&Setup::default())?;
    let (client, proxy) =
        (Client::of(redis.primary().address()), Proxy::to(redis.primary().address())?);
    let mut patient = Client { options: Client::of(proxy.address()).options, ..client.clone() };
    (patient.settings.lease, patient.options.grace) = (SHORT * 2, Some(SHORT * 2));
    let guard = patient.connect().await?.lock("a").await?;

    redis.command(&["SAVE"])?;
    proxy.fail(polylock_conformance::LinkFault::Silence);
    redis.primary().restart()?;
    redis.settle()?;
    let _next = soon("granted", client.connect().await?.lock("a")).await??;
    assert!(!guard.is_held(), "two holders");
    Ok(())
}

#[tokio::test]
async fn a_later_grace_is_an_outage_and_not_a_busy_lock() -> Result<()> {
    let mut client = Client::of(SHARED.primary().address());
    client.options.grace = Some(Duration::from_secs(9));
    let engine = client.engine().await?;
    let locks = polylock_api::Locks::new(engine.clone());
    let guard = locks.lock("a").await?;

    SHARED.command(&["DEL", &client.key()])?;
    soon("lost", guard.lost()).await?;
    let (tried, listed) = tokio::join!(locks.lock("b").try_now(), engine.clients());
    for error in [tried.expect_err("it is refused"), listed.expect_err("it is refused")] {
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.message().contains("redis.grace"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn gaining_a_first_replica_costs_no_lock() -> Result<()> {
    let (redis, other) = (Redis::start(&Setup::default())?, Redis::start(&Setup::default())?);
    let locks = Client::of(redis.primary().address()).eager().connect().await?;
    let guard = locks.lock("a").await?;

    let history = redis.primary().redis_info("master_replid")?;
    other.command(&["REPLICAOF", "127.0.0.1", &redis.primary().address().port().to_string()])?;
    until("renamed", async || Ok(redis.primary().redis_info("master_replid")? != history)).await?;
    assert!(locks.lock("a").try_now().await?.is_none());
    Ok(guard.release().await?)
}

#[tokio::test]
async fn a_grace_must_cover_every_lease() -> Result<()> {
    let client = Client::of(SHARED.primary().address());
    let with = |lease, grace| {
        let mut other = client.clone();
        (other.settings.lease, other.options.grace) = (lease, Some(grace));
        other
    };
    let live = client.connect().await?;
    let (longer, shorter) = (SHORT + SHORT / 10, SHORT / 2);
    let misfits = [(SHORT, shorter), (longer, longer), (shorter, shorter), (SHORT, Duration::ZERO)];
    for (lease, grace) in misfits {
        let error = with(lease, grace).refusal().await;
        assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{error}");
        assert!(error.message().contains("redis.grace"), "{error}");
    }
    with(shorter, longer).connect().await?.close().await?;
    live.close().await?;
    with(longer, longer).connect().await?;
    Ok(())
}

#[tokio::test]
async fn a_hold_and_a_wait_outlast_the_loss_of_scripts_and_connections() -> Result<()> {
    let redis = Redis::start(&Setup::default())?;
    let client = Client::of(redis.primary().address()).eager();
    let (one, other) = (client.connect().await?, client.connect().await?);
    // Enough for the caller to have a socket of its own.
    for _ in 0..20 {
        one.lock("a").await?.release().await?;
        sleep(Duration::from_millis(1)).await;
    }
    let guard = one.lock("a").await?;
    let next = waiter(&other, "a").await?;

    redis.command(&["SCRIPT", "FLUSH"])?;
    redis.command(&["CLIENT", "KILL", "TYPE", "pubsub"])?;
    redis.command(&["CLIENT", "KILL", "TYPE", "normal"])?;
    guard.release().await?;
    Ok(soon("granted", next).await???.release().await?)
}
