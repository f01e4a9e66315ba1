//! A session: a lease, and what the client keeps about its tickets.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{Compare, CompareOp, GetOptions, Txn, TxnOp};
use parking_lot::Mutex;
use polylock_api::store::{
    Batch, FORMAT, Moment, Notices, Outcome, Session, SessionId, check_format,
};
use polylock_api::{Error, ErrorKind, Name, Result};
use tokio::sync::Notify;

use crate::connection::Connection;
use crate::layout::sequence_value;
use crate::lease::{Keeper, Lease, Term, put};
use crate::member::header;
use crate::slots::Slots;
use crate::view::{News, View};
use crate::waits::Waits;

pub(crate) struct EtcdSession {
    pub connection: Arc<Connection>,
    pub id: SessionId,
    pub notices: Notices,
    pub slots: Mutex<Slots>,
    pub waits: Mutex<Waits>,
    /// Signals that `waits` has orders for the watch stream.
    pub orders: Notify,
    /// Signals that `waits` has queues that are due to be read.
    pub due: Notify,
    /// Signals that the session's own keys may have changed.
    pub poked: Notify,
    pub lease: Mutex<Lease>,
    /// That of the first lease. No later one is shorter.
    pub length: Duration,
    /// Absent while in use, so that a heartbeat which is given up leaves no reply for the next.
    pub keeper: Mutex<Option<Keeper>>,
}

impl EtcdSession {
    pub async fn open(
        connection: Arc<Connection>,
        id: SessionId,
        notices: Notices,
    ) -> Result<Self> {
        let term = check_stored_format(&connection).await?;
        let lease = connection.grant(connection.settings.lease, term).await?;
        let session = Self {
            connection,
            id,
            notices,
            slots: Mutex::default(),
            waits: Mutex::default(),
            orders: Notify::new(),
            due: Notify::new(),
            poked: Notify::new(),
            length: lease.length,
            lease: Mutex::new(lease),
            keeper: Mutex::default(),
        };
        session.connection.txn(|| session.register()).await?;
        Ok(session)
    }

    /// Changes the view of a queue, if there is one, and acts on what follows.
    pub fn update(&self, name: &Name, change: impl FnOnce(&mut View)) {
        let news = self.waits.lock().update(name, change);
        news.into_iter().for_each(|news| self.tell(news));
        self.rouse();
    }

    pub fn tell(&self, news: News) {
        match news {
            News::Granted(serial) => self.notices.granted(serial),
            News::Removed(serial) => {
                self.slots.lock().free(serial);
                self.notices.removed(serial);
            }
        }
    }

    /// Wakes the listener for whatever work `waits` has.
    pub fn rouse(&self) {
        let waits = self.waits.lock();
        if !waits.orders.is_empty() {
            self.orders.notify_one();
        }
        if !waits.due.is_empty() {
            self.due.notify_one();
        }
    }

    fn register(&self) -> Txn {
        let Connection { keys, settings, .. } = &*self.connection;
        let client = serde_json::to_vec(&settings.client).expect("a client always serializes");
        let lease = self.lease.lock().id;
        let stamp = Txn::new()
            .when([Compare::version(keys.format(), CompareOp::Equal, 0)])
            .and_then([TxnOp::put(keys.format(), FORMAT.to_string(), None)]);
        Txn::new().and_then([
            put(keys.session(self.id), client, lease),
            put(keys.sequence(self.id), sequence_value(0), lease),
            TxnOp::txn(stamp),
        ])
    }
}

/// Returns the term in which it was read.
async fn check_stored_format(connection: &Connection) -> Result<Term> {
    let key = connection.keys.format();
    let answer = connection.get(key.as_bytes(), GetOptions::new()).await?;
    if let Some(stored) = answer.kvs().first() {
        let foreign = || Error::new(ErrorKind::Backend, format!("the key {key} is not polylock's"));
        let format = stored.value_str().ok().and_then(|format| format.parse().ok());
        check_format(format.ok_or_else(foreign)?)?;
    }
    Ok(header(answer.header())?.raft_term())
}

#[async_trait]
impl Session for EtcdSession {
    fn lease(&self) -> Duration {
        self.length
    }

    async fn renew(&self, sent: Moment) -> Result<Moment> {
        self.heartbeat().await.map(|()| sent)
    }

    async fn apply(&self, batch: &Batch, resent: bool) -> Result<Vec<Outcome>> {
        self.commit(batch, resent).await
    }

    async fn listen(&self) -> Error {
        tokio::select! {
            never = self.watch() => match never {},
            never = self.read_queues() => match never {},
            never = self.sweep() => match never {},
            ended = self.read_notes() => ended,
        }
    }

    async fn close(&self) -> Result<()> {
        self.revoke().await
    }
}
