//! A name for every order: nothing may stay behind, on the server or in the client.
//!
//! This is a program of its own with one test, because it counts every byte on the heap.

use std::alloc::System;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use cap::Cap;
use futures_util::{StreamExt, TryStreamExt, stream};
use polylock_api::{Guard, Locks, Settings};
use polylock_conformance::Subject;
use polylock_conformance::servers::Server;
use polylock_conformance::targets::{Options, Target};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const NAMES: usize = 100_000;
/// How many are held at once.
const WAVE: usize = 10_000;
/// How many in each wave a second client waits for, so that the server keeps watches too.
const CONTENDED: usize = 100;
/// Buffers that have grown to the size of a batch may stay. Eight bytes for each name do not fit.
const SPARE_BYTES: usize = 768 * 1024;

#[tokio::test(flavor = "multi_thread")]
async fn cycling_100_000_names_leaves_nothing_behind() -> Result<()> {
    for target in [Target::Redis, Target::Etcd, Target::Zookeeper] {
        cycle(target).await.map_err(|error| error.context(target))?;
    }
    Ok(())
}

async fn cycle(target: Target) -> Result<()> {
    let testbed = target.start_with(Options { single: true, ..Options::default() }).await?;
    let Some(servers) = testbed.topology() else { bail!("there are no servers") };
    let settings = Settings { lease: Duration::from_secs(6), ..Settings::default() };
    let ours = Locks::from(testbed.connect(&settings).await?);
    let theirs = Locks::from(testbed.connect(&settings).await?);
    let kept = ours.lock("kept").await?;
    let (stored, heap) = (stored_on(target, &servers.members()[0])?, HEAP.allocated());

    let mut heap_after_one = heap;
    for first in (0..NAMES).step_by(WAVE) {
        let before = HEAP.allocated();
        let guards = take(&ours, first..first + WAVE).await?;
        let each = HEAP.allocated().saturating_sub(before) / WAVE;
        ensure!(each < 1024, "a held lock takes {each} bytes");
        let contend = take(&theirs, first..first + CONTENDED);
        let release = async {
            while theirs.status(name(first + CONTENDED - 1)).await?.waiters.is_empty() {}
            release(guards).await
        };
        self::release(tokio::try_join!(contend, release)?.0).await?;
        if first == 0 {
            // Two heartbeats, at which a client gives back the room of a burst.
            tokio::time::sleep(settings.lease / 3).await;
            heap_after_one = HEAP.allocated();
            println!("{target}: {each} bytes for each held lock");
        }
    }

    let start = Instant::now();
    loop {
        let now = stored_on(target, &servers.members()[0])?;
        let grown = HEAP.allocated().saturating_sub(heap_after_one);
        if now.iter().zip(&stored).all(|(now, base)| now <= base) && grown < SPARE_BYTES {
            break;
        }
        ensure!(
            start.elapsed() < Duration::from_secs(60),
            "the server went from {stored:?} to {now:?}, and the heap grew by {grown} bytes"
        );
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    ensure!(kept.is_held(), "the lock that was kept is lost");
    ensure!(ours.list("").await?.len() == 1, "more or less than the kept lock is listed");
    theirs.close().await?;
    Ok(ours.close().await?)
}

fn name(index: usize) -> String {
    format!("order:{index}")
}

async fn take(locks: &Locks, indices: std::ops::Range<usize>) -> Result<Vec<Guard>> {
    let takes = stream::iter(indices).map(|index| locks.lock(name(index)).into_future());
    Ok(takes.buffer_unordered(1024).try_collect().await?)
}

async fn release(guards: Vec<Guard>) -> Result<()> {
    Ok(stream::iter(guards).map(Ok).try_for_each_concurrent(1024, Guard::release).await?)
}

/// The server's counts of what it stores and of what it watches.
fn stored_on(target: Target, server: &Server) -> Result<[u64; 2]> {
    Ok(match target {
        Target::Etcd => ["etcd_debugging_mvcc_keys_total", "etcd_debugging_mvcc_watcher_total"]
            .map(|metric| server.etcd_metric(metric).map(|count| count as u64)),
        Target::Zookeeper => ["zk_znode_count", "zk_watch_count"]
            .map(|metric| Ok(server.zookeeper_metric(metric)?.parse()?)),
        _ => [
            redis_entries(server),
            Ok(server.redis(&["PUBSUB", "SHARDCHANNELS"])?.list().len() as u64),
        ],
    })
    .and_then(|[stored, watched]| Ok([stored?, watched?]))
}

fn redis_entries(server: &Server) -> Result<u64> {
    let keys = server.redis(&["KEYS", "*"])?;
    let entries = |key| Ok(server.redis(&["HLEN", key])?.int().unwrap_or(0).unsigned_abs());
    keys.list().iter().map(|key| entries(key.text())).sum()
}
