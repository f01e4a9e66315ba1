//! A gateway that takes at most ten message parts at a time from the whole fleet. A long message
//! weighs several permits, and cannot be starved by short ones.

mod backend;

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

const CAP: u32 = 10;

#[derive(Default)]
struct Gateway {
    in_flight: AtomicU32,
    peak: AtomicU32,
}

impl Gateway {
    async fn send(&self, parts: u32) {
        self.peak.fetch_max(self.in_flight.fetch_add(parts, SeqCst) + parts, SeqCst);
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.in_flight.fetch_sub(parts, SeqCst);
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let locks = backend::connect().await?;
    let (sms, gateway) = (locks.semaphore("sms", CAP), &Gateway::default());

    let messages = [1, 1, 3, 1, 2].into_iter().cycle().take(60);
    try_join_all(messages.map(|parts| sms.acquire(parts).run(move |_| gateway.send(parts))))
        .await?;

    let peak = gateway.peak.load(SeqCst);
    println!("Sent 60 messages, with at most {peak} of {CAP} parts in flight.");
    ensure!(peak <= CAP, "the gateway was overloaded");
    Ok(locks.close().await?)
}
