//! The steps that scenarios are made of. Each one that fails names the line that took it.

use std::fmt::Debug;
use std::panic::Location;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use polylock_api::{Acquire, ErrorKind, Guard, Held, Locks, One, Status, Target};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

/// How long anything that must happen may take on a busy machine.
pub const SOON: Duration = Duration::from_secs(20);

/// How long something that must not happen is given to happen.
pub const A_WHILE: Duration = Duration::from_millis(300);

/// Fails unless `step` ends in time and well.
#[track_caller]
fn check<T>(
    wanted: &'static str,
    step: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    let caller = Location::caller();
    async move {
        let ended = timeout(SOON, step).await.unwrap_or_else(|_| bail!("not within {SOON:?}"));
        let file = caller.file().rsplit(['/', '\\']).next().unwrap_or_default();
        ended.with_context(|| format!("expected {wanted} ({file}:{})", caller.line()))
    }
}

/// `future` ends.
#[track_caller]
pub fn soon<F: Future>(wanted: &'static str, future: F) -> impl Future<Output = Result<F::Output>> {
    check(wanted, async { Ok(future.await) })
}

/// Waiting ends with a valid guard.
#[track_caller]
pub fn granted<T: Target>(acquire: Acquire<T>) -> impl Future<Output = Result<T::Guard>> {
    check("a grant", async { valid(acquire.await?) })
}

/// A try gets a valid guard.
#[track_caller]
pub fn free<T: Target>(acquire: Acquire<T>) -> impl Future<Output = Result<T::Guard>> {
    check("a free lock", async { valid(acquire.try_now().await?.context("it is busy")?) })
}

/// A try is refused.
#[track_caller]
pub fn busy<T: Target>(acquire: Acquire<T>) -> impl Future<Output = Result<()>> {
    check("a busy lock", async {
        ensure!(acquire.try_now().await?.is_none(), "a try was granted");
        Ok(())
    })
}

/// A release is confirmed.
#[track_caller]
pub fn release(guard: impl Held) -> impl Future<Output = Result<()>> {
    check("a release", async { Ok(guard.release().await?) })
}

/// A call ends with an error of this kind.
#[track_caller]
pub fn fails<T: Debug>(
    kind: ErrorKind,
    call: impl IntoFuture<Output = polylock_api::Result<T>>,
) -> impl Future<Output = Result<()>> {
    let call = call.into_future();
    check("an error", async move {
        match call.await {
            Err(error) if error.kind() == kind => Ok(()),
            other => bail!("got {other:?} in place of {kind:?}"),
        }
    })
}

/// The status of `name` comes to be as `wanted` says.
#[track_caller]
pub fn status_until(
    locks: &Locks,
    name: &str,
    wanted: &'static str,
    is_so: impl Fn(&Status) -> bool,
) -> impl Future<Output = Result<()>> {
    check(wanted, async move {
        let mut pause = Duration::from_millis(2);
        while !is_so(&locks.status(name).await?) {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
        Ok(())
    })
}

/// Exactly `count` requests come to wait for `name`. Where waiters cannot be seen, they get
/// [`A_WHILE`].
#[track_caller]
pub fn queued(locks: &Locks, name: &str, count: usize) -> impl Future<Output = Result<()>> {
    let seen = status_until(locks, name, "another number of waiters", move |status| {
        // Of the requests that share a granted ticket, all but one are waiting.
        let turns = status.holders.iter().chain(&status.waiters).map(|it| usize::from(it.turns));
        turns.sum::<usize>() == status.holders.len() + count
    });
    async move {
        if locks.capabilities().ordered {
            return seen.await;
        }
        sleep(A_WHILE).await;
        Ok(())
    }
}

/// The namespace comes to have no ticket.
#[track_caller]
pub fn drained(locks: &Locks) -> impl Future<Output = Result<()>> {
    check("no ticket to stay", async {
        while !locks.list("").await?.is_empty() {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    })
}

fn valid<G: Held>(guard: G) -> Result<G> {
    ensure!(guard.is_held(), "the guard was lost when it was handed out");
    Ok(guard)
}

/// An acquisition that waits in a task of its own.
pub struct Waiter<T: Target = One>(JoinHandle<polylock_api::Result<T::Guard>>);

impl<T: Target> Waiter<T> {
    pub fn start(acquire: Acquire<T>) -> Self {
        Self(tokio::spawn(acquire.into_future()))
    }

    /// It has not ended after [`A_WHILE`].
    #[track_caller]
    pub fn waits(&mut self) -> impl Future<Output = Result<()>> {
        check("a waiter to go on waiting", async {
            let Ok(ended) = timeout(A_WHILE, &mut self.0).await else { return Ok(()) };
            Err(ended?.map_or_else(Into::into, |_| anyhow!("it was granted")))
        })
    }

    /// It ends with a valid guard.
    #[track_caller]
    pub fn granted(self) -> impl Future<Output = Result<T::Guard>> {
        check("a waiter to be granted", async { valid(self.0.await??) })
    }

    /// It ends with an error of this kind.
    #[track_caller]
    pub fn fails(self, kind: ErrorKind) -> impl Future<Output = Result<()>> {
        let outcome = check("a waiter to fail", async { Ok(self.0.await?.map(drop)) });
        async move { fails(kind, std::future::ready(outcome.await?)).await }
    }

    /// Drops its future.
    pub async fn cancel(self) {
        self.0.abort();
        let _ = self.0.await;
    }
}

/// `guard` reads as held, and the backend refuses `rival` because of it.
#[track_caller]
pub fn still_holds(guard: &Guard, rival: Acquire<One>) -> impl Future<Output = Result<()>> {
    check("the holder to keep its lock", async {
        let tried = rival.try_now().await?;
        ensure!(guard.is_held(), "its guard reads as lost");
        ensure!(tried.is_none(), "two holders: a try was granted beside it");
        Ok(())
    })
}

/// Runs `work` on a new runtime with one thread, which is shut down when it ends.
pub async fn on_one_thread<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work);
    tokio::task::spawn_blocking(run).await?
}
