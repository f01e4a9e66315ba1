//! Transfers in both directions between two accounts. `lock_all` takes both in one fixed order, so
//! opposite transfers cannot deadlock and no money appears or vanishes.

mod backend;

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use polylock::Locks;

struct Account {
    name: &'static str,
    cents: AtomicI64,
}

async fn transfer(locks: &Locks, from: &Account, to: &Account, cents: i64) -> polylock::Result<()> {
    let both = locks.lock_all([from.name, to.name]).timeout(Duration::from_secs(30));
    both.run(async |_tokens| {
        let balances = (from.cents.load(SeqCst), to.cents.load(SeqCst));
        tokio::time::sleep(Duration::from_millis(1)).await;
        from.cents.store(balances.0 - cents, SeqCst);
        to.cents.store(balances.1 + cents, SeqCst);
    })
    .await
}

#[tokio::main]
async fn main() -> Result<()> {
    let locks = backend::connect().await?;
    let [a, b] = ["acct:1", "acct:2"].map(|name| Account { name, cents: 1000.into() });

    let pairs = (0..25).flat_map(|_| [transfer(&locks, &a, &b, 7), transfer(&locks, &b, &a, 3)]);
    try_join_all(pairs).await?;

    let balances = (a.cents.into_inner(), b.cents.into_inner());
    println!("After 50 transfers the balances are {balances:?}.");
    ensure!(balances == (900, 1100), "a transfer was lost");
    Ok(locks.close().await?)
}
