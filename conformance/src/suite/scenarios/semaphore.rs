//! Never more permits out than there are.

use std::time::Duration;

use anyhow::{Result, ensure};
use polylock_api::{ErrorKind, Mode};
use tokio::time::sleep;

use super::checks::{A_WHILE, Waiter, busy, drained, fails, free, granted, queued, release};
use super::messages::{Leaving, heal_shortly};
use super::room::{Room, together};
use crate::LinkFault::{DropReplies, Silence};
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "permits-are-weighted",
        weighted,
        "Permits count by weight up to the limit, however large, and exclude readers and writers."
    )
    .needs(&[Need::Permits]),
    scenario!(
        "permits-under-load",
        under_load,
        "Twelve tasks take one to three of five permits, and never hold more than five."
    )
    .needs(&[Need::Permits]),
    scenario!(
        "permits-smallest-limit-holds",
        smallest_limit,
        "While callers disagree on the number of permits the smallest holds, and only so long."
    )
    .needs(&[Need::Permits]),
    scenario!(
        "permits-starve-no-large-request",
        no_starving,
        "A small request does not pass a large one, and one release grants all that then fit."
    )
    .needs(&[Need::Permits, Need::Order]),
    scenario!(
        "permits-of-a-silent-holder",
        silent_holder,
        "A silent holder's permits come back, and its late release adds none."
    )
    .needs(&[Need::Permits, Need::Link(Silence)]),
    scenario!(
        "permits-released-twice",
        released_twice,
        "A release that is sent again gives its permit back once."
    )
    .needs(&[Need::Permits, Need::Link(DropReplies)]),
];

async fn weighted(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    for (name, of) in [("small", 10), ("large", u32::MAX)] {
        let (ours, theirs) = (a.semaphore(name, of), b.semaphore(name, of));
        let most = free(ours.acquire(of - 3)).await?;
        busy(theirs.acquire(4)).await?;
        busy(theirs.acquire(of)).await?;
        busy(b.lock(name)).await?;
        if b.capabilities().shared {
            busy(b.read(name)).await?;
        }
        let (two, one) = (free(theirs.acquire(2)).await?, free(ours.acquire(1)).await?);
        busy(theirs.acquire(1)).await?;

        // What comes back is neither the oldest ticket nor the newest.
        let mut waiter = Waiter::start(ours.acquire(2));
        waiter.waits().await?;
        release(two).await?;
        drop((waiter.granted().await?, most, one));
    }
    drained(&a).await
}

async fn under_load(cx: Context) -> Result<()> {
    let (clients, room) = (cx.clients::<3>().await?, Room::default());
    let mut random = fastrand::Rng::with_seed(cx.seed());
    let tasks = clients.iter().cycle().take(12).map(|locks| {
        let (locks, room, mut random) = (locks.clone(), room.clone(), random.fork());
        async move {
            for _ in 0..6 {
                let mode = Mode::Permits { take: random.u32(1..=3), of: 5 };
                let guard = granted(locks.acquire("sms", mode)).await?;
                room.visit(mode, guard.token(), Duration::from_millis(random.u64(10..40))).await?;
            }
            Ok(())
        }
    });
    together(tasks.collect::<Vec<_>>()).await?;
    cx.measure("most-holders", room.most());
    ensure!(room.most() > 1, "permits were only ever held one at a time");
    drained(&clients[0]).await
}

async fn smallest_limit(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let (small, large) = (a.semaphore("sms", 2), b.semaphore("sms", 5));
    let _first = free(large.acquire(1)).await?;
    let strict = free(small.acquire(1)).await?;
    busy(large.acquire(1)).await?;
    let mut waiter = Waiter::start(large.acquire(3));
    waiter.waits().await?;

    release(strict).await?;
    let _three = waiter.granted().await?;
    busy(small.acquire(1)).await?;
    release(free(large.acquire(1)).await?).await
}

async fn no_starving(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let (ours, theirs) = (a.semaphore("sms", 4), b.semaphore("sms", 4));
    let one = granted(ours.acquire(1)).await?;
    let large = Waiter::start(theirs.acquire(4));
    queued(&a, "sms", 1).await?;
    busy(ours.acquire(1)).await?;
    let mut small = [&ours, &theirs, &ours].map(|permits| Waiter::start(permits.acquire(1)));
    queued(&a, "sms", 4).await?;

    release(one).await?;
    let large = large.granted().await?;
    small[0].waits().await?;
    release(large).await?;
    futures_util::future::try_join_all(small.map(Waiter::granted)).await.map(drop)
}

async fn silent_holder(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let theirs = rival.semaphore("sms", 3);
    let expired = granted(locks.semaphore("sms", 3).acquire(2)).await?;
    let one = granted(theirs.acquire(1)).await?;
    wire.fail(Silence);
    let two = granted(theirs.acquire(2)).await?;
    ensure!(!expired.is_held(), "five of three permits read as held");

    wire.heal()?;
    fails(ErrorKind::Lost, expired.release()).await?;
    sleep(A_WHILE * 2).await;
    busy(theirs.acquire(1)).await?;
    ensure!(one.is_held() && two.is_held(), "another client's permits were lost");
    Ok(())
}

async fn released_twice(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let theirs = rival.semaphore("sms", 2);
    let ours = granted(locks.semaphore("sms", 2).acquire(1)).await?;
    let other = granted(theirs.acquire(1)).await?;
    wire.fail(DropReplies);
    let leaving = Leaving::start(ours);
    let next = Waiter::start(theirs.acquire(1));
    heal_shortly(&cx, &wire).await?;

    let next = next.granted().await?;
    leaving.ends().await?;
    sleep(A_WHILE).await;
    busy(theirs.acquire(1)).await?;
    ensure!(other.is_held() && next.is_held(), "another client's permit was lost");
    Ok(())
}
