//! Connections that fail under a session.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use polylock_api::Settings;
use polylock_conformance::proxy::{Proxies, Proxy};
use polylock_conformance::{Link, LinkFault};

use crate::server::{
    PATIENCE, PING_BYTES, client, connect, member, options, outsider, queue, settings, until,
};

#[tokio::test]
async fn a_holder_and_a_waiter_move_off_a_silent_member() -> Result<()> {
    let proxies = Proxies::to(&[member().plain_address(); 2])?;
    let settings = Settings { lease: Duration::from_secs(12), ..settings("silent")? };
    let (locks, other) =
        (connect(options(proxies.addresses()), &settings).await?, client("silent").await?);
    let (held, blocker) = (locks.lock("held").await?, other.lock("awaited").await?);
    let waiter = queue(&locks, "awaited").await?;

    let busiest = proxies.each().iter().max_by_key(|proxy| proxy.traffic().request_bytes);
    let busiest = busiest.context("no proxy")?;
    busiest.fail(LinkFault::Silence);
    blocker.release().await?;
    assert!(waiter.await??.is_held());
    tokio::time::sleep(held.valid_for()).await;
    assert!(held.is_held() && busiest.heal());
    Ok(())
}

#[tokio::test]
async fn validity_counts_from_the_heartbeat_before_the_last() -> Result<()> {
    let lease = Duration::from_secs(9);
    let locks = connect(crate::server::plain(), &Settings { lease, ..settings("beats")? }).await?;
    let (guard, start) = (locks.lock("a").await?, Instant::now());
    // Until the first heartbeat is due, validity counts from the opening of the session.
    tokio::time::sleep(lease / 6).await;
    while start.elapsed() < lease {
        assert!(guard.valid_for() <= lease - lease / 20 - lease / 6, "{:?}", guard.valid_for());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(guard.is_held());
    Ok(())
}

#[tokio::test]
async fn a_batch_with_an_unknown_outcome_takes_effect_once() -> Result<()> {
    let proxy = Proxy::to(member().plain_address())?;
    let (locks, observer) = (
        connect(options([proxy.address()]), &settings("unknown")?).await?,
        client("unknown").await?,
    );
    for fault in [LinkFault::DropReplies, LinkFault::DropRequests] {
        let (old, sent) = (locks.lock("old").await?, proxy.traffic().request_bytes);
        proxy.fail(fault);
        let new = tokio::spawn(locks.lock("new").timeout(PATIENCE).into_future());
        drop(old);
        let out = || proxy.traffic().request_bytes > sent + PING_BYTES && proxy.touched();
        until("the batch or its reply is dropped", async || Ok(out())).await?;
        assert!(proxy.heal());
        let new = new.await??;
        until("the old lock is free", async || Ok(!observer.status("old").await?.is_held()))
            .await?;
        let status = observer.status("new").await?;
        assert_eq!((status.holders[0].token, status.waiters.len()), (Some(new.token()), 0));
        new.release().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_batch_that_finds_the_fence_moved_is_sent_again() -> Result<()> {
    let (locks, outsider) = (client("fence").await?, outsider().await?);
    let nodes = outsider.list_children("/fence/.polylock").await?;
    let fence = nodes.iter().find(|node| node.ends_with(".fence")).context("no fence")?;
    let fence = format!("/fence/.polylock/{fence}");
    outsider.set_data(&fence, b"", None).await?;
    let _guard = locks.lock("a").timeout(PATIENCE).await?;
    // Once by hand, once to shut the failed attempt out, and once by the batch.
    assert_eq!(outsider.get_data(&fence).await?.1.version, 3);
    assert_eq!(outsider.list_children("/fence/a").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_force_release_that_arrives_with_the_grant_is_noticed() -> Result<()> {
    let (proxy, operator) = (Proxy::to(member().plain_address())?, client("overtaken").await?);
    let locks = connect(options([proxy.address()]), &settings("overtaken")?).await?;
    // After a round trip, the session is watching its bell.
    locks.lock("other").await?.release().await?;
    proxy.fail(LinkFault::HoldReplies);
    let acquire = tokio::spawn(locks.lock("a").timeout(PATIENCE).into_future());
    until("it is removed", async || Ok(operator.force_release("a").await? == 1)).await?;
    proxy.heal();
    let guard = acquire.await??;
    let truthful = async || Ok(guard.is_held() == operator.status("a").await?.is_held());
    until("it has lost the lock or joined again", truthful).await
}
