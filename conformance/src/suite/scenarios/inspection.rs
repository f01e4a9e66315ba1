//! What an operator sees and can do: `status`, `list` and `force_release`.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use polylock_api::{Client, ErrorKind};

use super::checks::{Waiter, drained, fails, granted, queued, release, soon, still_holds};
use crate::suite::{Context, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "status",
        status,
        "A status shows the holder's mode, token, process and start, and who waits behind it."
    )
    .on_every_kind(),
    scenario!(
        "list",
        list,
        "A list has the names in use that start with a prefix, in order. A prefix is no pattern."
    ),
    scenario!(
        "force-release",
        force_release,
        "Forcing a name tells its holder, grants the next waiter, and touches no other lock."
    )
    .on_every_kind(),
];

async fn status(cx: Context) -> Result<()> {
    /// Generous, since a backend may take the time from a server's clock.
    const SKEW: Duration = Duration::from_secs(300);

    let [a, b] = cx.clients().await?;
    let unused = b.status("report").await?;
    ensure!(unused.holders.is_empty() && unused.waiters.is_empty(), "not empty: {unused:?}");

    let guard = granted(cx.ours(&a, "report")).await?;
    let waiter = Waiter::start(cx.theirs(&b, "report"));
    queued(&b, "report", 1).await?;
    let status = b.status("report").await?;
    let [holder] = &status.holders[..] else { bail!("not one holder: {status:?}") };
    ensure!(status.name == "report" && holder.mode == cx.our_mode(), "wrong: {status:?}");
    ensure!(holder.token == Some(guard.token()), "{guard:?} is shown as {holder:?}");
    ensure!(holder.client == Some(Client::current()), "not this process: {holder:?}");
    let recent = SystemTime::now() - SKEW..SystemTime::now() + SKEW;
    ensure!(holder.since.is_some_and(|it| recent.contains(&it)), "not recent: {holder:?}");
    ensure!(status.waiters.iter().all(|it| it.mode == cx.their_mode()), "wrong: {status:?}");

    release(guard).await?;
    release(waiter.granted().await?).await?;
    drained(&b).await
}

async fn list(cx: Context) -> Result<()> {
    const NAMES: [&str; 8] =
        ["o*", "order", "order/1", "order:1", "order:10", "order:2", "report", "订单"];

    let [a, b] = cx.clients().await?;
    release(granted(a.lock("order:0")).await?).await?;
    let held = granted(a.lock_all(NAMES)).await?;
    let too_long = "o".repeat(2000);
    for prefix in ["", "o", "order", "order:", "order:1", "order/", "o*", "?", "%", "订", &too_long]
    {
        let listed = b.list(prefix).await?;
        let names: Vec<_> = listed.iter().map(|status| status.name.as_str()).collect();
        let wanted: Vec<_> = NAMES.into_iter().filter(|name| name.starts_with(prefix)).collect();
        ensure!(names == wanted, "{prefix:?} lists {names:?} in place of {wanted:?}");
        ensure!(listed.iter().all(|it| it.holders.len() == 1), "not one holder each: {listed:?}");
    }
    release(held).await?;
    drained(&b).await
}

async fn force_release(cx: Context) -> Result<()> {
    let [a, b, operator] = cx.clients().await?;
    let forced = operator.force_release("report").await?;
    ensure!(forced == 0, "forcing a free name removed {forced} holders");

    let stuck = granted(cx.ours(&a, "report")).await?;
    let other = granted(cx.ours(&a, "report:2")).await?;
    let waiter = Waiter::start(cx.theirs(&b, "report"));
    queued(&operator, "report", 1).await?;
    let forced = operator.force_release("report").await?;
    ensure!(forced == 1, "forcing one holder removed {forced}");

    let next = waiter.granted().await?;
    cx.fenced(stuck.token(), next.token())?;
    soon("the holder to hear of it", stuck.lost()).await?;
    ensure!(!stuck.is_held(), "a guard reads as held after `lost` resolved");
    fails(ErrorKind::Lost, stuck.release()).await?;
    still_holds(&next, cx.ours(&a, "report")).await?;
    still_holds(&other, cx.theirs(&b, "report:2")).await
}
