//! Busy is never confused with unreachable.

use std::future::pending;

use anyhow::{Result, ensure};
use polylock_api::ErrorKind::{Lost, Timeout, Unavailable};
use tokio::time::Instant;

use super::checks::{Waiter, busy, fails, granted, release, soon, still_holds};
use crate::LinkFault::{self, Reset, Silence};
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "busy-or-refused",
        busy_or_unreachable(Reset),
        "Busy is `None` or `Timeout`, refused connections are `Unavailable`, and a waiter rides \
         them out."
    )
    .needs(&[Need::Link(Reset)]),
    scenario!(
        "busy-or-silent",
        busy_or_unreachable(Silence),
        "Silent servers are `Unavailable` within seconds, never busy, and a waiter rides them out."
    )
    .needs(&[Need::Link(Silence)]),
    scenario!(
        "run-stops-when-lost",
        run_stops,
        "`run` drops its work and says `Lost` when its client is cut off."
    )
    .needs(&[Need::Link(Silence)]),
    scenario!(
        "run-keeps-finished-work",
        run_keeps,
        "Work that finished under the lock is `Ok` even though its release gets no answer."
    )
    .needs(&[Need::Link(Silence)]),
];

async fn busy_or_unreachable(cx: Context, fault: LinkFault) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let holder = granted(rival.lock("stock")).await?;
    busy(locks.lock("stock")).await?;
    fails(Timeout, locks.lock("stock").timeout(cx.lease() / 2)).await?;

    let mut before = Waiter::start(locks.lock("stock"));
    let ends_during = Waiter::start(locks.lock("stock").timeout(cx.lease() * 2));
    before.waits().await?;
    wire.fail(fault);
    let (during, start) = (Waiter::start(locks.lock("free")), Instant::now());
    tokio::try_join!(
        fails(Unavailable, locks.lock("stock").try_now()),
        fails(Unavailable, locks.lock("unused").try_now()),
        fails(Unavailable, locks.lock("stock").timeout(cx.lease())),
        fails(Unavailable, locks.lock_all(["stock", "unused"]).timeout(cx.lease())),
        fails(Unavailable, locks.lock_any(["stock", "unused"]).timeout(cx.lease())),
        fails(Unavailable, locks.status("stock")),
        fails(Unavailable, locks.list("")),
        fails(Unavailable, locks.force_release("unused")),
        ends_during.fails(Unavailable),
    )?;
    cx.measure("all-unavailable-after", start.elapsed());

    wire.heal()?;
    release(during.granted().await?).await?;
    before.waits().await?;
    release(holder).await?;
    still_holds(&before.granted().await?, rival.lock("stock")).await
}

async fn run_stops(cx: Context) -> Result<()> {
    let (locks, wire) = cx.linked().await?;
    let (working, stopped) = tokio::sync::oneshot::channel::<()>();
    let work = |_| async {
        let _working = working;
        wire.fail(Silence);
        pending::<()>().await
    };
    // Nothing else reads the guard here, so the client's own clock must raise the alarm.
    fails(Lost, locks.lock("report").run(work)).await?;
    ensure!(soon("the work to be dropped", stopped).await?.is_err());
    wire.heal()
}

async fn run_keeps(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let run = locks.lock("charge").run(|token| {
        wire.fail(Silence);
        async move { token }
    });
    let token = soon("`run` to end", run).await??;
    cx.fenced(token, granted(rival.lock("charge")).await?.token())?;
    wire.heal()
}
