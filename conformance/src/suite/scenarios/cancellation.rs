//! However a caller goes away, it leaves nothing behind.

use std::future::poll_fn;
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Result, ensure};
use polylock_api::{ErrorKind, Locks, Mode};
use tokio::time::{sleep, timeout};

use super::checks::{drained, granted, on_one_thread, release, soon, still_holds};
use super::room::{Room, together};
use crate::suite::{Context, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "cancelled-acquire",
        cancelled_acquire,
        "A request that is dropped at any point, for a free name or a busy one, leaves no ticket."
    )
    .on_every_kind(),
    scenario!(
        "cancelled-release",
        cancelled_release,
        "A release that is dropped at any point frees the lock."
    )
    .on_every_kind(),
    scenario!(
        "dropped-guard",
        dropped_guard,
        "A guard frees its lock when dropped by a panic, an abort, a plain thread, or its \
         runtime's end."
    )
    .on_every_kind(),
    scenario!(
        "timeouts-race-releases",
        timeouts_race,
        "5,000 timeouts that race releases leave no ticket, and cost the clients no other lock."
    )
    .heavy(),
];

/// Where a future is dropped: after so many polls, and so long after the last.
pub fn drop_points() -> impl Iterator<Item = (usize, Duration)> {
    let lingering = [0, 1, 8].map(Duration::from_millis);
    (0..=4).flat_map(move |polls| lingering.map(|linger| (polls, linger)))
}

/// Polls `future` as often as it is woken, up to `polls` times, and drops it `linger` later.
pub async fn abandon(future: impl IntoFuture, (mut polls, linger): (usize, Duration)) {
    let mut future = pin!(future.into_future());
    let polled = poll_fn(|cx| {
        if polls == 0 || future.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        polls -= 1;
        if polls == 0 { Poll::Ready(()) } else { Poll::Pending }
    });
    // One that waits for a busy lock is not woken again.
    let _ = timeout(Duration::from_millis(40), polled).await;
    if !linger.is_zero() {
        sleep(linger).await;
    }
}

async fn cancelled_acquire(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    for point in drop_points() {
        abandon(cx.ours(&a, "stock"), point).await;
        abandon(cx.ours(&a, "stock").try_now(), point).await;
        let holder = granted(cx.theirs(&b, "stock")).await?;
        abandon(cx.ours(&a, "stock"), point).await;
        // And as its grant is on the way.
        let ((), released) = tokio::join!(abandon(cx.ours(&a, "stock"), point), release(holder));
        released?;
    }
    release(granted(cx.theirs(&b, "stock")).await?).await?;
    drained(&b).await
}

async fn cancelled_release(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    for point in drop_points() {
        abandon(granted(cx.ours(&a, "stock")).await?.release(), point).await;
        release(granted(cx.theirs(&b, "stock")).await?).await?;
    }
    drained(&b).await
}

async fn dropped_guard(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let take = || granted(cx.ours(&a, "stock"));
    let passes_on = || async { release(granted(cx.theirs(&b, "stock")).await?).await };

    let guard = take().await?;
    let lost = guard.lost();
    drop(guard);
    soon("a dropped guard to read as lost", lost).await?;
    passes_on().await?;

    // Unlike `panic!`, this unwinds without printing.
    let panics = cx.ours(&a, "stock").run(|_| async { resume_unwind(Box::new(())) });
    let ended: Result<polylock_api::Result<()>, _> = tokio::spawn(panics).await;
    ensure!(ended.is_err_and(|error| error.is_panic()), "the work did not get to panic");
    passes_on().await?;

    let keeps = |guard| async move {
        let _guard = guard;
        std::future::pending::<()>().await
    };
    tokio::spawn(keeps(take().await?)).abort();
    passes_on().await?;

    let guard = take().await?;
    let thread = std::thread::spawn(move || drop(guard));
    // A paused clock waits for a blocking task, and would leap past a mere thread.
    let ended = soon("the drop to end", tokio::task::spawn_blocking(|| thread.join())).await??;
    ensure!(ended.is_ok(), "dropping a guard outside a runtime panicked");
    passes_on().await?;

    let acquire = cx.ours(&a, "stock");
    on_one_thread(async move {
        tokio::spawn(keeps(granted(acquire).await?));
        Ok(())
    })
    .await?;
    passes_on().await
}

async fn timeouts_race(cx: Context) -> Result<()> {
    const NAMES: usize = 125;
    const ROUNDS: usize = 40;

    let [a, b] = cx.clients().await?;
    let bystanders = (granted(a.lock("of-a")).await?, granted(b.lock("of-b")).await?);
    let won = Arc::new(AtomicUsize::new(0));
    let races = (0..NAMES).map(|n| race(a.clone(), b.clone(), n, ROUNDS, won.clone()));
    together(races.collect::<Vec<_>>()).await?;

    let won = won.load(Relaxed);
    cx.measure("granted", won);
    cx.measure("timed-out", NAMES * ROUNDS - won);
    ensure!((1..NAMES * ROUNDS).contains(&won), "there was no race: {won} were granted");
    still_holds(&bystanders.0, b.lock("of-a")).await?;
    still_holds(&bystanders.1, a.lock("of-b")).await?;
    drop(bystanders);
    drained(&a).await
}

/// The timeout shrinks after a grant and grows after a miss, so it stays where the grant arrives.
async fn race(a: Locks, b: Locks, n: usize, rounds: usize, won: Arc<AtomicUsize>) -> Result<()> {
    const HOLD: Duration = Duration::from_millis(2);

    let (name, room, mut patience) = (format!("race:{n}"), Room::default(), HOLD / 2);
    for _ in 0..rounds {
        let holder = granted(a.lock(&name)).await?;
        let holds = async {
            let holder = holder;
            room.visit(Mode::Exclusive, holder.token(), HOLD).await
        };
        let waits = async {
            match b.lock(&name).timeout(patience).await {
                Ok(guard) => {
                    won.fetch_add(1, Relaxed);
                    room.visit(Mode::Exclusive, guard.token(), Duration::ZERO).await?;
                    Ok(patience * 2 / 3)
                }
                // A wait that ends before a slow server has answered cannot tell that it is busy.
                Err(e) if matches!(e.kind(), ErrorKind::Timeout | ErrorKind::Unavailable) => {
                    Ok(patience * 3 / 2)
                }
                Err(error) => Err(error.into()),
            }
        };
        ((), patience) = tokio::try_join!(holds, waits)?;
    }
    Ok(())
}
