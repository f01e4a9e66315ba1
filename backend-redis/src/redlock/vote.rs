//! One attempt: a try on every node, and then one token for all who granted it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use polylock_api::{DistributedLock, Error, FencingToken, Guard, Request, Result, Wait};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::hold::Majority;
use super::nodes::{Nodes, hear};
use super::stamp::stamp;
use crate::RedisLock;
use crate::error::unavailable;

/// The pauses after which a winner asks again for the nodes that its rivals had. Without those, the
/// failure of one node could cost it the lock.
const SECOND_TRIES: [Duration; 3] =
    [Duration::from_millis(2), Duration::from_millis(20), Duration::from_millis(200)];

pub(super) enum Vote {
    Won(Guard),
    /// No node granted it.
    Refused,
    /// Some did, and they have been left again.
    Split,
}

/// What one node said to the try.
struct Ballot {
    node: RedisLock,
    guard: Option<Guard>,
}

/// Nodes that have not answered `linger` after a majority did are taken to refuse.
pub(super) async fn vote(nodes: &Arc<Nodes>, request: &Request, linger: Duration) -> Result<Vote> {
    // Dropping the set drops the task, and with it every ticket.
    let mut task = JoinSet::new();
    task.spawn_on(count(nodes.clone(), request.clone().with_wait(Wait::No), linger), &nodes.home);
    let vote = task.join_next().await.and_then(Result::ok).unwrap_or_else(|| Err(Error::closed()));
    *nodes.trouble.lock() = vote.as_ref().err().cloned();
    nodes.silent.store(false, Relaxed);
    vote
}

async fn count(nodes: Arc<Nodes>, request: Request, linger: Duration) -> Result<Vote> {
    let majority = nodes.majority();
    let ask = |node: &RedisLock| {
        let (node, request) = (node.clone(), request.clone());
        async move { Ok(Ballot { guard: node.acquire(request).await?, node }) }.boxed()
    };
    let granted = |ballots: &[Ballot]| ballots.iter().filter(|it| it.guard.is_some()).count();
    let mut late: FuturesUnordered<_> = nodes.connected().map(ask).collect();
    let ballots = hear(&mut late, majority, linger, |ballots| granted(ballots) >= majority).await?;
    let token = match ballots.iter().filter_map(|it| it.guard.as_ref()).map(Guard::token).max() {
        None => return Ok(Vote::Refused),
        Some(token) if granted(&ballots) >= majority => token,
        Some(_) => return Ok(Vote::Split),
    };

    // The next winner's majority shares a node with this one, so its token is greater.
    let agree = |ballot: BoxFuture<'static, Result<Ballot>>| {
        let request = request.clone();
        async move { agree(ballot.await?, request, token).await }.boxed()
    };
    let ready = |ballot| async { Ok(ballot) }.boxed();
    // Only the nodes that have been held since the token was chosen show that nobody came between.
    let (voters, others): (Vec<_>, _) = ballots.into_iter().partition(|it| it.guard.is_some());
    let mut rest: FuturesUnordered<_> = voters.into_iter().map(ready).map(agree).collect();
    let Ok(guards) = hear(&mut rest, majority, Duration::ZERO, |_| false).await else {
        return Ok(Vote::Split);
    };
    rest.extend(others.into_iter().map(ready).chain(late).map(agree));
    let name = request.name();
    let guard = Guard::new(name.clone(), token, Majority::new(nodes, name, token, guards, rest));
    Ok(if guard.is_held() { Vote::Won(guard) } else { Vote::Split })
}

/// Has one node hold the name under the token that the majority gave.
async fn agree(ballot: Ballot, request: Request, token: FencingToken) -> Result<Guard> {
    let (Ballot { node, mut guard }, mut pauses) = (ballot, SECOND_TRIES.into_iter());
    let guard = loop {
        match (guard, pauses.next()) {
            (Some(guard), _) => break guard,
            (None, Some(pause)) => sleep(pause).await,
            (None, None) => return Err(unavailable("a rival has the node")),
        }
        guard = node.acquire(request.clone()).await?;
    };
    if guard.token() != token {
        stamp(&node, request.name(), guard.token(), token).await?;
    }
    Ok(guard)
}
