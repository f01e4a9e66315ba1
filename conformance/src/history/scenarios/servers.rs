//! Servers that die, freeze, are cut off or hand over.

use std::time::Duration;

use anyhow::{Result, ensure};
use polylock_api::Mode::Exclusive;
use tokio::time::sleep;

use super::drill::Drill;
use crate::Fault;
use crate::history::{Denial, Fleet};
use crate::suite::Context;

/// Longer than a failover takes, so that the old holder's promise still stands after one.
const LONG_LEASE: Duration = Duration::from_secs(6);
/// The wait of a timed call, and by how much it may overrun on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(1);
const HAND_OFFS: usize = 9;
/// Well under the period of any fallback poll, which is what a missed notification would leave.
const HAND_OFF_SLACK: Duration = Duration::from_millis(150);

pub(super) async fn lose_member(cx: &Context, fleet: &Fleet, fault: Fault) -> Result<()> {
    let drill = Drill::start(cx, fleet).await?;
    ride_out(&drill, fleet, fault).await
}

pub(super) async fn unreplicated_failover(cx: &Context, fleet: &Fleet) -> Result<()> {
    let drill = Drill::start_with(cx, fleet, cx.lease().max(LONG_LEASE)).await?;
    fleet.inject(Fault::StallReplication, &drill.name).await?;
    ride_out(&drill, fleet, Fault::KillLeader).await
}

/// The load must go on while the fault lasts, and the holder be renewed or lost. A member that is
/// frozen or cut off stays so for a lease, which is when its view of the sessions becomes wrong.
async fn ride_out(drill: &Drill<'_>, fleet: &Fleet, fault: Fault) -> Result<()> {
    let mut queue = drill.queue().await?;
    let began = drill.strike(fault, &mut queue).await?;
    fleet.progress().await?;
    match fault {
        Fault::KillLeader | Fault::KillFollower | Fault::Switchover => {
            queue.held.outlasts(fleet.now()).await?
        }
        _ => drill.endure(&queue, began).await?,
    };
    drill.demand(drill.heal(&queue).await?)?;
    queue.finish().await
}

pub(super) async fn switchover(cx: &Context, fleet: &Fleet, fault: Fault) -> Result<()> {
    let drill = Drill::start(cx, fleet).await?;
    let before = hand_off(&drill, fleet).await?;
    ride_out(&drill, fleet, fault).await?;
    let after = hand_off(&drill, fleet).await?;
    cx.measure("hand-off-before", before);
    cx.measure("hand-off-after", after);
    let limit = before * 2 + HAND_OFF_SLACK;
    ensure!(after <= limit, "a hand-off took {before:.1?} before, and {after:.1?} after");
    Ok(())
}

/// The median time from the order to release until the other process is granted.
async fn hand_off(drill: &Drill<'_>, fleet: &Fleet) -> Result<Duration> {
    let mut held = drill.holder.ask(&drill.name, Exclusive);
    held.granted().await?;
    let mut times = Vec::new();
    for next in [&drill.waiter, &drill.holder].into_iter().cycle().take(HAND_OFFS) {
        let waiting = next.ask(&drill.name, Exclusive);
        sleep(Duration::from_millis(40)).await;
        let released = fleet.now();
        held.release().await?;
        times.push(waiting.granted().await?.saturating_sub(released));
        held = waiting;
    }
    held.release().await?;
    times.sort();
    Ok(times[HAND_OFFS / 2])
}

pub(super) async fn rolling_restart(cx: &Context, fleet: &Fleet, fault: Fault) -> Result<()> {
    let drill = Drill::start(cx, fleet).await?;
    let mut queue = drill.queue().await?;
    drill.strike(fault, &mut queue).await?;
    let restarted = fleet.now();
    drill.demand(drill.heal(&queue).await?)?;
    // A stream of heartbeats that did not resume can hide for a while behind a server's extension.
    drill.demand(drill.endure(&queue, restarted + drill.lease() * 2).await?)?;
    queue.finish().await
}

pub(super) async fn outage(cx: &Context, fleet: &Fleet, fault: Fault) -> Result<()> {
    let drill = Drill::start_with(cx, fleet, cx.lease()).await?;
    let mut queue = drill.queue().await?;
    drill.strike(fault, &mut queue).await?;
    let down = fleet.now();
    ensure!(!drill.endure(&queue, down).await?, "a holder was renewed with the servers down");

    let asked = fleet.now();
    let (ended, denial) = drill.waiter.ask_within(&drill.name, Exclusive, TIMEOUT).answer().await?;
    ensure!(denial == Some(Denial::Unavailable), "a timed call in an outage gave {denial:?}");
    let took = ended.saturating_sub(asked);
    ensure!(took <= TIMEOUT * 2, "a call with a timeout of {TIMEOUT:?} took {took:.3?}");

    drill.heal(&queue).await?;
    queue.finish().await
}
