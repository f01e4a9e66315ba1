//! Servers that stay up, and evict, move or compact what they store.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use polylock_api::Mode::Exclusive;
use polylock_api::{Locks, Settings};
use tokio::time::{sleep, timeout};

use super::drill::{Drill, recover};
use crate::history::{Fleet, Load, Release, STOCK};
use crate::suite::Context;
use crate::{Fault, LinkFault, Linked};

/// A redirected request is sent three times. A storm is a multiple of this.
const STORM: u64 = 6;

pub(super) async fn memory_pressure(cx: &Context, fleet: &Fleet, fault: Fault) -> Result<()> {
    let drill = Drill::start(cx, fleet).await?;
    let mut queue = drill.queue().await?;
    drill.strike(fault, &mut queue).await?;
    let kept = drill.endure(&queue, fleet.now()).await?;
    cx.measure("holder-kept", usize::from(kept));
    // Only a policy that may evict any key can take a lock.
    let evictable = fault == Fault::EvictAll;
    match queue.leave().await? {
        Release::Confirmed => {}
        Release::Lost if evictable => {}
        release => bail!("a release on a full server was {release:?}"),
    }
    recover(fleet).await?;
    queue.drain().await
}

pub(super) async fn slot_migration(cx: &Context, fleet: &Fleet, fault: Fault) -> Result<()> {
    let drill = Drill::start(cx, fleet).await?;
    let mut queue = drill.queue().await?;
    let before = requests_in(cx, drill.lease()).await?;
    drill.strike(fault, &mut queue).await?;
    let during = requests_in(cx, drill.lease()).await?;
    cx.measure("requests-before", usize::try_from(before)?);
    cx.measure("requests-during", usize::try_from(during)?);
    ensure!(during <= before * STORM, "{before} requests in a lease became {during}");
    drill.heal(&queue).await?;
    queue.finish().await
}

async fn requests_in(cx: &Context, time: Duration) -> Result<u64> {
    let start = cx.subject().requests().await?;
    sleep(time).await;
    Ok(cx.subject().requests().await?.saturating_sub(start))
}

/// No load runs at first, so that the second compaction is at the revision of the release itself.
pub(super) async fn compaction(cx: &Context, fleet: &Fleet) -> Result<()> {
    let lease = cx.subject().election_lease().unwrap_or(cx.lease());
    let settings = Settings { lease, ..cx.settings().clone() };
    let Linked { client: config, link } = cx.subject().config_linked(&settings).await?;
    let holder = fleet.start_with("holder", &settings)?;
    let waiter = fleet.start_from("waiter", &config)?;
    let observer = cx.client_with(&settings).await?;

    let held = holder.ask(STOCK, Exclusive);
    held.write().await?;
    let waiting = waiter.ask(STOCK, Exclusive).in_passing();
    await_tickets(&observer, 2).await?;
    fleet.inject(Fault::Compact, STOCK).await?;
    let unheard = async {
        let release = held.release().await?;
        cx.measure("holder-kept", usize::from(release == Release::Confirmed));
        ensure!(release == Release::Confirmed, "a release after a compaction was {release:?}");
        fleet.inject(Fault::Compact, STOCK).await
    };
    waiter.cut_off(&*link, LinkFault::Reset, unheard).await.0?;
    waiting.release().await?;
    await_tickets(&observer, 0).await?;

    let load = |index| Load::new(cx.seed().wrapping_add(index), lease);
    tokio::try_join!(holder.load(load(0)), waiter.load(load(1)))?;
    for _ in 0..4 {
        fleet.progress().await?;
        fleet.inject(Fault::Compact, STOCK).await?;
    }
    recover(fleet).await
}

async fn await_tickets(observer: &Locks, count: usize) -> Result<()> {
    let mut found = 0;
    let settled = timeout(Duration::from_secs(20), async {
        loop {
            let status = observer.status(STOCK).await?;
            found = status.holders.len() + status.waiters.len();
            if found == count {
                return Ok(());
            }
            sleep(Duration::from_millis(50)).await;
        }
    });
    settled.await.unwrap_or_else(|_| bail!("the queue has {found} tickets, not {count}"))
}
