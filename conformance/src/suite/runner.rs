//! Runs scenarios on targets, as many at a time as is safe.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use futures_util::future::join_all;
use polylock_api::{Capabilities, Settings};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::attempt::{attempt, panicked};
use super::context::new_settings;
use super::gate::Gate;
use super::scenario::Offer;
use super::{Context, Evidence, Outcome, Results, Scenario, Target, Tested, Verdict};
use crate::Subject;

/// The most scenarios that one target's servers bear at a time, on any machine.
const PER_TARGET: usize = 12;

/// How long a target that has started may take to admit its first client.
const FIRST_CLIENT: Duration = Duration::from_secs(60);

/// How to run scenarios.
///
/// Targets run side by side, and so do the scenarios of one target, each in a namespace of its own.
/// Those that break servers come last, one at a time.
///
/// ```
/// use std::sync::Arc;
/// use polylock_api::{DistributedLock, MemoryLock, Settings, async_trait};
/// use polylock_conformance::Subject;
/// use polylock_conformance::suite::{Runner, Scenario, Target};
///
/// struct Lone;
///
/// #[async_trait]
/// impl Subject for Lone {
///     async fn connect(&self, _: &Settings) -> anyhow::Result<Arc<dyn DistributedLock>> {
///         Ok(Arc::new(MemoryLock::new()))
///     }
/// }
///
/// const ONE: Scenario = Scenario::new("one-lock", "A free name is granted.", |cx| {
///     Box::pin(async move { Ok(cx.client().await?.lock("a").await?.release().await?) })
/// });
///
/// # #[tokio::main] async fn main() {
/// let target = Target::new("lone", || async { Ok(Lone) });
/// let results = Runner::new(7).run(&[target], &[ONE], |_| ()).await;
/// assert_eq!(results.tally().passed, 1);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Runner {
    seed: u64,
    worker: Option<PathBuf>,
    jobs: Option<NonZeroUsize>,
}

/// What the targets of one run share.
struct Shared<'a> {
    runner: &'a Runner,
    gate: Gate,
    progress: &'a (dyn Fn(&Verdict) + Sync),
}

/// A target that has started and has admitted a client.
struct Started {
    subject: Arc<dyn Subject>,
    capabilities: Capabilities,
    server: Option<String>,
    processes: bool,
    /// The first client of a namespace has to wait, as on Redis.
    slow_to_open: bool,
}

impl Runner {
    /// A runner whose scenarios draw their random choices from `seed`.
    pub fn new(seed: u64) -> Self {
        Self { seed, worker: None, jobs: None }
    }

    /// Gives the path of the `polylock-conformance` binary, without which no scenario has client
    /// processes.
    #[must_use]
    pub fn worker(self, binary: impl Into<PathBuf>) -> Self {
        Self { worker: Some(binary.into()), ..self }
    }

    /// Runs at most `jobs` scenarios at a time over all targets, however idle the machine is.
    #[must_use]
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs: Some(jobs), ..self }
    }

    /// Runs every scenario on every target, and tells `progress` of each verdict as it comes. On a
    /// target that does not start, every scenario fails.
    pub async fn run(
        &self,
        targets: &[Target],
        scenarios: &[Scenario],
        progress: impl Fn(&Verdict) + Sync,
    ) -> Results {
        let plan: Vec<_> = targets.iter().map(|it| (it.clone(), scenarios.to_vec())).collect();
        self.run_plan(&plan, progress).await
    }

    /// Like [`run`](Self::run), with other scenarios for each target.
    pub async fn run_plan(
        &self,
        plan: &[(Target, Vec<Scenario>)],
        progress: impl Fn(&Verdict) + Sync,
    ) -> Results {
        let start = Instant::now();
        let shared = Shared { runner: self, gate: Gate::new(self.jobs), progress: &progress };
        // All start before any runs: a server that is starting takes the cores from heartbeats.
        let started = join_all(plan.iter().map(|(target, _)| self.start(target))).await;
        let runs =
            plan.iter().zip(started).map(|((it, all), started)| shared.run(it, started, all));
        let (targets, verdicts): (_, Vec<_>) = join_all(runs).await.into_iter().unzip();
        Results { seed: self.seed, time: start.elapsed(), targets, results: verdicts.concat() }
    }

    /// Runs one scenario on a subject that is running already.
    pub async fn run_one(&self, name: &str, subject: Arc<dyn Subject>, it: Scenario) -> Verdict {
        let target = Target::erased(name, move || std::future::ready(Ok(subject.clone())));
        self.run(&[target], &[it], |_| ()).await.results.swap_remove(0)
    }

    async fn start(&self, target: &Target) -> Result<Started> {
        let (starting, worker) = (target.start(), self.worker.is_some());
        let started = tokio::spawn(async move {
            let subject = starting.await?;
            let (settings, lease, start) =
                (new_settings(&*subject), subject.lease(), Instant::now());
            let connected = timeout(FIRST_CLIENT, subject.connect(&settings)).await;
            let client = connected.context("connecting does not end")?.context("cannot connect")?;
            let slow_to_open = start.elapsed() >= lease;
            let server = match (subject.version(), client.admin()) {
                (None, Some(admin)) => admin.inspect().await.ok().map(|found| found.server),
                (version, _) => version,
            };
            let _ = timeout(lease, client.close()).await;
            let processes = worker && subject.config(&settings).is_some();
            let capabilities = client.capabilities();
            Ok(Started { subject, capabilities, server, processes, slow_to_open })
        });
        started.await.unwrap_or_else(|error| Err(panicked(error)))
    }
}

impl Shared<'_> {
    async fn run(
        &self,
        target: &Target,
        started: Result<Started>,
        scenarios: &[Scenario],
    ) -> (Tested, Vec<Verdict>) {
        // One heavy scenario at a time, so that those that wait for a core take no other's share.
        let (share, heavy) = (Semaphore::new(PER_TARGET), Semaphore::new(1));
        let one = async |(index, scenario): (usize, &Scenario)| {
            let _heavy = if scenario.heavy { heavy.acquire().await.ok() } else { None };
            let _share = share.acquire().await;
            (index, self.judge(target, &started, *scenario).await)
        };
        let (alone, together): (Vec<_>, Vec<_>) =
            scenarios.iter().enumerate().partition(|(_, scenario)| scenario.breaks_servers());
        let mut verdicts = join_all(together.into_iter().map(&one)).await;
        for scenario in alone {
            verdicts.push(one(scenario).await);
        }
        verdicts.sort_by_key(|(index, _)| *index);

        let tested = Tested {
            name: target.name().to_owned(),
            server: started.as_ref().ok().and_then(|it| it.server.clone()),
            lease: started.as_ref().map_or(Duration::ZERO, |it| it.subject.lease()),
        };
        // Stopping servers blocks.
        let _ = tokio::task::spawn_blocking(move || drop(started)).await;
        (tested, verdicts.into_iter().map(|(_, verdict)| verdict).collect())
    }

    async fn judge(&self, target: &Target, on: &Result<Started>, scenario: Scenario) -> Verdict {
        let not_run = |outcome| (outcome, Duration::ZERO, Evidence::default());
        let (outcome, time, evidence) = match on {
            Err(error) => not_run(Outcome::Fail(format!("the target did not start: {error:#}"))),
            Ok(started) => match scenario.unsupported(&started.offer()) {
                Some(reason) => not_run(Outcome::Unsupported(reason)),
                None => self.attempt(started, scenario).await,
            },
        };
        let (target, shows) = (target.name().to_owned(), scenario.shows());
        let verdict = Verdict { target, scenario: scenario.name(), shows, outcome, time, evidence };
        (self.progress)(&verdict);
        verdict
    }

    async fn attempt(&self, on: &Started, scenario: Scenario) -> (Outcome, Duration, Evidence) {
        let settings = new_settings(&*on.subject);
        if on.slow_to_open {
            // Outside the gate, which would take the wait for an idle machine. If it fails, the
            // scenario's own clients will say why.
            let _ = timeout(FIRST_CLIENT, open(&*on.subject, &settings)).await;
        }
        let _place = self.gate.enter(scenario.heavy).await;
        let Runner { seed, worker, .. } = self.runner;
        let cx = Context::on(scenario.kind, settings, on.subject.clone(), *seed, worker.clone());
        let (result, time, evidence) = attempt(scenario, cx).await;
        let outcome = result.map_or_else(|e| Outcome::Fail(format!("{e:#}")), |()| Outcome::Pass);
        (outcome, time, evidence)
    }
}

impl Started {
    fn offer(&self) -> Offer<'_> {
        let Self { subject, capabilities, processes, .. } = self;
        Offer { subject: &**subject, capabilities: *capabilities, processes: *processes }
    }
}

/// Connects and closes one client, so that those after it find the namespace ready.
async fn open(subject: &dyn Subject, settings: &Settings) -> Result<()> {
    Ok(subject.connect(settings).await?.close().await?)
}
