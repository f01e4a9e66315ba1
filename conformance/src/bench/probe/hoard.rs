//! One client that holds very many locks: taking them, keeping them, listing them, and dying.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use polylock::{Guard, Locks};
use polylock_api::Settings;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::Readings;
use super::bystander::Bystander;
use crate::bench::figures::{Quantity, Reading};
use crate::{Link, LinkFault, Linked, Subject};

pub async fn hoard(
    subject: &dyn Subject,
    settings: &Settings,
    count: usize,
) -> Result<Vec<Reading>> {
    let mut readings = Readings::default();
    let Linked { client, link } = subject.connect_linked(settings).await?;
    let (hoarder, other) = (Locks::from(client), Locks::from(subject.connect(settings).await?));
    let mut bystander = Bystander::start(other.clone()).await?;
    let name = |index: usize| format!("order:{index}");

    let first = hoarder.lock("first").await?;
    readings.note("heartbeat traffic a second, 1 lock", traffic(&*link, settings).await);

    let (before, start) = (resident()?, Instant::now());
    let takes = stream::iter(0..count).map(|index| hoarder.lock(name(index)).into_future());
    let guards: Vec<Guard> = takes.buffer_unordered(1024).try_collect().await?;
    readings.note(format!("taking {count} locks"), start.elapsed());
    readings.note("  a bystander's longest stall", bystander.stall()?);
    let grown = resident()?.saturating_sub(before);
    readings.note("resident memory gained a lock", Quantity::Bytes(grown / count as u64));
    readings.note("heartbeat traffic a second, all locks", traffic(&*link, settings).await);

    let start = Instant::now();
    ensure!(other.status(name(count / 2)).await?.is_held(), "status misses a holder");
    readings.note("status of one", start.elapsed());
    let start = Instant::now();
    let listed = other.list("order:").await?.len();
    readings.note("list of all", start.elapsed());
    readings.note("  a bystander's longest stall", bystander.stall()?);
    ensure!(listed == count, "list shows {listed} of {count} names");
    ensure!(guards.iter().all(Guard::is_held), "the client lost locks while alive");

    link.fail(LinkFault::Silence);
    let start = Instant::now();
    let wait = settings.lease * 12;
    other.lock(name(count - 1)).timeout(wait).await?.release().await?;
    readings.note("from its death to the next holder", start.elapsed());
    while !other.list("order:").await?.is_empty() {
        ensure!(start.elapsed() < wait, "the dead client's tickets stay");
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    readings.note("  a bystander's longest stall", bystander.stall()?);
    ensure!(!first.is_held(), "the dead client reads as a holder");

    drop(bystander);
    other.close().await?;
    Ok(readings.0)
}

/// The bytes a second, both ways, that an idle client sends over a whole lease.
async fn traffic(link: &dyn Link, settings: &Settings) -> Quantity {
    let before = link.bytes();
    tokio::time::sleep(settings.lease).await;
    Quantity::Bytes((link.bytes() - before) / settings.lease.as_secs().max(1))
}

fn resident() -> Result<u64> {
    let (mut system, me) = (System::new()?, sysinfo::Pid::from_u32(std::process::id()));
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[me]), false, memory);
    Ok(system.process(me).context("cannot read this process's memory")?.memory())
}
