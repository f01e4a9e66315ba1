//! Leases, and the news that must reach a session.

use std::time::Duration;

use anyhow::Result;
use polylock_api::ErrorKind;
use polylock_conformance::proxy::Proxy;
use polylock_conformance::servers::{Etcd, Setup, Topology};
use polylock_conformance::{Link, LinkFault};

use crate::rig::*;

#[tokio::test]
async fn a_lease_is_used_as_the_server_grants_it() -> Result<()> {
    // The shortest lease is one and a half election timeouts.
    let slow = Etcd::start(1, &Setup::default().config(["--election-timeout=3000"]))?;
    for (etcd, asked, granted) in [(shared(), 0.2, 2), (shared(), 7.5, 8), (&slow, 2.0, 5)] {
        let locks = connect(&etcd.addresses(), &leased(asked)).await?;
        let (guard, granted) = (locks.lock("a").await?, Duration::from_secs(granted));
        assert_eq!(admin(&locks).inspect().await?.lease, Some(granted));
        assert!(guard.valid_for() < granted);
        let outlasts = async || Ok(guard.valid_for().as_secs_f64() > asked);
        until("the guard is valid for longer than was asked", outlasts).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_force_release_reaches_the_holder_without_a_heartbeat() -> Result<()> {
    let (etcd, settings) = (shared(), quiet());
    let proxy = Proxy::to(etcd.addresses()[0])?;
    let holder = connect(&[proxy.address()], &settings).await?;
    let operator = connect(&etcd.addresses(), &settings).await?;
    let kept = holder.lock("kept").await?;

    for is_cut_off in [false, true] {
        let guard = holder.lock("a").await?;
        if is_cut_off {
            proxy.fail(LinkFault::Reset);
        }
        assert_eq!(operator.force_release("a").await?, 1);
        assert_eq!(proxy.heal(), is_cut_off);
        soon("the holder hears of it", guard.lost()).await?;
    }
    assert!(kept.is_held());
    let is_tidy = async || Ok(keys(etcd, &settings, ".session/")?.len() == 2);
    until("only the sessions' own keys are left", is_tidy).await
}

#[tokio::test]
async fn a_revoked_lease_loses_its_holder_and_requeues_its_waiter() -> Result<()> {
    let (etcd, settings) = (shared(), quiet());
    let locks = connect(&etcd.addresses(), &settings).await?;
    let guard = locks.lock("a").await?;
    let waiter = Waiter::behind_holder(&locks, "a").await?;

    let stored = etcd.etcdctl(&["get", "--prefix", "-w", "json", &key(&settings, "a/")])?;
    let stored: serde_json::Value = serde_json::from_str(&stored)?;
    let lease = stored["kvs"][0]["lease"].as_i64().expect("a ticket has a lease");
    etcd.etcdctl(&["lease", "revoke", &format!("{lease:x}")])?;

    soon("the holder hears of it", guard.lost()).await?;
    assert!(waiter.granted().await?.token() > guard.token());
    assert_eq!(guard.release().await.unwrap_err().kind(), ErrorKind::Lost);
    Ok(())
}

#[tokio::test]
async fn a_waiter_is_granted_though_the_release_is_compacted_away() -> Result<()> {
    let (etcd, settings) = (Etcd::start(1, &Setup::default())?, quiet());
    let proxy = Proxy::to(etcd.addresses()[0])?;
    let near = connect(&etcd.addresses(), &settings).await?;
    let far = connect(&[proxy.address()], &settings).await?;

    for later_writes in [0, 3] {
        let guard = near.lock("a").await?;
        let waiter = Waiter::behind_holder(&far, "a").await?;
        proxy.fail(LinkFault::Reset);
        guard.release().await?;
        for _ in 0..later_writes {
            near.lock("b").await?.release().await?;
        }
        etcd.etcdctl(&["compact", "--physical", &revision(&near).await?.to_string()])?;
        assert!(proxy.heal());
        waiter.granted().await?.release().await?;
        assert_eq!(keys(&etcd, &settings, "a/")?, [""; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_full_database_refuses_locks_and_still_releases_them() -> Result<()> {
    let etcd = Etcd::start(1, &Setup::default().config(["--quota-backend-bytes=500000"]))?;
    let locks = connect(&etcd.addresses(), &settings()).await?;
    let guard = locks.lock("a").await?;
    let waiter = Waiter::behind_holder(&locks, "a").await?;
    let filler = "x".repeat(100_000);
    until("etcd is full", async || Ok(etcd.etcdctl(&["put", "filler", &filler]).is_err())).await?;

    let error = locks.lock("b").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    assert!(error.message().contains("compact and defragment"), "{error}");
    let findings = admin(&locks).inspect().await?.findings;
    assert!(findings.iter().any(|finding| finding.message.contains("NOSPACE")), "{findings:?}");

    guard.release().await?;
    waiter.granted().await?.release().await?;
    assert_eq!(locks.list("").await?, []);
    Ok(())
}
