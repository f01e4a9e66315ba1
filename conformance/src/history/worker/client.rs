//! A worker's client, which reports all that it does.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Write as _};
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use polylock_api::{ErrorKind, Locks, Mode, Name};

use super::register::Register;
use super::watched::Watched;
use crate::history::record::Stopwatch;
use crate::history::{Denial, Event, HoldId, Record, Who};

pub(super) struct Client {
    pub locks: Locks,
    pub clock: Stopwatch,
    who: Who,
    folder: PathBuf,
    registers: Mutex<HashMap<Name, Register>>,
}

impl Client {
    pub fn new(locks: Locks, who: Who, clock: Stopwatch, folder: PathBuf) -> Self {
        Self { locks, clock, who, folder, registers: Mutex::default() }
    }

    pub async fn acquire(
        &self,
        hold: HoldId,
        name: &str,
        mode: Mode,
        timeout: Option<Duration>,
    ) -> Option<Watched<'_>> {
        let acquire = self.locks.acquire(name, mode);
        let answer = match timeout {
            Some(timeout) => acquire.timeout(timeout).await,
            None => acquire.await,
        };
        let why = match answer {
            Ok(guard) => return Some(Watched::new(self, hold, mode, guard)),
            Err(error) => match (error.kind(), timeout) {
                (ErrorKind::Timeout, Some(_)) => Denial::Busy,
                (ErrorKind::Unavailable, Some(_)) => Denial::Unavailable,
                (kind, _) => Denial::Failed(format!("{kind:?}: {error}")),
            },
        };
        self.report(Event::Denied { hold, why });
        None
    }

    pub fn with_register<T>(
        &self,
        name: &str,
        call: impl FnOnce(&mut Register) -> io::Result<T>,
    ) -> anyhow::Result<T> {
        let mut registers = self.registers.lock();
        let register = match registers.entry(Name::new(name)?) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let register = Register::open(&self.folder.join(&*new.key().encoded()))?;
                new.insert(register)
            }
        };
        Ok(call(register)?)
    }

    pub fn report(&self, event: Event) {
        self.report_at(self.clock.now(), event);
    }

    /// One write, which a pipe takes whole or not at all.
    pub fn report_at(&self, at: Duration, event: Event) {
        let record = Record { at, who: self.who.clone(), event };
        let line = serde_json::to_string(&record).expect("numbers and strings serialize") + "\n";
        // It fails only when the parent is gone, and then the end of the orders stops the worker.
        let _ = io::stdout().write_all(line.as_bytes());
    }
}
