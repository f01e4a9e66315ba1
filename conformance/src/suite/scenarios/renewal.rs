//! A live holder keeps its lock for as long as it likes.

use std::time::Duration;

use anyhow::{Result, ensure};
use polylock_api::{Guard, Locks};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::checks::{Waiter, granted, on_one_thread, release, soon, still_holds};
use crate::LinkFault;
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "renewal",
        renewal,
        "A lock lasts three leases, and the waiter that sat through them gets a valid guard."
    )
    .on_every_kind(),
    scenario!(
        "blocked-runtime",
        blocked_runtime,
        "A lock stays held while the application's only thread is blocked for two leases."
    ),
    scenario!(
        "guard-outlives-its-handle",
        outlives_its_handle,
        "A guard is renewed, and can be released, after every handle of its client is dropped."
    ),
    scenario!(
        "renewal-on-a-slow-link",
        slow_link,
        "A lock is taken, renewed and released when each round trip takes a tenth of a second."
    )
    .needs(&[Need::Link(LinkFault::Delay)]),
    scenario!(
        "renewal-after-faults",
        after_faults,
        "A short break in the connection costs nothing. After a long one, a new lock is renewed."
    )
    .needs(&[Need::Link(LinkFault::Reset)]),
];

/// For all of `time`, the guard reads as held and the backend refuses `rival`.
async fn keeps(cx: &Context, guard: &Guard, rival: &Locks, time: Duration) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < time {
        sleep(cx.lease() / 4).await;
        still_holds(guard, cx.theirs(rival, guard.name())).await?;
    }
    Ok(())
}

async fn renewal(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let ours = granted(cx.ours(&a, "report")).await?;
    let mut waiter = Waiter::start(cx.theirs(&b, "report"));
    keeps(&cx, &ours, &b, cx.lease() * 3).await?;
    waiter.waits().await?;
    ensure!(ours.valid_for() <= cx.lease(), "the guard claims to be safe for more than a lease");
    release(ours).await?;
    keeps(&cx, &waiter.granted().await?, &a, cx.lease() / 4).await
}

async fn blocked_runtime(cx: Context) -> Result<()> {
    let (rival, (holding, held)) = (cx.client().await?, oneshot::channel());
    let application = cx.clone();
    let application = on_one_thread(async move {
        let locks = application.client().await?;
        let guard = granted(locks.lock("report")).await?;
        let _ = holding.send(());
        std::thread::sleep(application.lease() * 2);
        ensure!(guard.is_held(), "the lock was lost while the thread was blocked");
        Ok(guard)
    });
    let rival = async { anyhow::Ok(held.await.map(|()| Waiter::start(rival.lock("report")))?) };
    let (guard, waiter) = tokio::join!(application, rival);
    let (guard, mut waiter) = (guard?, waiter?);
    waiter.waits().await?;
    drop(guard);
    waiter.granted().await.map(drop)
}

async fn outlives_its_handle(cx: Context) -> Result<()> {
    let rival = cx.client().await?;
    let locks = Locks::from(cx.subject().connect(cx.settings()).await?);
    let guard = granted(locks.lock("report")).await?;
    drop(locks);
    keeps(&cx, &guard, &rival, cx.lease() * 3 / 2).await?;
    release(guard).await?;
    granted(rival.lock("report")).await.map(drop)
}

async fn slow_link(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    wire.fail(LinkFault::Delay);
    let guard = granted(locks.lock("report")).await?;
    keeps(&cx, &guard, &rival, cx.lease() * 3 / 2).await?;
    release(guard).await?;
    wire.heal()
}

async fn after_faults(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let first = granted(locks.lock("report")).await?;
    wire.fail(LinkFault::Reset);
    sleep(cx.lease() / 5).await;
    wire.heal()?;
    keeps(&cx, &first, &rival, cx.lease()).await?;

    wire.fail(LinkFault::Reset);
    soon("the holder to read as lost", first.lost()).await?;
    wire.heal()?;
    let second = granted(locks.lock("report")).await?;
    cx.fenced(first.token(), second.token())?;
    keeps(&cx, &second, &rival, cx.lease() * 3).await?;
    ensure!(!first.is_held(), "a lost guard came back to life");
    release(second).await
}
