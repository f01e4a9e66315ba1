//! More buyers than stock. Without the lock the shop oversells, and with it it does not.

mod backend;

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::{join_all, try_join_all};

const STOCK: u32 = 20;
const BUYERS: usize = 100;

/// Reads the stock and writes it back a moment later, as two calls to a database would.
async fn buy(stock: &AtomicU32) -> u32 {
    let Some(left) = stock.load(SeqCst).checked_sub(1) else { return 0 };
    tokio::time::sleep(Duration::from_millis(1)).await;
    stock.store(left, SeqCst);
    1
}

#[tokio::main]
async fn main() -> Result<()> {
    let locks = backend::connect().await?;

    let stock = AtomicU32::new(STOCK);
    let sold: u32 = join_all((0..BUYERS).map(|_| buy(&stock))).await.iter().sum();
    println!("Without the lock: sold {sold} of {STOCK}.");
    ensure!(sold > STOCK, "the buyers did not race");

    let stock = AtomicU32::new(STOCK);
    let buyers = (0..BUYERS).map(|_| locks.lock("flash-sale").run(|_token| buy(&stock)));
    let sold: u32 = try_join_all(buyers).await?.iter().sum();
    println!("With the lock:    sold {sold} of {STOCK}.");
    ensure!(sold == STOCK, "the lock let buyers race");

    Ok(locks.close().await?)
}
