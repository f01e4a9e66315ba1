//! What an acquisition takes: one name, all of several, or any of several.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout, timeout_at};

use super::Locks;
use crate::guard::Held;
use crate::{
    Error, ErrorKind, FencingToken, Guard, Guards, Mode, Name, Request, Result, Tokens, Wait,
    limits,
};

/// What an [`Acquire`](super::Acquire) takes: [`One`], [`All`] or [`Any`].
pub trait Target: Debug + Send + Sized + 'static {
    /// What holds it.
    type Guard: Held;

    /// What [`run`](super::Acquire::run) gives to the work.
    type Proof;

    /// The proof that a guard carries.
    fn proof(guard: &Self::Guard) -> Self::Proof;

    /// The name that stands for it in errors and spans.
    #[doc(hidden)]
    fn name(&self) -> &Name;

    #[doc(hidden)]
    fn take(
        self,
        locks: &Locks,
        wait: Wait,
    ) -> impl Future<Output = Result<Option<Self::Guard>>> + Send;
}

/// One name. Its proof is the token.
#[derive(Debug)]
pub struct One(pub(super) Request);

impl Target for One {
    type Guard = Guard;
    type Proof = FencingToken;

    fn proof(guard: &Guard) -> FencingToken {
        guard.token()
    }

    fn name(&self) -> &Name {
        self.0.name()
    }

    async fn take(self, locks: &Locks, wait: Wait) -> Result<Option<Guard>> {
        locks.take(self.0.with_wait(wait)).await
    }
}

/// Every one of several names. Its proof is their [`Tokens`].
#[derive(Debug)]
pub struct All(Vec<Request>);

impl All {
    pub(super) fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        requests(names).map(Self)
    }

    /// Tries `requests` together, in one round trip, and keeps those up to the first that is busy.
    /// Waiting while holding a later name could deadlock.
    async fn free_run(locks: &Locks, requests: &[Request], wait: Wait) -> Result<Vec<Guard>> {
        let tries = requests.iter().map(|request| locks.take(request.clone().with_wait(Wait::No)));
        let guards = within(wait, try_join_all(tries)).await?.unwrap_or_default();
        Ok(guards.into_iter().map_while(|guard| guard).collect())
    }
}

impl Target for All {
    type Guard = Guards;
    type Proof = Tokens;

    fn proof(guards: &Guards) -> Tokens {
        guards.tokens()
    }

    fn name(&self) -> &Name {
        self.0[0].name()
    }

    async fn take(self, locks: &Locks, wait: Wait) -> Result<Option<Guards>> {
        loop {
            let mut held = Self::free_run(locks, &self.0, wait).await?;
            if wait == Wait::No && held.len() < self.0.len() {
                // So that `None` means that nothing is held, not that soon nothing will be.
                let _ = Guards(held).release().await;
                return Ok(None);
            }
            for request in &self.0[held.len()..] {
                let Some(guard) = locks.take(request.clone().with_wait(wait)).await? else {
                    return Ok(None);
                };
                held.push(guard);
            }
            // An early name may have been lost during the wait for a later one.
            if held.iter().all(Guard::is_held) {
                return Ok(Some(Guards(held)));
            }
        }
    }
}

/// The first free of several names. Its proof is that name and its token.
#[derive(Debug)]
pub struct Any(Vec<Request>);

impl Any {
    pub(super) fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let mut requests = requests(names)?;
        fastrand::shuffle(&mut requests);
        Ok(Self(requests))
    }
}

impl Target for Any {
    type Guard = Guard;
    type Proof = (Name, FencingToken);

    fn proof(guard: &Guard) -> Self::Proof {
        (guard.lock_name().clone(), guard.token())
    }

    fn name(&self) -> &Name {
        self.0[0].name()
    }

    async fn take(self, locks: &Locks, wait: Wait) -> Result<Option<Guard>> {
        // One at a time: trying all at once would hold every free name for a moment, and make it
        // look busy to other callers. One who can wait tries a few, and then queues.
        let start = Instant::now();
        let tries = if wait == Wait::No { self.0.len() } else { self.0.len().ilog2() as usize };
        for request in &self.0[..tries] {
            match within(wait, locks.take(request.clone().with_wait(Wait::No))).await? {
                Some(Some(guard)) => return Ok(Some(guard)),
                Some(None) => {}
                None => break,
            }
        }
        if wait == Wait::No {
            return Ok(None);
        }
        // Callers who all stood in every queue would get in one at a time, since the first of them
        // is granted every name. So one queue has a head start, of a few round trips.
        let mut waits = self.0.into_iter().rev().map(|request| locks.take(request.with_wait(wait)));
        let mut queued: FuturesUnordered<_> = waits.next().into_iter().collect();
        if let Ok(Some(taken)) = timeout(head_start(start.elapsed(), wait), queued.next()).await {
            return taken;
        }
        queued.extend(waits);
        queued.next().await.unwrap_or(Ok(None))
    }
}

/// How long `lock_any` waits for one name alone, given how long its tries took.
fn head_start(tried: Duration, wait: Wait) -> Duration {
    const LONGEST: Duration = Duration::from_millis(100);
    let left = match wait {
        Wait::Until(end) => end.saturating_duration_since(Instant::now()),
        Wait::No | Wait::Forever => Duration::MAX,
    };
    (tried * 4).min(left / 2).min(LONGEST)
}

/// Runs tries that are only a short cut for a caller who can wait. `None` if they meet an outage or
/// the end of the wait, which the waiting request after them then rides out or reports.
async fn within<T>(wait: Wait, tries: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let tried = match wait {
        Wait::No => return tries.await.map(Some),
        Wait::Until(end) => timeout_at(end, tries).await.ok(),
        Wait::Forever => Some(tries.await),
    };
    tried.filter(|tried| !matches!(tried, Err(e) if e.kind() == ErrorKind::Unavailable)).transpose()
}

/// An exclusive request for each distinct name, sorted. Never empty.
fn requests(names: impl IntoIterator<Item: AsRef<str>>) -> Result<Vec<Request>> {
    let mut distinct = BTreeSet::new();
    for name in names {
        distinct.insert(Name::new(name)?);
        if distinct.len() > limits::NAMES_PER_SET {
            let message = format!("one call takes at most {} names", limits::NAMES_PER_SET);
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
    }
    if distinct.is_empty() {
        return Err(Error::new(ErrorKind::InvalidRequest, "the list of names is empty"));
    }
    distinct.into_iter().map(|name| Request::new(name, Mode::Exclusive)).collect()
}
