//! Client processes that contend, die and freeze, on servers that stay well.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use polylock_api::Mode::{self, Exclusive};
use tokio::time::sleep;

use crate::history::{COUNTER, Denial, Fleet, Load, Release, STOCK, Worker};
use crate::suite::Context;
use crate::{LinkFault, Linked};

pub(super) const GRANTS: usize = 60;

/// What a server may add to a lease before it finds a session dead, and the next holder hears.
const EXPIRY: Duration = Duration::from_secs(2);
/// Time for a request to reach the server.
const SEND: Duration = Duration::from_millis(300);

pub(super) async fn exclusion(cx: &Context, fleet: &Fleet) -> Result<()> {
    let pace = Duration::from_millis(30);
    let loads = (0..4).map(|index| async move {
        let load = Load::new(cx.seed().wrapping_add(index), pace);
        fleet.start("worker")?.load(Load { pace, ..load }).await
    });
    try_join_all(loads).await?;
    fleet.grants(COUNTER, GRANTS).await?;
    fleet.progress().await
}

pub(super) async fn live_holder(cx: &Context, fleet: &Fleet) -> Result<()> {
    let (holder, waiter) = (fleet.start("holder")?, fleet.start("waiter")?);
    let held = holder.ask(STOCK, Exclusive);
    let granted = held.granted().await?;
    let waiting = waiter.ask(STOCK, Exclusive);
    sleep(cx.lease() * 3).await;
    let kept = held.release().await? == Release::Confirmed;
    ensure!(kept, "a live holder lost the lock that it was granted at {granted:.3?}");
    waiting.granted().await.map(drop)
}

pub(super) async fn crashed_holder(
    cx: &Context,
    fleet: &Fleet,
    held: Mode,
    wanted: Mode,
) -> Result<()> {
    let (holder, waiter) = (fleet.start("holder")?, fleet.start("waiter")?);
    waiter.connected().await?;
    holder.ask(STOCK, held).granted().await?;
    let waiting = waiter.ask(STOCK, wanted);
    sleep(SEND).await;
    let killed = holder.kill();
    let takeover = waiting.granted().await?.saturating_sub(killed);
    ensure!(takeover <= cx.lease() + EXPIRY, "the takeover took {takeover:.3?}");
    Ok(())
}

pub(super) async fn crashed_acquirer(cx: &Context, fleet: &Fleet) -> Result<()> {
    let Linked { client: config, link } = cx.subject().config_linked(cx.settings()).await?;
    let (victim, heir) = (fleet.start_from("victim", &config)?, fleet.start("heir")?);
    heir.connected().await?;
    // With its connection and the name's queue in place, the next request is the one that counts.
    victim.ask(STOCK, Exclusive).release().await?;
    let dying = async {
        victim.ask(STOCK, Exclusive);
        sleep(SEND).await;
        victim.kill();
    };
    victim.cut_off(&*link, LinkFault::DropReplies, dying).await;
    let limit = cx.lease() + EXPIRY;
    let (_, denial) = heir.ask_within(STOCK, Exclusive, limit).answer().await?;
    ensure!(denial != Some(Denial::Busy), "a dead process still had the lock after {limit:?}");
    ensure!(denial.is_none(), "the next process was denied: {denial:?}");
    Ok(())
}

pub(super) async fn paused_holder(_: &Context, fleet: &Fleet) -> Result<()> {
    let (sleeper, successor) = (fleet.start("sleeper")?, fleet.start("successor")?);
    let stale = sleeper.ask(STOCK, Exclusive);
    ensure!(stale.write().await?.accepted, "the first holder's write was refused");
    let current = successor.ask(STOCK, Exclusive);
    let write = sleeper.paused(current.write()).await?;
    ensure!(write.accepted, "the successor's write was refused");

    ensure!(!stale.write().await?.accepted, "the stale holder's write was accepted");
    let release = stale.release().await?;
    ensure!(release == Release::Lost, "the stale holder's release was {release:?}, not Lost");
    kept_out(&sleeper).await?;
    ensure!(current.outlasts(fleet.now()).await?, "the successor lost its lock");
    let release = current.release().await?;
    ensure!(release == Release::Confirmed, "the successor's release was {release:?}");
    Ok(())
}

/// It waits a while, so that a release which is still on its way has arrived by the end.
async fn kept_out(worker: &Worker) -> Result<()> {
    let (_, denial) = worker.ask_within(STOCK, Exclusive, SEND * 2).answer().await?;
    ensure!(denial.is_some(), "the stale holder's release freed its successor's lock");
    Ok(())
}
