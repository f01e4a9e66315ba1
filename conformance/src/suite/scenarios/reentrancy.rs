//! An owner's acquisitions re-enter each other, and nobody else's do.

use anyhow::{Result, ensure};
use polylock_api::ErrorKind;

use super::checks::{Waiter, busy, fails, free, granted, queued, release, still_holds};
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "reentrancy",
        reenters,
        "An owner takes its own lock again under the same token, and frees it with its last guard."
    ),
    scenario!(
        "owners-exclude-each-other",
        owners_exclude,
        "Two owners on one client and one task exclude each other, and a caller with no owner."
    ),
    scenario!(
        "owner-waits-once",
        waits_once,
        "Two requests of one owner for a busy name are granted together, on one ticket."
    ),
    scenario!(
        "owner-reads-but-never-upgrades",
        reads_but_never_upgrades,
        "An owner may read under its own exclusive hold. An upgrade is an error, not a deadlock."
    )
    .needs(&[Need::Shared]),
];

async fn reenters(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let me = a.owner();
    for outer_first in [false, true] {
        let outer = granted(me.lock("stock")).await?;
        let inner = free(me.clone().lock("stock")).await?;
        ensure!(outer.token() == inner.token(), "re-entry changed the token");
        let (first, last) = if outer_first { (outer, inner) } else { (inner, outer) };
        release(first).await?;
        still_holds(&last, b.lock("stock")).await?;
        release(last).await?;

        let theirs = free(b.lock("stock")).await?;
        still_holds(&theirs, me.lock("stock")).await?;
        release(theirs).await?;
    }
    Ok(())
}

async fn owners_exclude(cx: Context) -> Result<()> {
    let locks = cx.client().await?;
    let me = locks.owner();
    let mine = granted(me.lock("stock")).await?;
    for other in [locks.owner(), me.owner(), locks.clone()] {
        still_holds(&mine, other.lock("stock")).await?;
    }
    release(mine).await?;
    let nobodys = granted(locks.lock("stock")).await?;
    still_holds(&nobodys, me.lock("stock")).await
}

async fn waits_once(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let theirs = granted(b.lock("stock")).await?;
    let me = a.owner();
    let [mut first, second] = [(); 2].map(|()| Waiter::start(me.lock("stock")));
    first.waits().await?;
    queued(&b, "stock", 1).await?;
    release(theirs).await?;
    let (first, second) = (first.granted().await?, second.granted().await?);
    ensure!(first.token() == second.token(), "one owner holds under two tokens");
    Ok(())
}

async fn reads_but_never_upgrades(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let me = a.owner();
    let write = granted(me.lock("catalog")).await?;
    let read = free(me.read("catalog")).await?;
    busy(b.read("catalog")).await?;
    release(write).await?;
    still_holds(&read, b.lock("catalog")).await?;
    release(read).await?;

    let read = granted(me.read("catalog")).await?;
    fails(ErrorKind::InvalidRequest, me.lock("catalog")).await?;
    still_holds(&read, b.lock("catalog")).await
}
