//! Readers share a name, and starve no writer.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use polylock_api::{ErrorKind, Mode};
use tokio::time::sleep;

use super::checks::{Waiter, busy, drained, free, granted, queued, release, soon};
use super::room::{Room, together};
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "readers-share",
        share,
        "Readers hold a name together, and a writer waits for the last of them, whichever that is."
    )
    .needs(&[Need::Shared]),
    scenario!(
        "readers-enter-together",
        enter_together,
        "Readers behind a writer enter together, and those behind the next writer wait for it."
    )
    .needs(&[Need::Shared, Need::Order]),
    scenario!(
        "readers-resume-after-a-timeout",
        resume,
        "Readers wait behind a waiting writer, and enter together when it times out."
    )
    .needs(&[Need::Shared, Need::Order]),
    scenario!(
        "readers-starve-no-writer",
        no_starving,
        "A writer gets in, alone, though overlapping readers never leave the name free."
    )
    .needs(&[Need::Shared, Need::Order]),
    scenario!(
        "readers-are-all-forced",
        forced,
        "Forcing a name removes every reader, and tells each."
    )
    .needs(&[Need::Shared]),
];

async fn share(cx: Context) -> Result<()> {
    let [a, b, c] = cx.clients().await?;
    for last in 0..3 {
        let mut readers = Vec::new();
        for locks in [&a, &b, &a] {
            readers.push(free(locks.read("catalog")).await?);
        }
        let mut writer = Waiter::start(c.lock("catalog"));
        queued(&a, "catalog", 1).await?;
        let last = readers.remove(last);
        try_join_all(readers.into_iter().map(release)).await?;
        writer.waits().await?;
        release(last).await?;
        release(writer.granted().await?).await?;
    }
    drained(&a).await
}

async fn enter_together(cx: Context) -> Result<()> {
    let [a, b, c] = cx.clients().await?;
    let writer = granted(a.lock("catalog")).await?;
    let readers = [&a, &b, &c, &b].map(|locks| Waiter::start(locks.read("catalog")));
    queued(&a, "catalog", 4).await?;
    let mut next_writer = Waiter::start(c.lock("catalog"));
    queued(&a, "catalog", 5).await?;
    let mut late_reader = Waiter::start(b.read("catalog"));
    queued(&a, "catalog", 6).await?;

    release(writer).await?;
    let readers = try_join_all(readers.map(Waiter::granted)).await?;
    tokio::try_join!(next_writer.waits(), late_reader.waits())?;
    drop(readers);
    let next_writer = next_writer.granted().await?;
    late_reader.waits().await?;
    release(next_writer).await?;
    release(late_reader.granted().await?).await
}

async fn resume(cx: Context) -> Result<()> {
    let [a, b, c] = cx.clients().await?;
    let first = granted(a.read("catalog")).await?;
    let writer = Waiter::start(b.lock("catalog").timeout(cx.lease() * 3 / 2));
    queued(&a, "catalog", 1).await?;
    busy(c.read("catalog")).await?;
    let readers = [&a, &c, &b].map(|locks| Waiter::start(locks.read("catalog")));
    queued(&a, "catalog", 4).await?;

    writer.fails(ErrorKind::Timeout).await?;
    let readers = try_join_all(readers.map(Waiter::granted)).await?;
    ensure!(readers.iter().chain([&first]).all(|it| it.is_held()), "a reader was lost");
    Ok(())
}

async fn no_starving(cx: Context) -> Result<()> {
    let ([a, b, writer], room) = (cx.clients().await?, Room::default());
    let written = Arc::new(AtomicBool::new(false));
    let readers = [(&a, 70), (&b, 90), (&a, 110), (&b, 130)].map(|(locks, millis)| {
        let (locks, room, written) = (locks.clone(), room.clone(), written.clone());
        async move {
            while !written.load(SeqCst) {
                let guard = granted(locks.read("catalog")).await?;
                room.visit(Mode::Shared, guard.token(), Duration::from_millis(millis)).await?;
            }
            Ok(())
        }
    });
    let writes = async {
        let overlap = async {
            while room.most() < 3 {
                sleep(Duration::from_millis(20)).await;
            }
        };
        soon("readers to overlap", overlap).await?;
        for _ in 0..5 {
            let guard = granted(writer.lock("catalog")).await?;
            room.visit(Mode::Exclusive, guard.token(), Duration::from_millis(10)).await?;
        }
        written.store(true, SeqCst);
        Ok(())
    };
    tokio::try_join!(together(readers), writes)?;
    cx.measure("most-readers", room.most());
    Ok(())
}

async fn forced(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let readers = try_join_all([&a, &a, &b].map(|locks| granted(locks.read("catalog")))).await?;
    let forced = b.force_release("catalog").await?;
    ensure!(forced == 3, "forcing three readers removed {forced}");
    for reader in &readers {
        soon("each reader to hear of it", reader.lost()).await?;
    }
    release(free(b.lock("catalog")).await?).await
}
