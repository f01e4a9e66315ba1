//! `close` ends everything that a client has, whether or not the backend answers.

use std::time::Duration;

use anyhow::{Result, ensure};
use polylock_api::ErrorKind::{Closed, Lost, Unavailable};
use polylock_api::Locks;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::checks::{Waiter, drained, fails, free, granted, queued, release, soon};
use crate::LinkFault::{self, Reset, Silence};
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "close",
        close,
        "Closing loses the client's guards, frees their locks at once, and fails its waiters and \
         later calls."
    )
    .on_every_kind(),
    scenario!(
        "close-while-refused",
        unreachable(Reset),
        "With connections refused, closing ends in bounded time, fails waiters, and leaves no task."
    )
    .needs(&[Need::Link(Reset)]),
    scenario!(
        "close-while-silent",
        unreachable(Silence),
        "With the servers silent, closing ends in bounded time, fails waiters, and leaves no task."
    )
    .needs(&[Need::Link(Silence)]),
];

async fn close(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let ours = granted(cx.ours(&a, "ours")).await?;
    let theirs = granted(cx.theirs(&b, "theirs")).await?;
    let waiter = Waiter::start(cx.ours(&a, "theirs"));
    queued(&b, "theirs", 1).await?;

    soon("`close` to end", a.owner().close()).await??;
    ensure!(!ours.is_held(), "a guard of a closed client reads as held");
    let next = free(cx.theirs(&b, "ours")).await?;
    soon("the guard to hear of it", ours.lost()).await?;
    fails(Lost, ours.release()).await?;
    waiter.fails(Closed).await?;
    fails(Closed, cx.ours(&a, "unused")).await?;
    fails(Closed, cx.ours(&a, "unused").try_now()).await?;
    fails(Closed, a.status("ours")).await?;
    soon("a second `close` to end", a.close()).await??;

    release(next).await?;
    release(theirs).await?;
    drained(&b).await
}

async fn unreachable(cx: Context, fault: LinkFault) -> Result<()> {
    let rival = cx.client().await?;
    let _theirs = granted(rival.lock("theirs")).await?;
    let tasks = |runtime: &Handle| runtime.metrics().num_alive_tasks();
    let (here, tasks_before) = (Handle::current(), tasks(&Handle::current()));

    // Not through the context, which would keep the client and so its tasks.
    let linked = cx.subject().connect_linked(cx.settings()).await?;
    let locks = Locks::from(linked.client);
    let guard = granted(locks.lock("ours")).await?;
    let its_own = guard.runtime().filter(|runtime| runtime.id() != here.id());
    let waiter = Waiter::start(locks.lock("theirs"));
    queued(&rival, "theirs", 1).await?;

    linked.link.fail(fault);
    let start = Instant::now();
    match soon("`close` to end", locks.close()).await? {
        Err(error) if error.kind() == Unavailable => {}
        closed => closed?,
    }
    cx.measure("closed-after", start.elapsed());
    ensure!(!guard.is_held(), "a guard of a closed client reads as held");
    waiter.fails(Closed).await?;
    drop(granted(rival.lock("ours")).await?);
    ensure!(linked.link.heal(), "the link's fault touched no traffic");

    drop((guard, locks, linked.link));
    soon("the client's tasks to end", async {
        while tasks(&here) > tasks_before || its_own.as_ref().is_some_and(|own| tasks(own) > 0) {
            sleep(Duration::from_millis(50)).await;
        }
    })
    .await
}
