//! Runs entrants in alternating rounds, so that each meets the same noise.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::task::JoinSet;

use super::entrant::{Caller, Client, Entrant};
use super::figures::{Figures, Round};
use super::turn::{Arena, Turn};
use super::workload::{Interface, Shape};

/// How long after its round the last turn may end.
const DRAIN: Duration = Duration::from_secs(60);
/// The pause between rounds, in which an entrant's work in the background ends.
const SETTLE: Duration = Duration::from_millis(10);

/// The figures of each entrant, in order. The first is the one that the others are compared with.
pub(super) async fn race(entrants: &[Entrant], shape: Shape) -> Result<Vec<Figures>> {
    let (length, rounds) = shape.rounds();
    let mut teams = Vec::new();
    for entrant in entrants {
        let mut team = Team::gather(entrant, shape).await.context(entrant.name)?;
        // Warms connections and caches, and gives ZooKeeper's JIT a start.
        team.round(Duration::from_secs(1)).await.context(entrant.name)?;
        teams.push((entrant, team, Vec::new()));
    }
    for round in 0..rounds {
        let first = round % teams.len();
        let (early, late) = teams.split_at_mut(first);
        for (entrant, team, rounds) in late.iter_mut().chain(early) {
            tokio::time::sleep(SETTLE).await;
            rounds.push(team.round(length).await.context(entrant.name)?);
        }
    }
    let ours = teams.first().map(|(.., rounds)| rounds.as_slice()).unwrap_or_default();
    let figures = teams.iter().map(|(who, _, rounds)| Figures::of(who, rounds, ours)).collect();
    for (_, team, _) in teams {
        team.disband().await?;
    }
    Ok(figures)
}

/// One entrant's clients and tasks.
struct Team {
    clients: Vec<Box<dyn Client>>,
    tasks: Vec<Task>,
}

struct Task {
    caller: Box<dyn Caller>,
    turn: Turn,
}

impl Team {
    async fn gather(entrant: &Entrant, shape: Shape) -> Result<Self> {
        let clients = try_join_all((0..shape.clients).map(|_| (entrant.connect)())).await?;
        let callers = clients.iter().flat_map(|client| (0..shape.tasks).map(|_| client.caller()));
        let arena = Arc::new(Arena::new(shape));
        let task = |(index, caller)| Task { caller, turn: Turn::new(arena.clone(), index) };
        let tasks = try_join_all(callers).await?.into_iter().enumerate().map(task).collect();
        Ok(Self { clients, tasks })
    }

    async fn round(&mut self, length: Duration) -> Result<Round> {
        let start = Instant::now();
        let mut running = JoinSet::new();
        for task in self.tasks.drain(..) {
            let blocks = task.caller.interface() == Interface::Blocking;
            let work = task.work(start + length);
            match blocks {
                true => running.spawn_blocking(|| work.now_or_never().context("it yielded")?),
                false => running.spawn(work),
            };
        }
        let mut round = Round::new(length);
        let collect = async {
            while let Some(finished) = running.join_next().await {
                let (task, grants, waits) = finished??;
                self.tasks.push(task);
                round.add(grants, waits);
            }
            anyhow::Ok(())
        };
        tokio::time::timeout(length + DRAIN, collect).await.context("a task never finished")??;
        Ok(round)
    }

    async fn disband(self) -> Result<()> {
        drop(self.tasks);
        try_join_all(self.clients.iter().map(|client| client.close())).await.map(drop)
    }
}

impl Task {
    /// Takes turns until `end`. A turn that ends later is not counted, but its wait is.
    async fn work(mut self, end: Instant) -> Result<(Self, usize, Vec<Duration>)> {
        let (mut now, mut grants, mut waits) = (Instant::now(), 0, Vec::new());
        while now < end {
            self.turn.begin(now);
            self.caller.take(&mut self.turn).await?;
            waits.push(self.turn.waited());
            now = Instant::now();
            grants += usize::from(now < end);
        }
        Ok((self, grants, waits))
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;

    use super::super::entrant::{Role, floor};
    use super::super::workload::{Plan, Workload};
    use super::*;

    #[derive(Clone)]
    struct NoLock;

    #[async_trait]
    impl Caller for NoLock {
        async fn take(&mut self, turn: &mut Turn) -> Result<()> {
            turn.hold().await
        }
    }

    async fn hot_round(entrant: Entrant) -> Result<Round> {
        let Plan::Race(shape) = Workload::Hot.plan(1) else { panic!("hot is a race") };
        Team::gather(&entrant, shape).await?.round(Duration::from_millis(500)).await
    }

    #[tokio::test]
    async fn a_round_fails_when_two_tasks_are_inside() {
        let entrant = Entrant::new("no lock", Role::Peer, || async { Ok(NoLock) });
        let error = hot_round(entrant).await.err().expect("the overlap is seen");
        assert!(error.to_string().contains("2 holders at once"), "{error}");
        assert!(hot_round(floor::mutex()).await.is_ok());
    }
}
