//! Stock split into segments, so that several buyers are served at once. Each takes whichever
//! segment is free, and goes on to the others if that one is empty: nothing is oversold, and
//! nothing is left unsold.

mod backend;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use polylock::Locks;

const SEGMENTS: u32 = 8;
const EACH: u32 = 10;
const BUYERS: usize = 120;

type Stock = HashMap<String, AtomicU32>;

async fn buy(locks: &Locks, stock: &Stock) -> Result<bool> {
    let mut untried: Vec<&str> = stock.keys().map(String::as_str).collect();
    while !untried.is_empty() {
        let segment = locks.lock_any(&untried).await?;
        let count = &stock[segment.name()];
        if let Some(left) = count.load(SeqCst).checked_sub(1) {
            tokio::time::sleep(Duration::from_millis(1)).await;
            count.store(left, SeqCst);
            return Ok(true);
        }
        untried.retain(|&name| name != segment.name());
    }
    Ok(false)
}

#[tokio::main]
async fn main() -> Result<()> {
    let locks = backend::connect().await?;
    let stock: Stock = (0..SEGMENTS).map(|n| (format!("stock:{n}"), EACH.into())).collect();

    let bought = try_join_all((0..BUYERS).map(|_| buy(&locks, &stock))).await?;
    let sold = bought.into_iter().map(u32::from).sum::<u32>();
    let left = stock.values().map(|count| count.load(SeqCst)).sum::<u32>();
    println!("{BUYERS} buyers: sold {sold} of {}, with {left} left.", SEGMENTS * EACH);
    ensure!((sold, left) == (SEGMENTS * EACH, 0), "the count is wrong");

    Ok(locks.close().await?)
}
