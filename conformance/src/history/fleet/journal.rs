//! The history of a run while it grows.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use polylock_api::store::{Clock, Moment};
use tokio::sync::watch;

use crate::history::checker::Roster;
use crate::history::record::Stopwatch;
use crate::history::{Event, Record, Who};

#[derive(Clone, Debug)]
pub(super) struct Journal {
    pub clock: Stopwatch,
    pages: watch::Sender<Pages>,
}

#[derive(Debug, Default)]
struct Pages {
    records: Vec<Record>,
    roster: Roster,
}

impl Journal {
    /// The journal of a run that began `age` ago.
    pub fn new(age: Duration) -> Self {
        let origin = Moment(Clock::system().now().0.saturating_sub(age));
        Self { clock: Stopwatch::since(origin), pages: watch::Sender::default() }
    }

    pub fn push(&self, record: Record) {
        self.pages.send_modify(|pages| {
            pages.roster.follow(&record);
            pages.records.push(record);
        });
    }

    /// Records what happens now, and returns the time.
    pub fn note(&self, who: &Who, event: Event) -> Duration {
        let at = self.clock.now();
        self.push(Record { at, who: who.clone(), event });
        at
    }

    /// Where the next record will go, and who is under load until then.
    pub fn mark(&self) -> (usize, Roster) {
        let pages = self.pages.borrow();
        (pages.records.len(), pages.roster.clone())
    }

    /// Shows `find` each record from a mark on, until it has an answer or `limit` has passed.
    pub async fn find<T>(
        &self,
        mut next: usize,
        limit: Duration,
        mut find: impl FnMut(&Record) -> Option<T>,
    ) -> Option<T> {
        let (mut pages, mut found) = (self.pages.subscribe(), None);
        let search = pages.wait_for(|Pages { records, .. }| {
            found =
                records[std::mem::replace(&mut next, records.len())..].iter().find_map(&mut find);
            found.is_some()
        });
        drop(tokio::time::timeout(limit, search).await);
        found
    }

    pub fn read<T>(&self, read: impl FnOnce(&[Record]) -> T) -> T {
        read(&self.pages.borrow().records)
    }

    /// A JSON line for each record, in order of time.
    pub fn lines(&self) -> Result<String> {
        let mut records = self.read(<[Record]>::to_vec);
        records.sort_by_key(|record| record.at);
        records.iter().map(|record| Ok(serde_json::to_string(record)? + "\n")).collect()
    }

    /// Writes the [lines](Self::lines) to a new file.
    pub fn save(&self) -> Result<PathBuf> {
        let file =
            tempfile::Builder::new().prefix("polylock-history-").suffix(".jsonl").tempfile()?;
        std::fs::write(&file, self.lines()?)?;
        Ok(file.keep()?.1)
    }
}
