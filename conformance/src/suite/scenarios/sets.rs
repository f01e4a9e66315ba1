//! `lock_all` and `lock_any`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use polylock_api::{ErrorKind, Mode};

use super::cancellation::{abandon, drop_points};
use super::checks::{Waiter, busy, drained, fails, free, granted, release, soon, status_until};
use super::room::{Room, together};
use crate::suite::{Context, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "lock-all-or-none",
        all_or_none,
        "`lock_all` takes 64 names, and so every shard, with a token each, or takes none."
    ),
    scenario!(
        "lock-all-in-opposite-orders",
        opposite_orders,
        "Callers that name overlapping sets in opposite orders neither deadlock nor meet."
    ),
    scenario!(
        "lock-all-cancelled",
        all_cancelled,
        "A `lock_all` that is dropped or times out half-way frees what it had."
    ),
    scenario!(
        "lock-all-lost-with-one",
        lost_with_one,
        "A set is lost with any one of its names, and one lost during the wait is taken anew."
    ),
    scenario!(
        "lock-any-takes-a-free-one",
        any_takes_a_free_one,
        "`lock_any` takes the one name that is free, or the first to be freed, and no other."
    ),
    scenario!(
        "lock-any-spreads-ties",
        any_spreads,
        "Among free names, `lock_any` picks each about as often."
    ),
    scenario!(
        "lock-any-under-load",
        any_under_load,
        "Eight tasks share three segments, and no segment has two holders."
    ),
];

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("item:{n:02}")).collect()
}

async fn all_or_none(cx: Context) -> Result<()> {
    let ([a, b], names) = (cx.clients().await?, numbered(64));
    let first = granted(a.lock_all(names.iter().chain(&names))).await?;
    let earlier = first.tokens();
    ensure!(earlier.len() == names.len(), "{} tokens for {} names", earlier.len(), names.len());
    busy(b.lock_any(&names)).await?;
    release(first).await?;

    let one = free(b.lock(&names[40])).await?;
    busy(a.lock_all(&names)).await?;
    release(free(b.lock_all(names.iter().filter(|name| **name != names[40]))).await?).await?;
    let mut waiter = Waiter::start(a.lock_all(&names));
    waiter.waits().await?;
    release(one).await?;
    let second = waiter.granted().await?;
    second.iter().try_for_each(|guard| cx.fenced(earlier[guard.name()], guard.token()))?;
    release(second).await?;
    drained(&b).await
}

fn rooms(names: &[String]) -> Arc<BTreeMap<String, Room>> {
    Arc::new(names.iter().map(|name| (name.clone(), Room::default())).collect())
}

async fn opposite_orders(cx: Context) -> Result<()> {
    let ([a, b], names) = (cx.clients().await?, numbered(3));
    let rooms = rooms(&names);
    let callers = [(&a, [0, 1]), (&b, [1, 0]), (&a, [2, 1]), (&b, [0, 2])].map(|(locks, pair)| {
        let (locks, rooms, pair) = (locks.clone(), rooms.clone(), pair.map(|n| names[n].clone()));
        async move {
            for _ in 0..10 {
                let held = granted(locks.lock_all(&pair)).await?;
                for (name, token) in held.tokens() {
                    rooms[&*name].visit(Mode::Exclusive, token, Duration::from_millis(1)).await?;
                }
            }
            Ok(())
        }
    });
    together(callers).await?;
    drained(&a).await
}

async fn all_cancelled(cx: Context) -> Result<()> {
    let ([a, b], names) = (cx.clients().await?, numbered(5));
    let middle = granted(b.lock(&names[2])).await?;
    let waiter = Waiter::start(a.lock_all(&names));
    status_until(&b, &names[1], "the first names to be taken", |it| it.is_held()).await?;
    waiter.cancel().await;
    release(granted(b.lock_all(&names[..2])).await?).await?;
    fails(ErrorKind::Timeout, a.lock_all(&names).timeout(cx.lease() / 2)).await?;
    release(middle).await?;

    for point in drop_points() {
        abandon(a.lock_all(&names), point).await;
    }
    release(granted(b.lock_all(&names)).await?).await?;
    drained(&b).await
}

async fn lost_with_one(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let held = granted(a.lock_all(["a", "b"])).await?;
    b.force_release("b").await?;
    soon("the set to hear of it", held.lost()).await?;
    ensure!(!held.is_held(), "a set reads as held without one of its names");
    fails(ErrorKind::Lost, held.release()).await?;
    drained(&b).await?;

    let last = granted(b.lock("b")).await?;
    let mut waiter = Waiter::start(a.lock_all(["a", "b"]));
    status_until(&b, "a", "the first name to be taken", |it| it.is_held()).await?;
    waiter.waits().await?;
    b.force_release("a").await?;
    let first = granted(b.lock("a")).await?;
    // A forced holder hears of it late, perhaps only with a heartbeat.
    tokio::time::sleep(cx.lease()).await;
    release(last).await?;
    waiter.waits().await?;
    release(first).await?;
    release(waiter.granted().await?).await
}

async fn any_takes_a_free_one(cx: Context) -> Result<()> {
    let ([a, b], names) = (cx.clients().await?, numbered(4));
    let _others = granted(b.lock_all(&names[..3])).await?;
    for _ in 0..4 {
        let tried = free(a.lock_any(&names)).await?;
        ensure!(tried.name() == names[3], "two holders: it took {:?}", tried.name());
        release(tried).await?;
    }

    let last = granted(b.lock(&names[3])).await?;
    busy(a.lock_any(&names)).await?;
    let mut waiter = Waiter::start(a.lock_any(&names));
    waiter.waits().await?;
    release(last).await?;
    let guard = waiter.granted().await?;
    ensure!(guard.name() == names[3], "two holders: it took {:?}", guard.name());
    for name in &names {
        status_until(&b, name, "it to leave the queues", |it| it.waiters.is_empty()).await?;
    }
    Ok(())
}

async fn any_spreads(cx: Context) -> Result<()> {
    const ROUNDS: usize = 90;
    /// A fair pick gives some name fewer than this less than once in ten million runs.
    const FEWEST: usize = 8;

    let (locks, names) = (cx.client().await?, numbered(3));
    let mut picks: BTreeMap<_, _> = names.iter().map(|name| (name.clone(), 0)).collect();
    for _ in 0..ROUNDS {
        let guard = granted(locks.lock_any(&names)).await?;
        *picks.entry(guard.name().to_owned()).or_default() += 1;
        release(guard).await?;
    }
    ensure!(picks.values().all(|&count| count >= FEWEST), "the picks were {picks:?}");
    Ok(())
}

async fn any_under_load(cx: Context) -> Result<()> {
    let (clients, names) = (cx.clients::<2>().await?, numbered(3));
    let rooms = rooms(&names);
    let buyers = clients.iter().cycle().take(8).map(|locks| {
        let (locks, names, rooms) = (locks.clone(), names.clone(), rooms.clone());
        async move {
            for _ in 0..6 {
                let guard = granted(locks.lock_any(&names)).await?;
                let room = &rooms[guard.name()];
                room.visit(Mode::Exclusive, guard.token(), Duration::from_millis(5)).await?;
            }
            Ok(())
        }
    });
    together(buyers.collect::<Vec<_>>()).await?;
    drained(&clients[0]).await
}
