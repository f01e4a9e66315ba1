//! A session: a lease, its heartbeat, and what the client keeps about its tickets.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{
    Compare, CompareOp, GetOptions, LeaseKeepAliveStream, LeaseKeeper, PutOptions, Txn, TxnOp,
};
use parking_lot::Mutex;
use polylock_api::store::{
    Batch, FORMAT, Moment, Notices, Outcome, Session, SessionId, check_format,
};
use polylock_api::{Error, ErrorKind, Name, Result};
use tokio::sync::Notify;

use crate::connection::Connection;
use crate::error::{Failure, expired, malformed};
use crate::layout::sequence_value;
use crate::member::{Member, header};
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
    lease_id: i64,
    lease: Duration,
    /// Absent while in use, so that a heartbeat which is given up leaves no reply for the next.
    keeper: Mutex<Option<Keeper>>,
}

/// A stream of keep-alives to one member.
struct Keeper {
    member: Weak<Member>,
    requests: LeaseKeeper,
    replies: LeaseKeepAliveStream,
}

impl EtcdSession {
    pub async fn open(
        connection: Arc<Connection>,
        id: SessionId,
        notices: Notices,
    ) -> Result<Self> {
        let seconds = connection.settings.lease.as_secs_f64().ceil() as i64;
        let grant = connection.call(|member| async move {
            Ok(member.client.lease_client().grant(seconds, None).await?)
        });
        let (grant, ()) = tokio::try_join!(grant, check_stored_format(&connection))?;
        let lease = u32::try_from(grant.ttl()).ok().filter(|&ttl| ttl > 0).ok_or_else(malformed)?;
        let session = Self {
            connection,
            id,
            notices,
            slots: Mutex::default(),
            waits: Mutex::default(),
            orders: Notify::new(),
            due: Notify::new(),
            poked: Notify::new(),
            lease_id: grant.id(),
            lease: Duration::from_secs(lease.into()),
            keeper: Mutex::default(),
        };
        session.connection.txn(|| session.register()).await?;
        Ok(session)
    }

    /// Writes a key that goes when the session does.
    pub fn put(&self, key: String, value: impl Into<Vec<u8>>) -> TxnOp {
        TxnOp::put(key, value, Some(PutOptions::new().with_lease(self.lease_id)))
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
        let stamp = Txn::new()
            .when([Compare::version(keys.format(), CompareOp::Equal, 0)])
            .and_then([TxnOp::put(keys.format(), FORMAT.to_string(), None)]);
        Txn::new().and_then([
            self.put(keys.session(self.id), client),
            self.put(keys.sequence(self.id), sequence_value(0)),
            TxnOp::txn(stamp),
        ])
    }

    /// Returns the Raft term in which the member passed the keep-alive on.
    async fn keep_alive(&self, member: Arc<Member>) -> Result<u64, Failure> {
        let kept = self.keeper.lock().take();
        let mut keeper = match kept.filter(|kept| kept.member.as_ptr() == Arc::as_ptr(&member)) {
            Some(keeper) => keeper,
            None => {
                let (requests, replies) =
                    member.client.lease_client().keep_alive(self.lease_id).await?;
                Keeper { member: Arc::downgrade(&member), requests, replies }
            }
        };
        keeper.requests.keep_alive().await?;
        let reply = keeper.replies.message().await?;
        let reply = reply.ok_or_else(|| Failure::unavailable("the keep-alive stream has ended"))?;
        if reply.ttl() <= 0 {
            return Err(expired().into());
        }
        *self.keeper.lock() = Some(keeper);
        Ok(header(reply.header())?.raft_term())
    }
}

async fn check_stored_format(connection: &Connection) -> Result<()> {
    let key = connection.keys.format();
    let answer = connection.get(key.as_bytes(), GetOptions::new()).await?;
    let Some(stored) = answer.kvs().first() else { return Ok(()) };
    match stored.value_str().ok().and_then(|format| format.parse().ok()) {
        Some(format) => check_format(format),
        None => Err(Error::new(ErrorKind::Backend, format!("the key {key} is not polylock's"))),
    }
}

#[async_trait]
impl Session for EtcdSession {
    fn lease(&self) -> Duration {
        self.lease
    }

    /// A keep-alive bypasses Raft: a deposed leader confirms it, and some versions confirm one for
    /// a revoked lease. A linearizable read after it, in the same term, shows that whoever
    /// confirmed it still led, and that the lease still has its keys.
    async fn renew(&self, sent: Moment) -> Result<Moment> {
        let term = self.connection.call(|member| self.keep_alive(member)).await?;
        let key = self.connection.keys.session(self.id);
        let own = GetOptions::new().with_prefix().with_keys_only().with_limit(1);
        let own = self.connection.get(key.as_bytes(), own).await?;
        if own.kvs().first().is_none_or(|first| first.key() != key.as_bytes()) {
            return Err(expired());
        }
        if own.more() {
            self.poked.notify_one();
        }
        if header(own.header())?.raft_term() != term {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "the leader changed during a heartbeat",
            ));
        }
        Ok(sent)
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
        let revoke = self.connection.call(|member| async move {
            Ok(member.client.lease_client().revoke(self.lease_id).await?)
        });
        match revoke.await {
            Err(error) if error.kind() != ErrorKind::Lost => Err(error),
            _ => Ok(()),
        }
    }
}
