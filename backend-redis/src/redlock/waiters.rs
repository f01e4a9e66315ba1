//! Voting again and again. No node queues a waiter, since their orders would differ and deadlock.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use polylock_api::{Error, ErrorKind, Guard, Mode, Name, Request, Result, Status, Wait, limits};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::nodes::Nodes;
use super::view;
use super::vote::{Vote, vote};
use crate::error::unavailable;

/// How many split votes a try sits through before it calls the name contended.
const SPLITS: u32 = 8;
const OUTAGE_PAUSE: Duration = Duration::from_millis(100);
/// A vote that takes this long is an outage: the first of a wait, and any later one.
const FIRST_OVERDUE: Duration = Duration::from_millis(250);
const LATER_OVERDUE: Duration = Duration::from_secs(1);

/// How long a slow node is waited for after this many split votes.
fn linger(splits: u32) -> Duration {
    Duration::from_millis(5 << splits.min(6))
}

/// Random, so that rivals do not split the next vote too.
async fn back_off(splits: u32) {
    sleep(Duration::from_micros(fastrand::u64(..1000 << splits.min(6)))).await;
}

fn admits(status: &Status, mode: Mode) -> bool {
    status.holders.iter().all(|holder| (holder.mode, mode) == (Mode::Shared, Mode::Shared))
}

pub(super) async fn try_now(nodes: &Arc<Nodes>, request: &Request) -> Result<Option<Guard>> {
    for splits in 0..SPLITS {
        // `lock_any` and `lock_all` drop a try at the end of their wait, and then ask why.
        let mut voting = pin!(vote(nodes, request, linger(splits)));
        let voted = match timeout(FIRST_OVERDUE, &mut voting).await {
            Ok(voted) => voted,
            Err(_) => {
                nodes.silent.store(true, Relaxed);
                voting.await
            }
        };
        match voted? {
            Vote::Won(guard) => return Ok(Some(guard)),
            Vote::Refused => break,
            Vote::Split => back_off(splits).await,
        }
        if view::is_surely_held(nodes, request.name(), |it| !admits(it, request.mode())).await? {
            break;
        }
    }
    Ok(None)
}

/// A client's waiters. Of those who ask for the same, only the first votes.
pub(super) struct Waiters {
    room: Semaphore,
    lines: Mutex<HashMap<(Name, Mode), Arc<Line>>>,
}

#[derive(Default)]
struct Line {
    turn: tokio::sync::Mutex<()>,
    pulse: Mutex<Pulse>,
}

/// Whether the nodes are answering the head of a line.
#[derive(Default)]
struct Pulse {
    answered: bool,
    overdue_at: Option<Instant>,
}

/// Takes a line away with its last waiter.
struct InLine<'a>(&'a Waiters, (Name, Mode), Option<Arc<Line>>);

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        let mut lines = self.0.lines.lock();
        if self.2.take().is_some_and(|line| Arc::strong_count(&line) == 2) {
            lines.remove(&self.1);
        }
    }
}

impl Waiters {
    pub fn new() -> Self {
        Self { room: Semaphore::new(limits::WAITERS_PER_CLIENT), lines: Mutex::default() }
    }

    pub async fn wait(&self, nodes: &Arc<Nodes>, request: &Request) -> Result<Guard> {
        let _waiting = self.room.try_acquire().map_err(|_| limits::too_many_waiters())?;
        let mut place = InLine(self, (request.name().clone(), request.mode()), None);
        let line = place.2.insert(self.lines.lock().entry(place.1.clone()).or_default().clone());
        let Wait::Until(end) = request.wait() else { return line.campaign(nodes, request).await };
        timeout_at(end, line.campaign(nodes, request))
            .await
            .unwrap_or_else(|_| Err(line.why_late(nodes)))
    }
}

impl Line {
    async fn campaign(&self, nodes: &Arc<Nodes>, request: &Request) -> Result<Guard> {
        let _turn = self.turn.lock().await;
        let (mode, mut splits) = (request.mode(), 0);
        loop {
            let split = match self.vote(nodes, request, linger(splits)).await {
                Ok(Vote::Won(guard)) => return Ok(guard),
                Ok(vote) => matches!(vote, Vote::Split),
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    sleep(OUTAGE_PAUSE).await;
                    continue;
                }
                Err(error) => return Err(error),
            };
            view::watch(nodes, request.name(), move |status| admits(status, mode)).await;
            splits = if split { splits.saturating_add(1) } else { 0 };
            if split {
                back_off(splits).await;
            }
        }
    }

    async fn vote(&self, nodes: &Arc<Nodes>, request: &Request, linger: Duration) -> Result<Vote> {
        {
            let mut pulse = self.pulse.lock();
            let time = if pulse.answered { LATER_OVERDUE } else { FIRST_OVERDUE };
            pulse.overdue_at.get_or_insert(Instant::now() + time);
        }
        let vote = vote(nodes, request, linger).await;
        *self.pulse.lock() = Pulse { answered: true, overdue_at: None };
        vote
    }

    fn why_late(&self, nodes: &Nodes) -> Error {
        let trouble = nodes.trouble.lock().clone();
        let pulse = self.pulse.lock();
        let overdue = pulse.overdue_at.is_some_and(|at| at <= Instant::now());
        match trouble {
            Some(error) if error.kind() == ErrorKind::Unavailable => error,
            _ if overdue || (!pulse.answered && nodes.silent.load(Relaxed)) => {
                unavailable("no majority of the nodes answers")
            }
            _ => Error::timeout(),
        }
    }
}
