//! Bad input is refused by kind, and input at a limit works.

use std::time::Duration;

use anyhow::{Result, ensure};
use polylock_api::ErrorKind::{InvalidName, InvalidRequest, LimitExceeded, Unsupported};
use polylock_api::limits::{LEASE, NAME_BYTES, NAMES_PER_SET, VALUE_BYTES};
use polylock_api::{Mode, Settings};

use super::checks::{busy, drained, fails, free, granted, release, soon};
use crate::suite::{Context, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "bad-input",
        bad_input,
        "A bad name, count, list, value or lease is an error of the right kind, and leaves no \
         ticket."
    ),
    scenario!(
        "largest-input",
        largest_input,
        "The longest name, value, timeout and hold limit all work."
    ),
    scenario!(
        "largest-set",
        largest_set,
        "One call holds the most names that it may, 4,096, and frees them all."
    )
    .heavy(),
    scenario!(
        "capabilities-are-true",
        capabilities,
        "A kind of lock is granted if the backend declares it, and is `Unsupported` if not."
    ),
];

async fn bad_input(cx: Context) -> Result<()> {
    let locks = cx.client().await?;
    for name in ["", &"x".repeat(NAME_BYTES + 1), &"é".repeat(NAME_BYTES / 2 + 1)] {
        fails(InvalidName, locks.lock(name)).await?;
        fails(InvalidName, locks.read(name).try_now()).await?;
        fails(InvalidName, locks.semaphore(name, 1).acquire(1)).await?;
        fails(InvalidName, locks.lock_all(["a", name])).await?;
        fails(InvalidName, locks.lock_any(["a", name])).await?;
        fails(InvalidName, locks.election(name).campaign("a")).await?;
        fails(InvalidName, locks.status(name)).await?;
        fails(InvalidName, locks.force_release(name)).await?;
    }
    for (take, of) in [(0, 3), (4, 3), (1, 0), (0, 0)] {
        fails(InvalidRequest, locks.semaphore("a", of).acquire(take)).await?;
    }
    fails(InvalidRequest, locks.lock_all([""; 0])).await?;
    fails(InvalidRequest, locks.lock_any([""; 0])).await?;
    fails(InvalidRequest, locks.lock("a").max_hold(Duration::ZERO)).await?;
    let too_many: Vec<_> = (0..=NAMES_PER_SET).map(|n| n.to_string()).collect();
    fails(LimitExceeded, locks.lock_all(&too_many)).await?;
    fails(LimitExceeded, locks.lock_any(&too_many)).await?;
    fails(LimitExceeded, locks.election("a").campaign("x".repeat(VALUE_BYTES + 1))).await?;

    for lease in [Duration::ZERO, *LEASE.start() / 2, *LEASE.end() * 2] {
        let settings = Settings { lease, ..cx.settings().clone() };
        let connected = soon("`connect` to end", cx.client_with(&settings)).await?;
        ensure!(connected.is_err(), "a lease of {lease:?} was accepted");
    }
    let listed = locks.list("").await?;
    ensure!(listed.is_empty(), "bad input left {listed:?}");
    release(free(locks.lock("a")).await?).await
}

async fn largest_input(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    // Each byte of these grows the most when it is stored.
    let (name, value) = ("%".repeat(NAME_BYTES), "\u{1}".repeat(VALUE_BYTES));
    let campaign = a.election(&name).campaign(&value);
    let term = granted(campaign.timeout(Duration::MAX).max_hold(Duration::MAX)).await?;
    busy(b.lock(&name)).await?;
    let leader = b.election(&name).leader().await?;
    ensure!(leader.is_some_and(|it| it.value == value), "the longest value did not come back");
    release(term).await
}

async fn largest_set(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let names: Vec<_> = (0..NAMES_PER_SET).map(|n| format!("item:{n}")).collect();
    let held = a.lock_all(&names).await?;
    let listed = b.list("item:").await?.len();
    ensure!(listed == names.len(), "{listed} of {} names are listed", names.len());
    for name in names.iter().step_by(500) {
        busy(b.lock(name)).await?;
    }
    held.release().await?;
    drained(&b).await
}

async fn capabilities(cx: Context) -> Result<()> {
    let locks = cx.client().await?;
    let can = locks.capabilities();
    let permits = Mode::Permits { take: 1, of: 2 };
    for (mode, declared) in [(Mode::Shared, can.shared), (permits, can.permits)] {
        let take = || locks.acquire(mode.to_string(), mode);
        match declared {
            true => drop((free(take()).await?, free(take()).await?)),
            false => fails(Unsupported, take()).await?,
        }
    }
    drained(&locks).await
}
