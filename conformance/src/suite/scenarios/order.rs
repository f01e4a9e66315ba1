//! Waiters are served in the order that they reached the backend.

use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::checks::{Waiter, drained, granted, queued, release, soon};
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "first-come-order",
        first_come,
        "Waiters are served in order of arrival, and a client's burst lets none of its later \
         requests in early."
    )
    .needs(&[Need::Order])
    .on_every_kind(),
    scenario!(
        "try-never-jumps-the-queue",
        try_never_jumps,
        "A try that races a release loses to the waiter, even from the client that released."
    )
    .needs(&[Need::Order])
    .on_every_kind(),
    scenario!(
        "leaver-lets-nobody-in",
        leaver,
        "When a waiter gives up, the one behind it moves up and is not granted."
    )
    .on_every_kind(),
];

async fn first_come(cx: Context) -> Result<()> {
    /// Each arrival's client, and how many requests it makes at once.
    const ARRIVALS: [(usize, usize); 8] =
        [(0, 1), (1, 4), (0, 1), (1, 1), (1, 3), (2, 1), (1, 2), (0, 1)];

    let clients = cx.clients::<3>().await?;
    let first = granted(cx.theirs(&clients[0], "stock")).await?;
    let (served, mut waiters) = (Arc::new(Mutex::new(Vec::new())), JoinSet::new());
    for (arrival, (client, requests)) in ARRIVALS.into_iter().enumerate() {
        for _ in 0..requests {
            let side = if arrival % 2 == 0 { Context::ours } else { Context::theirs };
            let (acquire, served) = (side(&cx, &clients[client], "stock"), served.clone());
            waiters.spawn(acquire.run(move |_| async move { served.lock().push(arrival) }));
        }
        queued(&clients[0], "stock", waiters.len()).await?;
    }
    release(first).await?;
    let ended = soon("every waiter to be served", waiters.join_all()).await?;
    ended.into_iter().collect::<Result<(), _>>()?;
    let served = served.lock();
    ensure!(served.is_sorted(), "arrivals were served in the order {served:?}");
    Ok(())
}

async fn try_never_jumps(cx: Context) -> Result<()> {
    let [a, b, c] = cx.clients().await?;
    for jumper in [&a, &c].into_iter().cycle().take(10) {
        let holder = granted(cx.theirs(&a, "stock")).await?;
        let waiter = Waiter::start(cx.theirs(&b, "stock"));
        queued(&c, "stock", 1).await?;
        drop(holder);
        for _ in 0..3 {
            let tried = cx.ours(jumper, "stock").try_now().await?;
            ensure!(tried.is_none(), "a try was granted ahead of a waiter");
        }
        release(waiter.granted().await?).await?;
    }
    Ok(())
}

async fn leaver(cx: Context) -> Result<()> {
    let [a, b, c] = cx.clients().await?;
    let holder = granted(cx.theirs(&a, "stock")).await?;
    let leaver = Waiter::start(cx.theirs(&b, "stock"));
    queued(&a, "stock", 1).await?;
    let mut behind = Waiter::start(cx.ours(&c, "stock"));
    queued(&a, "stock", 2).await?;

    leaver.cancel().await;
    queued(&a, "stock", 1).await?;
    behind.waits().await?;
    release(holder).await?;
    release(behind.granted().await?).await?;
    drained(&a).await
}
