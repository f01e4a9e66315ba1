//! One acquisition that a scenario has ordered.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};

use super::{PATIENCE, Worker};
use crate::history::order::{Order, Step};
use crate::history::{Denial, Event, HoldId, Record, Release, Write};

/// A worker's acquisition, and then its guard. Times count from the start of the run.
#[derive(Debug)]
pub struct Claim {
    worker: Worker,
    hold: HoldId,
    name: String,
    /// Where its records begin in the journal.
    mark: usize,
}

impl Claim {
    pub(super) fn new(worker: Worker, hold: HoldId, name: &str, mark: usize) -> Self {
        Self { worker, hold, name: name.into(), mark }
    }

    /// Has the worker update the register and release, as soon as it is granted.
    #[must_use]
    pub fn in_passing(self) -> Self {
        self.then(Step::Write);
        self.then(Step::Release);
        self
    }

    /// Waits for the acquisition to end, and says when it did and why it was denied, if it was.
    pub async fn answer(&self) -> Result<(Duration, Option<Denial>)> {
        self.find("was not granted", |Record { at, event, .. }| match event {
            Event::Granted { hold, .. } => Some((*hold, (*at, None))),
            Event::Denied { hold, why } => Some((*hold, (*at, Some(why.clone())))),
            _ => None,
        })
        .await
    }

    /// Waits for the grant, and says when it came.
    pub async fn granted(&self) -> Result<Duration> {
        match self.answer().await? {
            (at, None) => Ok(at),
            (_, Some(why)) => {
                Err(anyhow!("{} was denied {:?}: {why:?}", self.worker.who(), self.name))
            }
        }
    }

    /// Waits until the guard is renewed after `time`, or lost, and says whether it was renewed.
    pub async fn outlasts(&self, time: Duration) -> Result<bool> {
        self.find("had no news of", |record| match record.event {
            Event::Vouched { hold, .. } if record.at > time => Some((hold, true)),
            Event::Lost { hold } => Some((hold, false)),
            _ => None,
        })
        .await
    }

    /// Has the worker update the register once, whether or not it still holds the lock.
    pub async fn write(&self) -> Result<Write> {
        self.granted().await?;
        let asked = self.worker.now();
        self.then(Step::Write);
        self.find("did not write under", |record| match record.event {
            Event::Wrote { hold, write, .. } if record.at > asked => Some((hold, write)),
            _ => None,
        })
        .await
    }

    /// Has the worker release the lock if it has not, and says what the release returned.
    pub async fn release(&self) -> Result<Release> {
        self.granted().await?;
        self.then(Step::Release);
        self.find("did not release", |record| match record.event {
            Event::Released { hold, outcome } => Some((hold, outcome)),
            _ => None,
        })
        .await
    }

    fn then(&self, step: Step) {
        self.worker.order(Order::Then(self.hold, step));
    }

    async fn find<T>(
        &self,
        lack: &str,
        find: impl Fn(&Record) -> Option<(HoldId, T)>,
    ) -> Result<T> {
        let own = |record: &Record| find(record).filter(|(hold, _)| *hold == self.hold);
        let found = self.worker.find(self.mark, PATIENCE, own).await.map(|(_, found)| found);
        let who = self.worker.who();
        found.with_context(|| format!("{who} {lack} {:?} within {PATIENCE:?}", self.name))
    }
}
