//! What a session has heard from its shard.
//!
//! A notice is published to the session's channel, and also kept in its mail on the server. Every
//! reply repeats the mail until a later call says that it was heard, so no notice is ever lost.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use polylock_api::store::{Batch, Notices, Outcome, Serial};
use polylock_api::{Name, Result};
use tokio::sync::Notify;

use crate::error::unreadable;
use crate::reply::{Notice, Report, notices};

/// A patrol is not brought forward by less than this, nor planned further off than that.
const SLACK: Duration = Duration::from_millis(5);
const FURTHEST: Duration = Duration::from_secs(3600);

pub(super) struct Inbox {
    notices: Notices,
    heard: AtomicU64,
    /// The tickets that may still be waiting.
    waiting: Mutex<HashMap<Serial, Name>>,
    next_patrol: Mutex<Option<Instant>>,
    replanned: Notify,
}

impl Inbox {
    pub fn new(notices: Notices) -> Self {
        Self {
            notices,
            heard: AtomicU64::new(0),
            waiting: Mutex::default(),
            next_patrol: Mutex::default(),
            replanned: Notify::new(),
        }
    }

    pub fn heard(&self) -> u64 {
        self.heard.load(Ordering::Acquire)
    }

    /// Acts on the report at the start of a reply.
    pub fn take_in<'a>(&self, reply: &'a [u8]) -> Result<Report<'a>> {
        let report = Report::read(reply).ok_or_else(|| unreadable("a session's report"))?;
        self.deliver(report.mail);
        self.heard.fetch_max(report.told, Ordering::Release);
        if let Some(delay) = if report.littered { Some(Duration::ZERO) } else { report.due_in } {
            self.patrol_within(delay);
        }
        Ok(report)
    }

    pub fn deliver(&self, mail: &[u8]) {
        for (notice, serial) in notices(mail) {
            match notice {
                Notice::Granted => self.notices.granted(serial),
                Notice::Removed => self.notices.removed(serial),
            }
            self.waiting.lock().remove(&serial);
        }
    }

    pub fn note_waiters(&self, batch: &Batch, outcomes: &[Outcome]) {
        let mut waiting = self.waiting.lock();
        if !waiting.is_empty() {
            batch.leaves.iter().for_each(|leave| drop(waiting.remove(&leave.serial)));
        }
        let joins = batch.joins.iter().zip(outcomes);
        let queued = joins.filter(|(_, outcome)| matches!(outcome, Outcome::Queued { .. }));
        waiting.extend(queued.map(|(join, _)| (join.serial, join.name.clone())));
    }

    pub fn awaited_names(&self) -> BTreeSet<Name> {
        let mut waiting = self.waiting.lock();
        waiting.shrink_to_fit();
        waiting.values().cloned().collect()
    }

    pub fn patrol_within(&self, delay: Duration) {
        let at = Instant::now() + delay.min(FURTHEST);
        let mut next = self.next_patrol.lock();
        if next.is_none_or(|next| at + SLACK < next) {
            *next = Some(at);
            self.replanned.notify_one();
        }
    }

    pub async fn patrol_is_due(&self) {
        loop {
            let next = *self.next_patrol.lock();
            let Some(next) = next else {
                self.replanned.notified().await;
                continue;
            };
            if tokio::time::timeout_at(next.into(), self.replanned.notified()).await.is_err() {
                *self.next_patrol.lock() = None;
                return;
            }
        }
    }
}
