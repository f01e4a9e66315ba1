//! A session's lease: its heartbeat, and the move to a new one after each election.
//!
//! A leader that wakes from a stall may revoke every lease that has run out in its own view, though
//! its successor has renewed them since. It cannot revoke one that it never knew. So a heartbeat
//! counts only while all the session's keys are on a lease of the present Raft term. Until they
//! are, the last heartbeat that counted stands, and no leader revokes before that runs out.

use std::sync::{Arc, Weak};
use std::time::Duration;

use etcd_client::{
    Compare, CompareOp, GetOptions, LeaseKeepAliveStream, LeaseKeeper, PutOptions, Txn, TxnOp,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use polylock_api::{Error, ErrorKind, Result};

use crate::batch::{GROUP, grouped};
use crate::connection::Connection;
use crate::error::{Failure, expired, malformed};
use crate::member::{Member, header};
use crate::session::EtcdSession;

/// How many keys one transaction moves, and how many such transactions are under way at a time.
const MOVED_AT_ONCE: usize = 4 * GROUP;
const MOVES_AT_ONCE: usize = 4;

pub(crate) type LeaseId = i64;
pub(crate) type Term = u64;

#[derive(Clone)]
pub(crate) struct Lease {
    pub id: LeaseId,
    pub length: Duration,
    /// No leader of an earlier term knows it.
    term: Term,
    /// The leases that may still have keys of the session, oldest first.
    former: Vec<LeaseId>,
}

/// A stream of one lease's keep-alives to one member.
pub(crate) struct Keeper {
    member: Weak<Member>,
    requests: LeaseKeeper,
    replies: LeaseKeepAliveStream,
}

impl Connection {
    /// Grants a lease of at least `length`, given the term of an earlier answer.
    pub async fn grant(&self, length: Duration, term: Term) -> Result<Lease> {
        let seconds = length.as_secs_f64().ceil() as i64;
        let grant = self.call(|member| async move {
            Ok(member.client.lease_client().grant(seconds, None).await?)
        });
        let grant = grant.await?;
        let ttl = u32::try_from(grant.ttl()).ok().filter(|&ttl| i64::from(ttl) >= seconds);
        let length = Duration::from_secs(ttl.ok_or_else(malformed)?.into());
        Ok(Lease { id: grant.id(), length, term, former: Vec::new() })
    }
}

impl EtcdSession {
    /// A keep-alive bypasses Raft: a deposed leader confirms it, and some versions confirm one for
    /// a revoked lease. A linearizable read after it, in the same term, shows that whoever
    /// confirmed it still led, and that the lease still has its keys.
    pub async fn heartbeat(&self) -> Result<()> {
        let lease = self.lease.lock().clone();
        let confirmed_in = self.connection.call(|member| self.keep_alive(member, lease.id)).await?;
        let term = self.read_own_key().await?;
        if term != lease.term {
            let former = [&lease.former[..], &[lease.id]].concat();
            let new = self.connection.grant(self.length, term).await?;
            *self.lease.lock() = Lease { former, ..new };
        } else if confirmed_in != term {
            return Err(Error::new(ErrorKind::Unavailable, "the leader has changed"));
        }
        self.move_keys().await
    }

    pub async fn revoke(&self) -> Result<()> {
        let Lease { id, former, .. } = self.lease.lock().clone();
        for id in former.into_iter().chain([id]) {
            let revoke = self
                .connection
                .call(|member| async move { Ok(member.client.lease_client().revoke(id).await?) });
            match revoke.await {
                Err(error) if error.kind() != ErrorKind::Lost => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Holds while the session's keys belong on this lease. Every put of one is conditional on it,
    /// so none that arrives late can go to a former lease.
    pub fn is_on(&self, lease: LeaseId) -> Compare {
        Compare::lease(self.connection.keys.sequence(self.id), CompareOp::Equal, lease)
    }

    /// Returns the term in which the member passed the keep-alive on.
    async fn keep_alive(&self, member: Arc<Member>, lease: LeaseId) -> Result<Term, Failure> {
        let kept = self.keeper.lock().take();
        let fits = |kept: &Keeper| {
            kept.member.as_ptr() == Arc::as_ptr(&member) && kept.requests.id() == lease
        };
        let mut keeper = match kept.filter(fits) {
            Some(keeper) => keeper,
            None => {
                let (requests, replies) = member.client.lease_client().keep_alive(lease).await?;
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

    /// Returns the term in which the key was found.
    async fn read_own_key(&self) -> Result<Term> {
        let key = self.connection.keys.session(self.id);
        let own = GetOptions::new().with_prefix().with_keys_only().with_limit(1);
        let own = self.connection.get(key.as_bytes(), own).await?;
        if own.kvs().first().is_none_or(|first| first.key() != key.as_bytes()) {
            return Err(expired());
        }
        if own.more() {
            self.poked.notify_one();
        }
        Ok(header(own.header())?.raft_term())
    }

    /// Empties the former leases, and leaves them to run out. A key keeps its create revision, so
    /// a ticket keeps its place and its token.
    async fn move_keys(&self) -> Result<()> {
        let Lease { id, former, .. } = self.lease.lock().clone();
        if former.is_empty() {
            return Ok(());
        }
        let keys = &self.connection.keys;
        for &old in &former {
            let switch = || [attach(keys.sequence(self.id).as_bytes(), id)];
            self.connection.txn(|| Txn::new().when([self.is_on(old)]).and_then(switch())).await?;
        }
        let tickets = (self.slots.lock().taken())
            .map(|(name, slot)| keys.ticket(name, self.id, slot).into_bytes())
            .collect();
        self.attach_all(tickets, id).await?;
        // A note goes on the lease of its ticket, so from here on none is left behind.
        let (_, own) = self.connection.scan(keys.session(self.id)).await?;
        own.first().ok_or_else(expired)?;
        self.attach_all(own.iter().map(|own| own.key().to_vec()).collect(), id).await?;
        self.lease.lock().former.clear();
        Ok(())
    }

    /// Moves those of `keys` that exist.
    async fn attach_all(&self, keys: Vec<Vec<u8>>, lease: LeaseId) -> Result<()> {
        let if_there = |key: &Vec<u8>| {
            let is_there = Compare::version(key.clone(), CompareOp::Greater, 0);
            TxnOp::txn(Txn::new().when([is_there]).and_then([attach(key, lease)]))
        };
        let chunks = stream::iter(keys.chunks(MOVED_AT_ONCE)).map(Ok);
        let moves = chunks.try_for_each_concurrent(MOVES_AT_ONCE, |keys| async move {
            let ops = || grouped(keys.iter().map(if_there).collect());
            let txn = || Txn::new().when([self.is_on(lease)]).and_then(ops());
            self.connection.txn(txn).await?.succeeded().then_some(()).ok_or_else(moving)
        });
        moves.await
    }
}

fn attach(key: &[u8], lease: LeaseId) -> TxnOp {
    TxnOp::put(key, "", Some(PutOptions::new().with_ignore_value().with_lease(lease)))
}

/// Writes a key that goes when the lease does.
pub(crate) fn put(key: String, value: impl Into<Vec<u8>>, lease: LeaseId) -> TxnOp {
    TxnOp::put(key, value, Some(PutOptions::new().with_lease(lease)))
}

pub(crate) fn moving() -> Error {
    Error::new(ErrorKind::Unavailable, "the session is moving to a new lease")
}
