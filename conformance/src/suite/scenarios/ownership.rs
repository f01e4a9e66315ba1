//! A release frees its own hold, and nothing else.

use std::time::Duration;

use anyhow::{Result, ensure};
use polylock_api::ErrorKind;
use tokio::time::sleep;

use super::checks::{A_WHILE, fails, granted, release, soon, still_holds};
use crate::suite::{Context, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "stale-release",
        stale_release,
        "Releasing or dropping a lost guard spares its successor, even one on the same client."
    )
    .on_every_kind(),
    scenario!(
        "max-hold",
        max_hold,
        "A guard that reaches its limit reads as lost before the next holder is granted."
    )
    .on_every_kind(),
];

async fn stale_release(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    for (successor, dropped) in [(&a, false), (&b, false), (&b, true)] {
        let stale = granted(cx.ours(&a, "stock")).await?;
        b.force_release("stock").await?;
        let next = granted(cx.theirs(successor, "stock")).await?;
        cx.fenced(stale.token(), next.token())?;
        if dropped {
            drop(stale);
        } else {
            soon("the holder to hear of it", stale.lost()).await?;
            fails(ErrorKind::Lost, stale.release()).await?;
        }
        sleep(A_WHILE).await;
        still_holds(&next, cx.theirs(&b, "stock")).await?;
        release(next).await?;
    }
    Ok(())
}

async fn max_hold(cx: Context) -> Result<()> {
    const LIMIT: Duration = Duration::from_millis(500);

    let [a, b] = cx.clients().await?;
    let start = cx.now();
    let stuck = cx.ours(&a, "report").max_hold(LIMIT).await?;
    ensure!(stuck.valid_for() <= LIMIT, "the guard is valid beyond its limit");
    let next = granted(cx.theirs(&b, "report")).await?;
    ensure!(!stuck.is_held(), "two holders: the first still reads as held");
    ensure!(cx.now() - start >= LIMIT, "the lock passed on before the limit");
    cx.fenced(stuck.token(), next.token())?;
    fails(ErrorKind::Lost, stuck.release()).await?;
    still_holds(&next, cx.ours(&a, "report")).await
}
