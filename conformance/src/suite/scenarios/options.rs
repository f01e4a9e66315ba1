//! Every acquisition takes every option, in a spawned task.

use std::future::pending;
use std::time::Duration;

use anyhow::{Result, ensure};
use polylock_api::ErrorKind::{Lost, Timeout};
use polylock_api::{Acquire, Held, Locks, Target};
use tokio::time::Instant;

use super::checks::{Waiter, busy, drained, fails, free, granted, release, soon};
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "options-of-lock",
        options(|locks| locks.lock("a")),
        "`lock` works with `timeout`, `try_now`, `max_hold` and `run` in a spawned task."
    ),
    scenario!(
        "options-of-an-owner",
        options(|locks| locks.owner().lock("a")),
        "An owner's `lock` works with `timeout`, `try_now`, `max_hold` and `run` in a spawned task."
    ),
    scenario!(
        "options-of-read",
        options(|locks| locks.read("a")),
        "`read` works with `timeout`, `try_now`, `max_hold` and `run` in a spawned task."
    )
    .needs(&[Need::Shared]),
    scenario!(
        "options-of-permits",
        options(|locks| locks.semaphore("a", 3).acquire(2)),
        "Permits work with `timeout`, `try_now`, `max_hold` and `run` in a spawned task."
    )
    .needs(&[Need::Permits]),
    scenario!(
        "options-of-lock-all",
        options(|locks| locks.lock_all(["0", "a", "b"])),
        "`lock_all` works with `timeout`, `try_now`, `max_hold` and `run` in a spawned task."
    ),
    scenario!(
        "options-of-lock-any",
        options(|locks| locks.lock_any(["a", "b"])),
        "`lock_any` works with `timeout`, `try_now`, `max_hold` and `run` in a spawned task."
    ),
    scenario!(
        "options-of-campaign",
        options(|locks| locks.election("a").campaign("node-a")),
        "`campaign` works with `timeout`, `try_now`, `max_hold` and `run` in a spawned task."
    ),
];

/// `take` must conflict with holding both `a` and `b`.
async fn options<T: Target<Proof: Send>>(
    cx: Context,
    take: fn(&Locks) -> Acquire<T>,
) -> Result<()> {
    tokio::spawn(async move {
        let [locks, other] = cx.clients().await?;
        let (ours, theirs) = (|| take(&locks), || other.lock_all(["a", "b"]));

        let blocker = granted(theirs()).await?;
        busy(ours()).await?;
        fails(Timeout, ours().timeout(Duration::ZERO).run(|_| async {})).await?;
        let (start, patience) = (Instant::now(), cx.lease() / 2);
        Waiter::start(ours().timeout(patience)).fails(Timeout).await?;
        ensure!(start.elapsed() >= patience, "a wait of {patience:?} ended early");
        let waiter = Waiter::start(ours().timeout(cx.lease() * 30));
        release(blocker).await?;
        release(waiter.granted().await?).await?;
        drained(&other).await?;
        release(free(ours()).await?).await?;

        let limit = Duration::from_millis(100);
        let stuck = ours().max_hold(limit).await?;
        let next = granted(theirs()).await?;
        ensure!(!stuck.is_held(), "two holders: a guard outlived `max_hold`");
        fails(Lost, stuck.release()).await?;
        release(next).await?;

        soon("`run` to end", ours().run(|_| busy(theirs()))).await???;
        fails(Lost, ours().max_hold(limit).run(|_| pending::<()>())).await?;
        drained(&other).await
    })
    .await?
}
