//! Runs worker processes and faults, and has their history judged.

mod claim;
mod failure;
mod journal;
mod process;
mod worker;

use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use polylock_api::{Name, Settings};
use tempfile::TempDir;

pub use self::claim::Claim;
pub use self::failure::Failure;
use self::journal::Journal;
use self::process::Process;
pub use self::worker::Worker;
use super::order::Order;
use super::{COUNTER, Demands, Event, Findings, Hold, Record, Violation, check};
use crate::Fault;
use crate::suite::{Context, Disturbance};

/// How long a fleet waits for anything that must happen.
const PATIENCE: Duration = Duration::from_secs(40);

/// Whom the history says that a server fault happened to.
const SERVERS: &str = "servers";

/// The name that scenarios order holds of. The timeline has the holds of every name that starts with
/// it, of [`COUNTER`], and of the first name with a violation.
pub const STOCK: &str = "stock";

/// The client processes of one run. They may have any configs, and share one history.
///
/// ```
/// use polylock_api::Mode;
/// use polylock_conformance::history::{Demands, Fleet, STOCK};
/// use polylock_conformance::suite::Context;
///
/// async fn a_dead_holder(cx: Context) -> anyhow::Result<()> {
///     let fleet = Fleet::new(&cx)?;
///     let ran = async {
///         let (holder, waiter) = (fleet.start("holder")?, fleet.start("waiter")?);
///         holder.ask(STOCK, Mode::Exclusive).granted().await?;
///         holder.kill();
///         waiter.ask(STOCK, Mode::Exclusive).granted().await.map(drop)
///     };
///     fleet.judge(ran.await, Demands::at_least(2, 1)).await?;
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct Fleet {
    cx: Context,
    journal: Journal,
    registers: TempDir,
    workers: Mutex<Vec<Worker>>,
    /// The server faults that are not healed yet, each with whether it bit.
    injected: Mutex<Vec<(Fault, bool)>>,
}

impl Fleet {
    /// A fleet with no workers yet, whose times are those of `cx`.
    pub fn new(cx: &Context) -> Result<Self> {
        let registers = TempDir::with_prefix("polylock-registers-")?;
        let (journal, (workers, injected)) = (Journal::new(cx.now()), Default::default());
        Ok(Self { cx: cx.clone(), journal, registers, workers, injected })
    }

    /// Starts a client of the subject. It connects in the background, and then follows its orders.
    pub fn start(&self, role: &str) -> Result<Worker> {
        self.start_with(role, self.cx.settings())
    }

    /// Like [`start`](Self::start), with other settings.
    pub fn start_with(&self, role: &str, settings: &Settings) -> Result<Worker> {
        let config = self.cx.subject().config(settings);
        self.start_from(role, &config.context("the subject has no clients in other processes")?)
    }

    /// Like [`start`](Self::start), from the text of any `polylock.toml`.
    pub fn start_from(&self, role: &str, config: &str) -> Result<Worker> {
        let mut workers = self.workers.lock();
        let (who, mark) = (format!("{role}-{}", workers.len() + 1).into(), self.journal.mark().0);
        let process =
            Process::spawn(self.cx.worker()?, &who, self.registers.path(), &self.journal)?;
        process.order(Order::Connect { config: config.into() });
        let worker = Worker::new(who, process, self.journal.clone(), mark);
        workers.push(worker.clone());
        Ok(worker)
    }

    /// The time since the run began.
    pub fn now(&self) -> Duration {
        self.journal.clock.now()
    }

    /// Causes a fault on the servers that keep `name`. It is an error if it did not bite.
    pub async fn inject(&self, fault: Fault, name: &str) -> Result<()> {
        let name = Name::new(name)?;
        self.journal.note(&SERVERS.into(), Event::Injected { fault: Disturbance::Server(fault) });
        let injected = self.cx.subject().inject(fault, self.cx.settings(), &name).await;
        self.injected.lock().push((fault, injected.is_ok()));
        if let Err(error) = &injected {
            self.journal.note(&SERVERS.into(), Event::Logged { line: format!("{error:#}") });
        }
        injected.with_context(|| format!("cannot inject {fault:?}"))
    }

    /// Undoes every fault on the servers.
    pub async fn heal(&self) -> Result<()> {
        self.cx.subject().heal().await.context("cannot heal the servers")?;
        for (fault, bit) in self.injected.lock().drain(..) {
            let healed = Event::Healed { fault: Disturbance::Server(fault), bit };
            self.journal.note(&SERVERS.into(), healed);
        }
        Ok(())
    }

    /// Waits until every worker under load, and every name that they keep busy, has a new grant.
    pub async fn progress(&self) -> Result<()> {
        let (since, (mark, mut left)) = (self.now(), self.journal.mark());
        let struck_off = |record: &Record| {
            if record.at > since {
                left.strike_off(record);
            }
            left.is_empty().then_some(())
        };
        let done = self.journal.find(mark, PATIENCE, struck_off).await;
        done.with_context(|| {
            format!("no progress for {} after {since:.3?}", left.list().join(", "))
        })
    }

    /// Waits for at least `count` more grants of `name`.
    pub async fn grants(&self, name: &str, count: usize) -> Result<()> {
        let grant = |record: &Record| {
            matches!(&record.event, Event::Granted { name: of, .. } if of == name).then_some(())
        };
        for _ in 0..count {
            let granted = self.journal.find(self.journal.mark().0, PATIENCE, grant).await;
            granted.with_context(|| format!("no progress for {name:?}"))?;
        }
        Ok(())
    }

    /// What the history shows so far.
    pub fn findings(&self, demands: &Demands) -> Findings {
        self.journal.read(|history| check(history, demands))
    }

    /// The history so far: a JSON line for each [`Record`], in order of time.
    pub fn history(&self) -> Result<String> {
        self.journal.lines()
    }

    /// Stops the workers, checks the history, and gives the context its figures and timeline.
    ///
    /// It takes the outcome of what `ran`, because a step that failed is often the lesser sign of a
    /// violation. The error is then a [`Failure`].
    pub async fn judge(&self, ran: Result<()>, demands: Demands) -> Result<Findings> {
        let workers = self.workers.lock().clone();
        let stopped = try_join_all(workers.iter().map(Worker::stop)).await;
        let findings = self.findings(&demands);
        self.publish(&findings);
        match ran.and(stopped).err() {
            None if findings.violations.is_empty() => Ok(findings),
            cause => Err(Failure { findings, cause, history: self.journal.save()? }.into()),
        }
    }

    fn publish(&self, findings: &Findings) {
        let Findings { violations, holds, faults, takeover, stall, recovery, .. } = findings;
        let wrong = violations.iter().flat_map(Violation::holds).map(|hold| &hold.name).next();
        let shown = |hold: &&Hold| {
            hold.name.starts_with(STOCK) || hold.name == COUNTER || Some(&hold.name) == wrong
        };
        holds.iter().filter(shown).for_each(|hold| self.cx.record_hold(hold.into()));
        faults.iter().for_each(|&fault| self.cx.record_fault(fault));
        self.cx.measure("holds", holds.len());
        for (name, figure) in [("takeover", takeover), ("stall", stall), ("recovery", recovery)] {
            figure.inspect(|&time| self.cx.measure(name, time));
        }
    }
}
