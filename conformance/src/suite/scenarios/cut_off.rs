//! A client that is cut off for more than a lease finds out first, and stays lost.

use anyhow::{Result, ensure};
use polylock_api::{ErrorKind, Guard, Locks, Mode};
use tokio::time::sleep;

use super::checks::{
    A_WHILE, Waiter, drained, fails, free, granted, queued, release, soon, status_until,
    still_holds,
};
use crate::LinkFault::{
    self, DropReplies, DropRequests, HoldReplies, HoldRequests, Reset, Silence,
};
use crate::suite::{Context, HoldEnd, HoldSpan, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "silenced-holder",
        holder(Silence),
        "A holder whose traffic vanishes reads as lost before the next is granted, and cannot \
         re-enter."
    )
    .needs(&[Need::Link(Silence)])
    .on_every_kind(),
    scenario!(
        "disconnected-holder",
        holder(Reset),
        "A holder whose connections are refused reads as lost before the next is granted."
    )
    .needs(&[Need::Link(Reset)]),
    scenario!(
        "unheard-holder",
        holder(DropRequests),
        "A holder that hears the servers but is not heard reads as lost before the next is granted."
    )
    .needs(&[Need::Link(DropRequests)]),
    scenario!(
        "unanswered-holder",
        holder(DropReplies),
        "A holder that is heard but gets no answer reads as lost, and its lock passes on."
    )
    .needs(&[Need::Link(DropReplies)]),
    scenario!(
        "late-heartbeats",
        late_heartbeats,
        "Heartbeats that arrive after the lease revive neither the guard nor its ticket."
    )
    .needs(&[Need::Link(HoldRequests)]),
    scenario!(
        "expired-waiter",
        expired_waiter,
        "A waiter whose session ends in the queue gets no guard from it, and joins again at the \
         back."
    )
    .needs(&[Need::Link(Silence)])
    .on_every_kind(),
    scenario!(
        "late-grant",
        late_grant,
        "A grant that arrives after its lease is never handed out, and its caller waits anew."
    )
    .needs(&[Need::Link(HoldReplies)]),
];

/// Waits for `rival` to take over from a holder that has just been cut off, and draws both.
async fn takeover(cx: &Context, old: &Guard, rival: &Locks) -> Result<Guard> {
    let cut = cx.now();
    let span = |holder: &str, guard: &Guard, mode, from, end| {
        let (holder, name, token) = (holder.to_owned(), guard.name().to_owned(), guard.token());
        cx.record_hold(HoldSpan { holder, name, mode, token, from, to: cx.now(), end });
    };
    let learns = async {
        soon("the holder to read as lost", old.lost()).await?;
        span("cut off", old, cx.our_mode(), cut, HoldEnd::Lost);
        cx.measure("lost-after", cx.now() - cut);
        Ok(())
    };
    let takes = async {
        let next = granted(cx.theirs(rival, old.name())).await?;
        ensure!(!old.is_held(), "two holders: the one that is cut off still reads as held");
        let from = cx.now();
        cx.measure("takeover", from - cut);
        sleep(A_WHILE).await;
        span("next", &next, cx.their_mode(), from, HoldEnd::Released);
        Ok(next)
    };
    let ((), next) = tokio::try_join!(learns, takes)?;
    cx.fenced(old.token(), next.token())?;
    Ok(next)
}

async fn holder(cx: Context, fault: LinkFault) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let (me, reenters) = (locks.owner(), !matches!(cx.our_mode(), Mode::Permits { .. }));
    let old = granted(cx.ours(&me, "stock")).await?;
    wire.fail(fault);
    if reenters {
        drop(free(cx.ours(&me, "stock")).await?);
    }
    let next = takeover(&cx, &old, &rival).await?;
    if reenters {
        fails(ErrorKind::Lost, cx.ours(&me, "stock")).await?;
    }

    wire.heal()?;
    drop(granted(locks.lock("another")).await?);
    ensure!(!old.is_held(), "a lost guard came back to life");
    fails(ErrorKind::Lost, old.release()).await?;
    still_holds(&next, cx.theirs(&rival, "stock")).await
}

async fn late_heartbeats(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let old = granted(locks.lock("stock")).await?;
    wire.fail(HoldRequests);
    release(takeover(&cx, &old, &rival).await?).await?;

    wire.heal()?;
    for _ in 0..8 {
        sleep(cx.lease() / 8).await;
        ensure!(!old.is_held(), "a lost guard came back to life");
        let status = rival.status("stock").await?;
        ensure!(!status.is_held(), "a ticket came back to life: {status:?}");
    }
    release(free(rival.lock("stock")).await?).await
}

async fn expired_waiter(cx: Context) -> Result<()> {
    let ((locks, wire), [a, b]) = tokio::try_join!(cx.linked(), cx.clients())?;
    let holder = granted(cx.theirs(&a, "stock")).await?;
    let mut expired = Waiter::start(cx.ours(&locks, "stock"));
    queued(&a, "stock", 1).await?;
    wire.fail(Silence);
    sleep(cx.lease()).await;
    status_until(&a, "stock", "the waiter to expire", |it| it.waiters.is_empty()).await?;
    let later = Waiter::start(cx.theirs(&b, "stock"));
    queued(&a, "stock", 1).await?;

    // Where there is an order, it is back in the queue before the release, and must be second.
    let ordered = a.capabilities().ordered;
    if ordered {
        wire.heal()?;
        queued(&a, "stock", 2).await?;
    }
    release(holder).await?;
    let later = later.granted().await?;
    if !ordered {
        wire.heal()?;
    }
    expired.waits().await?;
    release(later).await?;
    still_holds(&expired.granted().await?, cx.theirs(&a, "stock")).await
}

async fn late_grant(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    release(granted(locks.lock("free")).await?).await?;
    let holder = granted(rival.lock("busy")).await?;
    let queued_for = Waiter::start(locks.lock("busy"));
    queued(&rival, "busy", 1).await?;

    // One grant is the answer to a request, and the other is a notice to a waiter.
    wire.fail(HoldReplies);
    let asked_for = Waiter::start(locks.lock("free"));
    release(holder).await?;
    sleep(cx.lease()).await;
    let both = granted(rival.lock_all(["busy", "free"])).await?;
    wire.heal()?;
    sleep(cx.lease() / 2).await;

    let mut waiters = [queued_for, asked_for];
    for waiter in &mut waiters {
        waiter.waits().await?;
    }
    let tokens = both.tokens();
    release(both).await?;
    for waiter in waiters {
        let guard = waiter.granted().await?;
        cx.fenced(tokens[guard.name()], guard.token())?;
    }
    drained(&rival).await
}
