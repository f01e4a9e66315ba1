//! Linearizable reads of any number of keys.

use etcd_client::{GetOptions, KeyValue};
use polylock_api::{Name, Result};

use crate::connection::Connection;
use crate::layout::{Revision, Ticket};
use crate::member::header;

/// The keys in one answer, so that a long read holds up nobody's heartbeat.
const PAGE: i64 = 2048;

/// For each page etcd counts all the keys that are left, so pages grow before they outnumber this.
const MOST_PAGES: i64 = 32;

/// How many small calls a session makes at a time.
pub(crate) const AT_ONCE: usize = 32;

/// A whole queue, in order, as it was at one revision.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub revision: Revision,
    pub tickets: Vec<Ticket>,
}

impl Snapshot {
    pub fn new(revision: Revision, keys: Vec<KeyValue>) -> Self {
        Self { revision, tickets: in_queue_order(keys).iter().map(Ticket::read).collect() }
    }
}

/// Reorders what etcd has sorted by key. A sort on the server would hold up its writes.
pub(crate) fn in_queue_order(mut keys: Vec<KeyValue>) -> Vec<KeyValue> {
    keys.sort_by_key(KeyValue::create_revision);
    keys
}

impl Connection {
    pub async fn snapshot(&self, name: &Name) -> Result<Snapshot> {
        let (revision, keys) = self.scan(self.keys.queue(name)).await?;
        Ok(Snapshot::new(revision, keys))
    }

    /// Every key that starts with `prefix`, sorted by key, and the revision that they are of.
    pub async fn scan(&self, prefix: String) -> Result<(Revision, Vec<KeyValue>)> {
        let mut from = prefix.into_bytes();
        let mut end = from.clone();
        // A prefix is ASCII, so this cannot carry.
        end.last_mut().into_iter().for_each(|last| *last += 1);
        let (mut revision, mut limit, mut keys) = (None, PAGE, Vec::new());
        loop {
            let range = GetOptions::new().with_range(end.clone()).with_limit(limit);
            let mut page = self.get(&from, range.with_revision(revision.unwrap_or(0))).await?;
            let revision = *revision.get_or_insert(header(page.header())?.revision());
            limit = limit.max(page.count() / MOST_PAGES);
            from = page.kvs().last().map(|last| [last.key(), b"\0"].concat()).unwrap_or_default();
            keys.append(&mut page.take_kvs());
            if !page.more() || from.is_empty() {
                return Ok((revision, keys));
            }
        }
    }
}
