//! Sizes and costs, counted in nodes, bytes and round trips.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use polylock_api::{Settings, limits};
use polylock_conformance::proxy::Proxy;
use polylock_conformance::{Link, LinkFault};
use polylock_zk::ZkOptions;
use zookeeper_client::{Acls, Client, CreateMode, MultiWriteResult};

use crate::server::{
    PATIENCE, PING_BYTES, client, connect, member, options, outsider, plain, queue, settings, until,
};

#[tokio::test]
async fn no_session_comes_near_the_size_that_breaks_a_server() -> Result<()> {
    let (locks, outsider) = (client("large").await?, outsider().await?);
    let names: Vec<_> = (0..1500).map(|index| format!("{index:/<256}")).collect();
    let guards = try_join_all(names.iter().map(|name| locks.lock(name).into_future())).await?;
    assert_eq!(locks.list("").await?.len(), guards.len());

    let mut sizes = HashMap::<_, usize>::new();
    for folder in outsider.list_children("/large").await?.iter().filter(|it| !it.starts_with('.')) {
        let node = outsider.list_children(&format!("/large/{folder}")).await?.remove(0);
        *sizes.entry(node[..16].to_owned()).or_default() += format!("/large/{folder}/{node}").len();
    }
    assert!(sizes.values().sum::<usize>() > 1 << 20, "too few to break anything: {sizes:?}");
    assert!(sizes.values().all(|&size| size <= 1 << 19), "{sizes:?}");
    locks.close().await?;
    assert_eq!(client("large").await?.list("").await?, []);
    Ok(())
}

#[tokio::test]
async fn the_largest_batches_fit_in_a_request() -> Result<()> {
    let options = ZkOptions { chroot: Some(format!("/{}", "c".repeat(511))), ..plain() };
    let locks = connect(options, &settings(&"/".repeat(limits::NAME_BYTES))?).await?;
    let value = "\u{1}".repeat(limits::VALUE_BYTES);
    let campaign =
        |index| locks.election(format!("{index:/<256}")).campaign(&value).timeout(PATIENCE);
    let leaders = try_join_all((0..60).map(campaign).map(IntoFuture::into_future)).await?;
    let lock = |index| locks.lock(format!("{index:/<256}")).timeout(PATIENCE).into_future();
    let holders = try_join_all((60..400).map(lock)).await?;
    assert!(leaders.iter().chain(&holders).all(|guard| guard.is_held()));
    Ok(locks.close().await?)
}

#[tokio::test]
async fn nodes_and_watches_return_to_their_base() -> Result<()> {
    let (a, b, outsider) = (client("cycle").await?, client("cycle").await?, outsider().await?);
    let kept = a.lock("kept").await?;
    let measure = async || {
        let watches = member().four_letters("wchp")?;
        let watches = watches.lines().filter(|line| line.starts_with("/cycle/")).count();
        anyhow::Ok((outsider.count_descendants_number("/cycle").await?, watches))
    };
    until("both bells are watched", async || Ok(measure().await?.1 == 2)).await?;
    let base = measure().await?;
    for round in 0..4 {
        let names = || (0..500).map(move |index| format!("{round}:{index}"));
        let held = try_join_all(names().map(|name| a.lock(name).into_future())).await?;
        let waiters =
            tokio::spawn(try_join_all(names().take(50).map(|name| b.lock(name).into_future())));
        until("the waiters watch", async || Ok(measure().await?.1 >= base.1 + 50)).await?;
        drop(held);
        waiters.await??;
    }
    until("all is tidied up", async || Ok(measure().await? == base)).await?;
    assert!(kept.is_held());
    Ok(())
}

#[tokio::test]
async fn a_lone_lock_takes_one_round_trip() -> Result<()> {
    let proxy = Proxy::to(member().plain_address())?;
    let settings = Settings { lease: PATIENCE, ..settings("lone")? };
    let (locks, other) =
        (connect(options([proxy.address()]), &settings).await?, client("lone").await?);
    let _settled = locks.lock("other").await?;
    for folder in ["new", "known"] {
        proxy.fail(LinkFault::HoldReplies);
        let acquire = tokio::spawn(locks.lock("a").into_future());
        until("it has a ticket", async || Ok(other.status("a").await?.is_held())).await?;
        let sent = proxy.traffic().request_bytes;
        proxy.heal();
        let guard = acquire.await??;
        let since = proxy.traffic().request_bytes - sent;
        assert!(since <= PING_BYTES, "with a {folder} folder it asked again after the first reply");
        guard.release().await?;
    }
    Ok(())
}

/// Queues foreign tickets, and returns their paths.
async fn crowd(outsider: &Client) -> Result<Vec<String>> {
    let mut multi = outsider.new_multi_writer();
    let ticket = CreateMode::EphemeralSequential.with_acls(Acls::anyone_all());
    (0..2000).try_for_each(|_| multi.add_create("/long/a/lock-", b"", &ticket))?;
    let path =
        |done| if let MultiWriteResult::Create { path, .. } = done { Some(path) } else { None };
    Ok(multi.commit().await?.into_iter().filter_map(path).collect())
}

#[tokio::test]
async fn a_hand_off_does_not_read_the_queue() -> Result<()> {
    let (proxy, outsider) = (Proxy::to(member().plain_address())?, outsider().await?);
    let (first, second) =
        (client("long").await?, connect(options([proxy.address()]), &settings("long")?).await?);
    let holder = first.lock("a").await?;
    let ahead = crowd(&outsider).await?;
    let (first, second) = (queue(&first, "a").await?, queue(&second, "a").await?);
    crowd(&outsider).await?;
    let mut multi = outsider.new_multi_writer();
    ahead.iter().try_for_each(|path| multi.add_delete(path, None))?;
    multi.commit().await?;
    holder.release().await?;
    let holder = first.await??;

    let before = proxy.bytes();
    holder.release().await?;
    let _holder = second.await??;
    assert!(proxy.bytes() - before < 2000, "{} bytes", proxy.bytes() - before);
    Ok(())
}

#[tokio::test]
async fn heartbeats_do_not_grow_with_the_locks_held() -> Result<()> {
    let proxy = Proxy::to(member().plain_address())?;
    let settings = Settings { lease: Duration::from_secs(12), ..settings("quiet")? };
    let locks = connect(options([proxy.address()]), &settings).await?;
    let guards = locks.lock_all((0..2000).map(|index| index.to_string())).await?;
    let (before, start) = (proxy.bytes(), Instant::now());
    tokio::time::sleep(settings.lease / 3).await;
    let (bytes, beats) = (proxy.bytes() - before, start.elapsed().as_secs() / 2 + 2);
    assert!(bytes > 0 && bytes < 300 * beats, "{bytes} bytes");
    assert!(guards.is_held());
    Ok(())
}
