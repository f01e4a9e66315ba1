//! What locks cost the server, in calls, bytes, keys and watches.

use anyhow::Result;
use futures_util::future::try_join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use polylock_api::{Guard, Locks, Name, Settings, limits};
use polylock_conformance::proxy::Proxy;
use polylock_conformance::servers::{Etcd, Setup, Topology};

use crate::rig::*;

async fn lock_each(locks: &Locks, names: impl Iterator<Item = String>) -> Result<Vec<Guard>> {
    Ok(try_join_all(names.map(|name| locks.lock(name).into_future())).await?)
}

#[tokio::test]
async fn a_lock_a_release_and_a_failed_try_are_one_transaction_each() -> Result<()> {
    let etcd = Etcd::start(1, &Setup::default())?;
    let (server, settings) = (&etcd.members()[0], quiet());
    let locks = connect(&etcd.addresses(), &settings).await?;
    let start = transactions(server)?;
    let guard = locks.lock("a").await?;
    assert_eq!(transactions(server)?, start + 1);
    assert!(locks.lock("a").try_now().await?.is_none());
    assert_eq!(transactions(server)?, start + 2);
    guard.release().await?;
    assert_eq!(transactions(server)?, start + 3);

    // A try behind the caller's own dropped guard may share a batch with its leave.
    for _ in 0..50 {
        let (one, other) = tokio::try_join!(locks.lock("a").try_now(), locks.lock("a").try_now())?;
        assert!(one.is_some() != other.is_some());
    }
    Ok(())
}

#[tokio::test]
async fn hand_offs_between_clients_need_no_read_and_their_watches_go_when_idle() -> Result<()> {
    let etcd = Etcd::start(1, &Setup::default())?;
    let (server, settings, members) = (&etcd.members()[0], quiet(), etcd.addresses());
    let clients = [connect(&members, &settings).await?, connect(&members, &settings).await?];
    let watches = || server.etcd_metric("etcd_debugging_mvcc_watcher_total");
    let is_at_base = async || Ok(watches()? == 2.0);
    until("each session watches its own keys", &is_at_base).await?;
    let (base, before) = (keys(&etcd, &settings, "")?, reads(server)?);

    let contend = async |locks: &Locks| {
        for _ in 0..200 {
            locks.lock("hot").await?.release().await?;
        }
        anyhow::Ok(())
    };
    try_join_all(clients.iter().map(contend)).await?;
    assert!(reads(server)? - before < 40);

    let names = || (0..500).map(|n| format!("order:{n}"));
    let held = lock_each(&clients[0], names()).await?;
    let hand_over = async {
        until("the queues are watched", async || Ok(watches()? > 500.0)).await.map(|()| drop(held))
    };
    tokio::try_join!(lock_each(&clients[1], names()), hand_over)?;
    until("only the sessions' own watches are left", &is_at_base).await?;
    assert_eq!(keys(&etcd, &settings, "")?, base);
    Ok(())
}

#[tokio::test]
async fn many_locks_share_transactions_and_one_heartbeat_and_are_all_listed() -> Result<()> {
    const LOCKS: usize = 10_000;
    let etcd = Etcd::start(1, &Setup::default())?;
    let (server, settings) = (&etcd.members()[0], settings());
    let proxy = Proxy::to(server.address())?;
    let locks = connect(&[proxy.address()], &settings).await?;
    let guards = lock_each(&locks, (0..LOCKS).map(|n| format!("order:{n}"))).await?;
    assert!(transactions(server)? < LOCKS as u64 / 20);

    let before = proxy.traffic();
    renewed(&guards[0], settings.lease).await?;
    let after = proxy.traffic();
    let bytes = after.request_bytes + after.reply_bytes - before.request_bytes - before.reply_bytes;
    assert!(bytes < 4096, "{bytes} bytes");

    assert_eq!(locks.list("order:").await?.len(), LOCKS);
    assert_eq!(locks.list("order:999").await?.len(), 11);
    locks.close().await?;
    assert_eq!(keys(&etcd, &settings, "")?, [key(&settings, ".format")]);
    Ok(())
}

#[tokio::test]
async fn a_hand_off_reads_nothing_of_a_long_queue() -> Result<()> {
    const WAITERS: usize = 2000;
    let (server, settings) = (shared().addresses()[0], quiet());
    let proxy = Proxy::to(server)?;
    let (locks, other) =
        (connect(&[proxy.address()], &settings).await?, connect(&[server], &settings).await?);
    let first = other.lock("a").await?;
    // Permits have a ticket each, where exclusive requests would share one.
    let permit = |_| tokio::spawn(locks.semaphore("a", 1).acquire(1).into_future());
    let mut waiters: FuturesUnordered<_> = (0..WAITERS).map(permit).collect();
    queued(&other, "a", WAITERS + 1).await?;
    first.release().await?;

    let mut costs = Vec::new();
    for _ in 0..200 {
        let before = proxy.traffic().reply_bytes;
        soon("the next is granted", waiters.next()).await?.expect("some wait")??.release().await?;
        costs.push(proxy.traffic().reply_bytes - before);
    }
    let whole_reads = costs.iter().filter(|&&bytes| bytes > 4096).count();
    assert!(whole_reads < 20, "{costs:?}");
    Ok(())
}

#[tokio::test]
async fn batches_of_the_longest_names_and_values_fit_in_a_request() -> Result<()> {
    let longest = |n: usize| format!("{n:/<width$}", width = limits::NAME_BYTES);
    let value = "\u{1}".repeat(limits::VALUE_BYTES);
    for namespace in [Name::new(longest(0))?, settings().namespace] {
        let locks = connect(&shared().addresses(), &Settings { namespace, ..quiet() }).await?;
        let campaign = |n| locks.election(longest(n)).campaign(&value).into_future();
        let leaders = try_join_all((0..64).map(campaign)).await?;
        let guards = lock_each(&locks, (64..1100).map(longest)).await?;
        let tries = try_join_all((0..1100).map(|n| locks.lock(longest(n)).try_now())).await?;
        assert!(tries.iter().all(Option::is_none));
        try_join_all(guards.into_iter().chain(leaders).map(Guard::release)).await?;
        assert_eq!(locks.list("").await?, []);
    }
    Ok(())
}
