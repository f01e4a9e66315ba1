//! One client process, as a scenario drives it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result};
use polylock_api::Mode;
use rustix::process::Signal;

use super::journal::Journal;
use super::process::Process;
use super::{Claim, PATIENCE};
use crate::history::order::Order;
use crate::history::{Event, Load, Record, Who};
use crate::suite::Disturbance;
use crate::{Link, LinkFault};

/// A client process of a [`Fleet`](super::Fleet). Orders are queued, so none of them waits.
#[derive(Clone, Debug)]
pub struct Worker(Arc<Handle>);

#[derive(Debug)]
struct Handle {
    who: Who,
    process: Process,
    journal: Journal,
    /// Where its records begin in the journal.
    mark: usize,
    holds: AtomicU64,
}

impl Worker {
    pub(super) fn new(who: Who, process: Process, journal: Journal, mark: usize) -> Self {
        Self(Arc::new(Handle { who, process, journal, mark, holds: AtomicU64::new(0) }))
    }

    /// Its label in the history.
    pub fn who(&self) -> &Who {
        &self.0.who
    }

    /// Waits until it has a client. If it is refused one, the error has its words.
    pub async fn connected(&self) -> Result<()> {
        let mut said = Vec::new();
        let connected = self.find(self.0.mark, PATIENCE, |record| match &record.event {
            Event::Connected => Some(true),
            Event::Exited { .. } => Some(false),
            Event::Logged { line } => {
                said.push(line.clone());
                None
            }
            _ => None,
        });
        let connected = connected.await.filter(|&connected| connected).map(drop);
        connected.with_context(|| format!("{} did not connect: {}", self.who(), said.join("\n")))
    }

    /// Starts a load, and returns once it runs.
    pub async fn load(&self, load: Load) -> Result<()> {
        self.order(Order::Load(load));
        self.connected().await?;
        let loading = |record: &Record| matches!(record.event, Event::Loading { .. }).then_some(());
        let loading = self.find(self.0.mark, PATIENCE, loading).await;
        loading.with_context(|| format!("{} did not start its load", self.who()))
    }

    /// Asks for a lock, and waits its turn for it.
    pub fn ask(&self, name: &str, mode: Mode) -> Claim {
        self.acquire(name, mode, None)
    }

    /// Asks for a lock, and gives up after `timeout`. Zero asks once.
    pub fn ask_within(&self, name: &str, mode: Mode, timeout: Duration) -> Claim {
        self.acquire(name, mode, Some(timeout))
    }

    fn acquire(&self, name: &str, mode: Mode, timeout: Option<Duration>) -> Claim {
        let hold = self.0.holds.fetch_add(1, Ordering::Relaxed);
        let claim = Claim::new(self.clone(), hold, name, self.0.journal.mark().0);
        self.order(Order::Acquire { hold, name: name.into(), mode, timeout });
        claim
    }

    /// Kills it as `kill -9` does, and returns the time.
    pub fn kill(&self) -> Duration {
        let at = self.note(Event::Killed);
        self.0.process.signal(Signal::KILL);
        self.0.process.dismiss();
        at
    }

    /// Keeps it stopped by a signal while `meanwhile` runs.
    pub async fn paused<T>(&self, meanwhile: impl Future<Output = T>) -> T {
        let signal = |signal| self.0.process.signal(signal);
        let (begin, end) = (|| _ = signal(Signal::STOP), || signal(Signal::CONT));
        self.suffer(Disturbance::PauseClient, begin, meanwhile, end).await.0
    }

    /// Keeps a fault on its `link` while `meanwhile` runs, and says whether it bit.
    pub async fn cut_off<T>(
        &self,
        link: &dyn Link,
        fault: LinkFault,
        meanwhile: impl Future<Output = T>,
    ) -> (T, bool) {
        self.suffer(Disturbance::Link(fault), || link.fail(fault), meanwhile, || link.heal()).await
    }

    async fn suffer<T>(
        &self,
        fault: Disturbance,
        begin: impl FnOnce(),
        meanwhile: impl Future<Output = T>,
        end: impl FnOnce() -> bool,
    ) -> (T, bool) {
        self.note(Event::Injected { fault });
        begin();
        let output = meanwhile.await;
        let bit = end();
        self.note(Event::Healed { fault, bit });
        (output, bit)
    }

    /// Has it drop its guards, close its client and exit, and waits until it is gone.
    pub async fn stop(&self) -> Result<()> {
        if self.0.process.dismiss() {
            self.note(Event::Stopping);
        }
        let exit = |record: &Record| matches!(record.event, Event::Exited { .. }).then_some(());
        let exited = self.find(self.0.mark, PATIENCE, exit).await;
        exited.with_context(|| format!("{} did not exit", self.who()))
    }

    pub(super) fn now(&self) -> Duration {
        self.0.journal.clock.now()
    }

    pub(super) fn order(&self, order: Order) {
        self.0.process.order(order);
    }

    pub(super) async fn find<T>(
        &self,
        mark: usize,
        limit: Duration,
        mut find: impl FnMut(&Record) -> Option<T>,
    ) -> Option<T> {
        let own = |record: &Record| (record.who == *self.who()).then(|| find(record))?;
        self.0.journal.find(mark, limit, own).await
    }

    fn note(&self, event: Event) -> Duration {
        self.0.journal.note(self.who(), event)
    }
}
