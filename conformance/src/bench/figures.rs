//! From rounds to the figures of a report.

use std::time::Duration;

use serde::Serialize;

use super::entrant::{Entrant, Role};

/// What the tasks of one entrant did in one round.
pub(super) struct Round {
    length: Duration,
    /// For each task.
    grants: Vec<usize>,
    waits: Vec<Duration>,
}

impl Round {
    pub fn new(length: Duration) -> Self {
        Self { length, grants: Vec::new(), waits: Vec::new() }
    }

    pub fn add(&mut self, grants: usize, waits: Vec<Duration>) {
        self.grants.push(grants);
        self.waits.extend(waits);
    }

    fn rate(&self) -> f64 {
        self.grants.iter().sum::<usize>() as f64 / self.length.as_secs_f64()
    }

    fn unfairness(&self) -> f64 {
        let mean = self.grants.iter().sum::<usize>() as f64 / self.grants.len() as f64;
        self.grants.iter().map(|&grants| (grants as f64 / mean - 1.0).abs()).fold(0.0, f64::max)
    }
}

/// How one lock did on one workload.
#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    /// The lock.
    pub entrant: &'static str,
    /// Why it was measured.
    pub role: Role,
    /// Grants per second, in the median round.
    pub rate: f64,
    /// polylock's rate over this one's: the median of that ratio in each round.
    pub ratio: f64,
    /// The median wait for a grant, in seconds.
    pub p50: f64,
    /// The wait that 99 in 100 stay under.
    pub p99: f64,
    /// The longest wait.
    pub longest: f64,
    /// How far from an equal share the furthest task was, in the median round. 0.1 is 10%.
    pub unfairness: f64,
}

impl Figures {
    pub(super) fn of(entrant: &Entrant, rounds: &[Round], ours: &[Round]) -> Self {
        let mut waits: Vec<_> = rounds.iter().flat_map(|round| &round.waits).collect();
        waits.sort_unstable();
        let wait = |percent: usize| {
            let rank = waits.len().saturating_sub(1) * percent / 100;
            waits.get(rank).map_or(0.0, |wait| wait.as_secs_f64())
        };
        Self {
            entrant: entrant.name,
            role: entrant.role,
            rate: median(rounds.iter().map(Round::rate)),
            ratio: median(ours.iter().zip(rounds).map(|(ours, own)| ours.rate() / own.rate())),
            p50: wait(50),
            p99: wait(99),
            longest: wait(100),
            unfairness: median(rounds.iter().map(Round::unfairness)),
        }
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

/// One figure of a workload that has no peers.
#[derive(Clone, Debug, Serialize)]
pub struct Reading {
    /// What was measured.
    pub what: String,
    /// The figure.
    pub value: Quantity,
}

/// A figure with its unit.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    /// A time.
    Seconds(f64),
    /// A size.
    Bytes(u64),
    /// A number of things.
    Count(usize),
}

impl From<Duration> for Quantity {
    fn from(time: Duration) -> Self {
        Self::Seconds(time.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::super::entrant::floor;
    use super::*;

    fn round(grants: [usize; 2], waits: impl Iterator<Item = u64>) -> Round {
        let waits = waits.map(Duration::from_secs).collect();
        Round { length: Duration::from_secs(2), grants: grants.into(), waits }
    }

    #[test]
    fn a_ratio_pairs_the_rounds_and_waits_pool_them() {
        let ours = [round([10, 10], 0..0), round([90, 90], 0..0), round([40, 40], 0..0)];
        let peer = [round([5, 15], 0..50), round([30, 30], 50..101), round([1, 7], 0..0)];
        let figures = Figures::of(&floor::mutex(), &peer, &ours);
        assert_eq!((figures.rate, figures.ratio, figures.unfairness), (10.0, 3.0, 0.5));
        assert_eq!((figures.p50, figures.p99, figures.longest), (50.0, 99.0, 100.0));
    }
}
