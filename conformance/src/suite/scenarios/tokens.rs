//! Each exclusive grant of a name has a greater token than all before it.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use polylock_api::{FencingToken, Guard, Mode};

use super::checks::{drained, granted, release};
use super::room::Room;
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "tokens-rise",
        rise,
        "Tokens rise across clients, and after the name was idle, forced free, or left by every \
         client."
    ),
    scenario!(
        "tokens-rise-in-a-burst",
        rise_in_a_burst,
        "Tokens rise through 5,000 requests that two clients make for one name at once."
    )
    .needs(&[Need::Order])
    .heavy(),
];

async fn rise(cx: Context) -> Result<()> {
    let ([a, b], room) = (cx.clients().await?, Room::default());
    let enter = |guard: &Guard| room.visit(Mode::Exclusive, guard.token(), Duration::ZERO);
    for locks in [&a, &a, &b, &a, &b, &b] {
        let guard = granted(locks.lock("stock")).await?;
        enter(&guard).await?;
        release(guard).await?;
        drained(locks).await?;
    }
    let forced = granted(a.lock("stock")).await?;
    enter(&forced).await?;
    b.force_release("stock").await?;
    let last = granted(b.lock("stock")).await?;
    enter(&last).await?;

    a.close().await?;
    b.close().await?;
    enter(&granted(cx.client().await?.lock("stock")).await?).await
}

async fn rise_in_a_burst(cx: Context) -> Result<()> {
    /// More than one position of a store has tokens for.
    const EACH: usize = 2500;
    const { assert!(EACH > FencingToken::RANKS as usize) };

    let (clients, room) = (cx.clients::<2>().await?, &Room::default());
    let mut turns = Vec::new();
    for locks in &clients {
        let visit = |token| room.visit(Mode::Exclusive, token, Duration::ZERO);
        turns.extend((0..EACH).map(|_| locks.lock("stock").run(visit)));
    }
    try_join_all(turns).await?.into_iter().collect::<Result<()>>()?;
    drained(&clients[0]).await
}
