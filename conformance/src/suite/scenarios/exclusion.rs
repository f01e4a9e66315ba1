//! One holder at a time, and the lock passes on.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use polylock_api::{Locks, Mode};
use tokio::time::{Instant, sleep};

use super::checks::{Waiter, drained, free, granted, on_one_thread, release, still_holds};
use super::room::{Room, together};
use crate::suite::{Context, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "try-is-refused",
        try_is_refused,
        "A held name is busy to every client, its holder's too, and free once released."
    )
    .on_every_kind(),
    scenario!(
        "exclusion-among-tasks",
        among_tasks,
        "Fifty tasks that share one thread and one client exclude each other, and so do fifty \
         futures in one task."
    )
    .on_every_kind(),
    scenario!(
        "exclusion-among-clients",
        among_clients,
        "Twelve tasks on four clients wait and try for one name, and no two conflicting holders \
         meet."
    )
    .on_every_kind(),
    scenario!(
        "hand-off",
        hand_off,
        "A waiter is granted promptly, however soon after its request the holder releases."
    )
    .on_every_kind(),
];

async fn try_is_refused(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let ours = free(cx.ours(&a, "stock")).await?;
    still_holds(&ours, cx.theirs(&a, "stock")).await?;
    still_holds(&ours, cx.theirs(&b, "stock")).await?;
    release(ours).await?;

    let theirs = free(cx.theirs(&b, "stock")).await?;
    still_holds(&theirs, cx.ours(&a, "stock")).await?;
    release(theirs).await?;
    release(free(cx.ours(&a, "stock")).await?).await
}

async fn among_tasks(cx: Context) -> Result<()> {
    let (locks, room) = (cx.client().await?, Room::default());
    let turns = || -> Vec<_> {
        let modes = [cx.our_mode(), cx.their_mode()].into_iter().cycle().take(50);
        modes.map(|mode| turn(locks.clone(), mode, room.clone())).collect()
    };
    on_one_thread(together(turns())).await?;
    try_join_all(turns()).await?;
    drained(&locks).await
}

async fn turn(locks: Locks, mode: Mode, room: Room) -> Result<()> {
    let guard = locks.acquire("stock", mode).await?;
    room.visit(mode, guard.token(), Duration::from_millis(1)).await?;
    release(guard).await
}

async fn among_clients(cx: Context) -> Result<()> {
    let (clients, room) = (cx.clients::<4>().await?, Room::default());
    let mut random = fastrand::Rng::with_seed(cx.seed());
    let tasks = clients.iter().cycle().take(12).map(|locks| {
        let (cx, locks, room, mut random) =
            (cx.clone(), locks.clone(), room.clone(), random.fork());
        async move {
            for _ in 0..6 {
                let mode = if random.bool() { cx.our_mode() } else { cx.their_mode() };
                if let Some(guard) = locks.acquire("stock", mode).try_now().await? {
                    room.visit(mode, guard.token(), Duration::from_millis(2)).await?;
                }
                turn(locks.clone(), mode, room.clone()).await?;
            }
            Ok(())
        }
    });
    together(tasks.collect::<Vec<_>>()).await?;
    cx.measure("holds", room.visits());
    drained(&clients[0]).await
}

async fn hand_off(cx: Context) -> Result<()> {
    const ROUNDS: usize = 30;
    /// A backend that misses a release finds out from a slow check, or not at all.
    const LATE: Duration = Duration::from_secs(1);

    let [a, b] = cx.clients().await?;
    let (mut random, mut waits) = (fastrand::Rng::with_seed(cx.seed()), Vec::new());
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let theirs = granted(cx.theirs(&b, "stock")).await?;
        // Joining a queue and setting a watch take about two such round trips.
        let round_trip = start.elapsed().clamp(Duration::from_millis(2), LATE / 20);
        let head_start = round_trip.mul_f64(2.0 * random.f64());
        let waiter = Waiter::start(cx.ours(&a, "stock"));
        if head_start >= Duration::from_millis(1) {
            sleep(head_start).await;
        }
        release(theirs).await?;
        let released = Instant::now();
        let ours = waiter.granted().await?;
        waits.push(released.elapsed());
        release(ours).await?;
    }
    waits.sort();
    cx.measure("median-hand-off", waits[ROUNDS / 2]);
    cx.measure("longest-hand-off", waits[ROUNDS - 1]);
    let late = waits.iter().filter(|wait| **wait >= LATE).count();
    ensure!(late <= ROUNDS / 10, "{late} of {ROUNDS} hand-offs took {LATE:?} or more");
    Ok(())
}
