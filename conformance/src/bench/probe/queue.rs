//! A very long queue for one name: what waiting costs, and whether hand-offs slow with its length.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use polylock::Locks;
use polylock_api::Settings;
use rustix::time::{ClockId, clock_gettime};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Readings;
use crate::Subject;
use crate::bench::figures::{Quantity, Reading};

const NAME: &str = "queue";
/// Waiters arrive this many at a time, so that the clients' tickets alternate in the queue.
const WAVE: usize = 100;

pub async fn queue(
    subject: &dyn Subject,
    settings: &Settings,
    count: usize,
) -> Result<Vec<Reading>> {
    let mut readings = Readings::default();
    let gate = Locks::from(subject.connect(settings).await?);
    for size in [1, WAVE] {
        let mut clients = Vec::new();
        for _ in 0..size {
            clients.push(Locks::from(subject.connect(settings).await?));
        }
        let label = |what: &str| format!("{count} waiters from {size}: {what}");
        let guard = gate.lock(NAME).await?;
        readings.note(label("CPU a second before they come"), idle_cpu().await?);

        let waiters = enqueue(&clients, count).await;
        readings.note(label("tickets"), Quantity::Count(tickets(&gate, count).await?));
        readings.note(label("CPU a second while they wait"), idle_cpu().await?);

        guard.release().await?;
        let mut grants = waiters.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
        grants.sort_unstable();
        let tenth = count / 10;
        let each = |from: usize| (grants[from + tenth] - grants[from]) / tenth as u32;
        readings.note(label("a hand-off in the first tenth"), each(0));
        readings.note(label("a hand-off in the last tenth"), each(count - tenth - 1));
        for client in clients {
            client.close().await?;
        }
    }
    gate.close().await?;
    Ok(readings.0)
}

/// Starts the waiters. Each gives the time of its grant.
async fn enqueue(clients: &[Locks], count: usize) -> JoinSet<Result<Instant>> {
    let (mut waiters, inside) = (JoinSet::new(), Arc::new(AtomicBool::new(false)));
    for (index, client) in clients.iter().cycle().take(count).enumerate() {
        let (acquire, inside) = (client.lock(NAME), inside.clone());
        waiters.spawn(async move {
            let (_guard, granted) = (acquire.await?, Instant::now());
            ensure!(!inside.swap(true, SeqCst), "two holders");
            tokio::task::yield_now().await;
            inside.store(false, SeqCst);
            Ok(granted)
        });
        if index % WAVE == 0 {
            sleep(Duration::from_millis(50)).await;
        }
    }
    waiters
}

/// Waits until all have reached the queue, and counts its tickets.
async fn tickets(locks: &Locks, count: usize) -> Result<usize> {
    let start = Instant::now();
    loop {
        let tickets = locks.status(NAME).await?.waiters;
        if tickets.iter().map(|ticket| usize::from(ticket.turns)).sum::<usize>() == count {
            return Ok(tickets.len());
        }
        ensure!(start.elapsed() < Duration::from_secs(300), "the waiters never all queued");
        sleep(Duration::from_millis(500)).await;
    }
}

/// The CPU time that this process uses in a second.
async fn idle_cpu() -> Result<Duration> {
    const SECONDS: u32 = 5;
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let before = used()?;
    sleep(Duration::from_secs(SECONDS.into())).await;
    Ok((used()? - before) / SECONDS)
}
