//! Random faults under load, for as long as is asked.
//!
//! Three processes run a [`Load`], each over a link of its own. In every round something happens to
//! the servers, to one process, or to both at once. Then all is healed, and the load must go on.

mod plan;
mod summary;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future::try_join_all;
use polylock_api::Settings;
use tokio::time::sleep;

use self::plan::{Blow, Plan, Round};
pub use self::summary::Summary;
use crate::history::{COUNTER, Demands, Failure, Fleet, JOB, Load, Violation, Worker};
use crate::suite::Context;
use crate::{Link, Linked};

const WORKERS: usize = 3;
/// About ten grants a second on each name, so that several soaks can share a small machine.
const PACE: Duration = Duration::from_millis(200);
/// A check reads the whole history, so it is made this many rounds apart, and at the end.
const CHECK_EVERY: usize = 20;
/// One fault in so many may miss, as a link's does when it finds no traffic.
const MISS_RATIO: usize = 5;

/// How long a soak lasts. It ends with the round in which either limit is reached.
///
/// ```no_run
/// use std::time::Duration;
/// use polylock_conformance::soak::Soak;
/// # async fn example(cx: polylock_conformance::suite::Context) -> anyhow::Result<()> {
/// let soak = Soak { duration: Duration::from_secs(3600), faults: 200, lease: cx.lease() };
/// let summary = soak.run(&cx, |news| eprintln!("{news}")).await?;
/// println!("{summary}");
/// assert!(summary.failure.is_none());
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Soak {
    /// The most time.
    pub duration: Duration,
    /// The most faults, counting those that bit.
    pub faults: usize,
    /// The lease of its clients. Faults last up to one and a half.
    pub lease: Duration,
}

/// A worker, and the link that it and its successors connect over.
struct Seat {
    worker: Worker,
    config: String,
    link: Option<Arc<dyn Link>>,
}

struct Run<'a> {
    soak: Soak,
    cx: &'a Context,
    fleet: &'a Fleet,
    progress: &'a dyn Fn(&dyn Display),
    rounds: usize,
    bitten: usize,
}

impl Soak {
    /// Runs it with the seed of `cx`, and tells `progress` of each round and of each fault that
    /// misses. The seed fixes the faults and the load, but not the timing of the machine.
    pub async fn run(self, cx: &Context, progress: impl Fn(&dyn Display)) -> Result<Summary> {
        let fleet = Fleet::new(cx)?;
        let mut run =
            Run { soak: self, cx, fleet: &fleet, progress: &progress, rounds: 0, bitten: 0 };
        let ran = run.all_rounds().await;
        let (findings, failure) = match fleet.judge(ran, run.demands()).await {
            Ok(findings) => (findings, None),
            Err(error) => {
                let failure = error.downcast::<Failure>()?;
                (failure.findings.clone(), Some(failure))
            }
        };
        Ok(Summary::new(&findings, fleet.now(), fleet.history()?, failure))
    }
}

impl Run<'_> {
    async fn all_rounds(&mut self) -> Result<()> {
        let mut plan = Plan::new(&**self.cx.subject(), self.cx.seed(), self.soak.lease);
        let seats = (0..WORKERS).map(|_| self.seat(plan.seed()));
        let mut seats = try_join_all(seats).await?;
        self.fleet.progress().await?;

        let start = self.fleet.now();
        while self.bitten < self.soak.faults && self.fleet.now() - start < self.soak.duration {
            let round = plan.round();
            (self.progress)(&round);
            let (servers, client) = tokio::try_join!(
                self.strike_servers(&round),
                self.strike_client(&round, &mut seats)
            )?;
            self.bitten += servers + usize::from(client);
            self.rounds += 1;
            self.fleet.progress().await?;
            if self.rounds.is_multiple_of(CHECK_EVERY) && self.is_doomed() {
                return Ok(());
            }
        }
        // Its holds are too long to wait for in each round, but an orphan on it must show too.
        self.fleet.grants(JOB, 1).await
    }

    async fn seat(&self, seed: u64) -> Result<Seat> {
        let subject = self.cx.subject();
        let settings = Settings { lease: self.soak.lease, ..self.cx.settings().clone() };
        let (config, link) = if subject.link_faults().is_empty() {
            let config = subject.config(&settings);
            (config.context("the target has no clients in other processes")?, None)
        } else {
            let Linked { client, link } = subject.config_linked(&settings).await?;
            (client, Some(link))
        };
        Ok(Seat { worker: self.worker(&config, seed).await?, config, link })
    }

    async fn worker(&self, config: &str, seed: u64) -> Result<Worker> {
        let worker = self.fleet.start_from("worker", config)?;
        let limit = self.soak.duration.saturating_add(Duration::from_secs(600));
        worker.load(Load { pace: PACE, limit, ..Load::new(seed, self.soak.lease) }).await?;
        Ok(worker)
    }

    /// Returns how many faults bit. One that cannot be injected is on record as a miss.
    async fn strike_servers(&self, round: &Round) -> Result<usize> {
        if round.servers.is_empty() {
            return Ok(0);
        }
        let (start, mut bitten) = (self.fleet.now(), 0);
        for &fault in &round.servers {
            match self.fleet.inject(fault, COUNTER).await {
                Ok(()) => bitten += 1,
                Err(error) => (self.progress)(&format!("{error:#}")),
            }
        }
        sleep((start + round.length).saturating_sub(self.fleet.now())).await;
        self.fleet.heal().await?;
        Ok(bitten)
    }

    /// Returns whether a fault bit.
    async fn strike_client(&self, round: &Round, seats: &mut [Seat]) -> Result<bool> {
        let Some(blow) = round.client else { return Ok(false) };
        let Seat { worker, config, link } = &mut seats[round.victim];
        sleep(round.delay).await;
        let lasting = sleep(round.length);
        Ok(match blow {
            Blow::Kill => {
                worker.kill();
                *worker = self.worker(config, round.seed).await?;
                true
            }
            Blow::Pause => {
                worker.paused(lasting).await;
                true
            }
            Blow::Link(fault) => {
                let link = link.as_deref().context("the worker has no link")?;
                worker.cut_off(link, fault, lasting).await.1
            }
        })
    }

    fn demands(&self) -> Demands {
        let misses = 1 + self.bitten / MISS_RATIO;
        let recovery = Demands::at_least(0, 0).recovery + self.soak.lease * 3;
        Demands { holds: self.rounds.max(1), faults: 1, misses, recovery }
    }

    fn is_doomed(&self) -> bool {
        !self.fleet.findings(&self.demands()).violations.iter().all(Violation::is_shortfall)
    }
}
