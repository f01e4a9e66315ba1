//! What no lock can do alone. A holder checks its guard, freezes, and writes after the lock has
//! passed on. The table refuses that write, because it has seen a later token.

mod backend;

use std::time::Duration;

use anyhow::{Result, ensure};
use polylock::FencingToken;
use rusqlite::Connection;

/// The check and the write are one statement. `<=` lets one holder write many times.
fn set_stock(db: &Connection, token: FencingToken, count: u32) -> Result<bool> {
    let update = "UPDATE stock SET count = ?1, fence = ?2 WHERE item = 'lamp' AND fence <= ?2";
    Ok(db.execute(update, (count, i64::from(token)))? == 1)
}

#[tokio::main]
async fn main() -> Result<()> {
    let locks = backend::connect().await?;
    let db = Connection::open_in_memory()?;
    db.execute_batch(
        "CREATE TABLE stock (item TEXT PRIMARY KEY, count INTEGER, fence INTEGER);
         INSERT INTO stock VALUES ('lamp', 10, 0);",
    )?;

    // `max_hold` stands in for a pause that is longer than the lease.
    let frozen = locks.lock("stock:lamp").max_hold(Duration::from_millis(100)).await?;
    let next = locks.lock("stock:lamp").await?;

    ensure!(set_stock(&db, next.token(), 4)?, "the holder's write was refused");
    println!("Token {} wrote 4.", next.token());
    ensure!(!set_stock(&db, frozen.token(), 9)?, "the stale write got through");
    println!("Token {} tried to write 9, and was refused.", frozen.token());

    Ok(locks.close().await?)
}
