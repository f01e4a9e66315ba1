//! A join or a leave takes effect once, whether it or its reply is lost, or late.

use anyhow::{Result, ensure};
use polylock_api::{ErrorKind, Guard};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::checks::{A_WHILE, Waiter, drained, free, granted, queued, release, soon, still_holds};
use crate::LinkFault::{self, DropReplies, DropRequests, HoldReplies, HoldRequests};
use crate::suite::{Context, Need, Scenario, Wire};

pub const ALL: &[Scenario] = &[
    scenario!("lost-join", join(DropRequests), "A request that is lost is sent again and granted.")
        .needs(&[Need::Link(DropRequests)]),
    scenario!(
        "lost-join-reply",
        join(DropReplies),
        "A request whose reply is lost makes one ticket, which one release frees."
    )
    .needs(&[Need::Link(DropReplies)])
    .on_every_kind(),
    scenario!(
        "late-join",
        abandoned_join(HoldRequests),
        "A request that reaches the backend after its caller gave up leaves no ticket."
    )
    .needs(&[Need::Link(HoldRequests)])
    .on_every_kind(),
    scenario!(
        "abandoned-join",
        abandoned_join(DropReplies),
        "A request whose reply is lost and whose caller gave up leaves no ticket."
    )
    .needs(&[Need::Link(DropReplies)]),
    scenario!(
        "release-overtakes-reply",
        overtaken,
        "A waiter is granted though the holder left before it heard that it was queued."
    )
    .needs(&[Need::Link(HoldReplies)]),
    scenario!(
        "lost-leave",
        leave(DropRequests),
        "A release that is lost is sent again, and the next waiter is granted."
    )
    .needs(&[Need::Link(DropRequests)]),
    scenario!(
        "lost-leave-reply",
        leave(DropReplies),
        "A release that is sent again because its reply was lost spares the successor."
    )
    .needs(&[Need::Link(DropReplies)])
    .on_every_kind(),
    scenario!(
        "late-leave",
        late_leave,
        "A release that arrives after the lease spares the successor."
    )
    .needs(&[Need::Link(HoldRequests)])
    .on_every_kind(),
];

/// Heals after long enough for a message to meet the fault, and too soon for the session to end.
pub async fn heal_shortly(cx: &Context, wire: &Wire) -> Result<()> {
    sleep(cx.lease() / 4).await;
    wire.heal()
}

/// A release that meets a fault.
pub struct Leaving(JoinHandle<polylock_api::Result<()>>);

impl Leaving {
    pub fn start(guard: Guard) -> Self {
        Self(tokio::spawn(guard.release()))
    }

    /// It is confirmed, or says that it was not.
    pub async fn ends(self) -> Result<()> {
        match soon("the release to end", self.0).await?? {
            Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Lost) => {
                Ok(())
            }
            ended => Ok(ended?),
        }
    }
}

async fn join(cx: Context, fault: LinkFault) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    for contended in [false, true] {
        // With a session and a connection in place, the join is the first thing that is sent.
        release(granted(cx.ours(&locks, "stock")).await?).await?;
        let holder =
            if contended { Some(granted(cx.theirs(&rival, "stock")).await?) } else { None };
        wire.fail(fault);
        let mut waiter = Waiter::start(cx.ours(&locks, "stock"));
        heal_shortly(&cx, &wire).await?;
        if let Some(holder) = holder {
            waiter.waits().await?;
            release(holder).await?;
        }
        let guard = waiter.granted().await?;
        still_holds(&guard, cx.theirs(&rival, "stock")).await?;
        let status = rival.status("stock").await?;
        ensure!(status.holders.len() + status.waiters.len() == 1, "not one ticket: {status:?}");
        release(guard).await?;
        drained(&rival).await?;
    }
    Ok(())
}

async fn abandoned_join(cx: Context, fault: LinkFault) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    release(granted(cx.ours(&locks, "free")).await?).await?;
    let holder = granted(cx.theirs(&rival, "busy")).await?;
    let seen = Waiter::start(cx.ours(&locks, "busy"));
    queued(&rival, "busy", 1).await?;
    seen.cancel().await;
    queued(&rival, "busy", 0).await?;

    wire.fail(fault);
    let waiters = ["busy", "free"].map(|name| Waiter::start(cx.ours(&locks, name)));
    sleep(cx.lease() / 8).await;
    for waiter in waiters {
        waiter.cancel().await;
    }
    heal_shortly(&cx, &wire).await?;
    // The client is in touch again, and whatever was held back has had time to land.
    release(granted(locks.lock("another")).await?).await?;
    sleep(A_WHILE).await;
    release(holder).await?;
    drained(&rival).await
}

async fn overtaken(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    release(granted(locks.lock("stock")).await?).await?;
    let holder = granted(rival.lock("stock")).await?;
    wire.fail(HoldReplies);
    let waiter = Waiter::start(locks.lock("stock"));
    sleep(cx.lease() / 10).await;
    release(holder).await?;
    sleep(cx.lease() / 20).await;
    wire.heal()?;
    let healed = cx.now();
    let guard = waiter.granted().await?;
    cx.measure("granted-after", cx.now() - healed);
    still_holds(&guard, rival.lock("stock")).await
}

async fn leave(cx: Context, fault: LinkFault) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let guard = granted(cx.ours(&locks, "stock")).await?;
    let waiter = Waiter::start(cx.theirs(&rival, "stock"));
    queued(&rival, "stock", 1).await?;
    wire.fail(fault);
    let leaving = Leaving::start(guard);
    heal_shortly(&cx, &wire).await?;

    let next = waiter.granted().await?;
    leaving.ends().await?;
    sleep(A_WHILE).await;
    still_holds(&next, cx.theirs(&rival, "stock")).await?;
    release(next).await?;
    release(free(cx.theirs(&rival, "stock")).await?).await
}

async fn late_leave(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let guard = granted(cx.ours(&locks, "stock")).await?;
    wire.fail(HoldRequests);
    let leaving = Leaving::start(guard);
    let next = granted(cx.theirs(&rival, "stock")).await?;
    heal_shortly(&cx, &wire).await?;

    leaving.ends().await?;
    sleep(A_WHILE * 2).await;
    still_holds(&next, cx.theirs(&rival, "stock")).await
}
