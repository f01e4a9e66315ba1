//! One batch as one transaction: delete the leaves, look at each queue, put the joins.
//!
//! It runs only while the session's stored sequence is below its own, and a batch that joins raises
//! that. So a repeat queues nothing, and a late leave cannot hit a later ticket under the same key.

mod outcomes;

use std::collections::{HashMap, HashSet};

use etcd_client::{Compare, CompareOp, GetOptions, Txn, TxnOp, TxnOpResponse, TxnResponse};
use futures_util::future::try_join_all;
use polylock_api::store::{Batch, Claim, Join, Outcome, Serial};
use polylock_api::{Error, ErrorKind, Mode, Name, Result};

use crate::connection::Connection;
use crate::error::{expired, malformed};
use crate::layout::{sequence_value, ticket_value};
use crate::lease::{moving, put};
use crate::read::AT_ONCE;
use crate::session::EtcdSession;

/// etcd allows 128 operations, which a transaction shares with any one that is nested in it.
pub(crate) const GROUP: usize = 64;

/// The longest queue that a join reads. All of etcd's writes wait while it does.
const GLANCE: usize = 64;

/// A batch with its keys chosen.
struct Plan<'a> {
    batch: &'a Batch,
    leaves: Vec<(Serial, String)>,
    runs: Vec<Run<'a>>,
}

/// A batch's joins of one name, each with its index in the batch and its key.
struct Run<'a> {
    name: &'a Name,
    joins: Vec<(usize, &'a Join, String)>,
    look: Look,
}

/// How much of a queue a transaction reads.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Look {
    /// The session knows it to be long, and its view will tell when to read it.
    Nothing,
    Glance,
    /// A try needs its answer now, and this one may fit beside any number of holders.
    All,
    /// Exclusive tries, of which the first joins only if the queue is empty. If those that fail
    /// had tickets for a moment, clients that keep trying would fail each other on a free name.
    Vacancy,
}

impl Run<'_> {
    fn is_only_exclusive_tries(&self) -> bool {
        self.joins.iter().all(|(_, join, _)| !join.waits && join.mode == Mode::Exclusive)
    }
}

impl EtcdSession {
    pub async fn commit(&self, batch: &Batch, resent: bool) -> Result<Vec<Outcome>> {
        let plan = self.plan(batch);
        let mut outcomes = vec![Outcome::Removed; batch.joins.len()];
        match self.connection.txn(|| self.transaction(&plan)).await {
            Ok(answer) if answer.succeeded() => self.place(&plan, &answer, &mut outcomes)?,
            Ok(answer) => {
                check_applied(batch, &answer)?;
                self.recover(&plan, &mut outcomes).await?;
            }
            Err(error) if error.kind() == ErrorKind::LimitExceeded => {
                outcomes.fill(self.refuse(&plan, resent, error).await?);
            }
            Err(error) => return Err(error),
        }
        let mut slots = self.slots.lock();
        batch.leaves.iter().for_each(|leave| slots.free(leave.serial));
        for (join, outcome) in batch.joins.iter().zip(&outcomes) {
            if let Outcome::Busy | Outcome::Removed | Outcome::Refused(_) = outcome {
                slots.free(join.serial);
            }
        }
        Ok(outcomes)
    }

    fn plan<'a>(&self, batch: &'a Batch) -> Plan<'a> {
        for leave in &batch.leaves {
            self.update(&leave.name, |view| view.leave(leave.serial));
        }
        let (mut slots, waits) = (self.slots.lock(), self.waits.lock());
        let key = |name, slot| self.connection.keys.ticket(name, self.id, slot);
        let leaves = (batch.leaves.iter())
            .filter_map(|leave| Some((leave.serial, key(&leave.name, slots.get(leave.serial)?))))
            .collect();
        let mut runs = HashMap::with_capacity(batch.joins.len());
        for (index, join @ Join { name, .. }) in batch.joins.iter().enumerate() {
            let look = match (join.waits, join.mode) {
                (true, _) if waits.view(name).is_some_and(|v| v.len() > GLANCE) => Look::Nothing,
                (true, _) | (false, Mode::Exclusive) => Look::Glance,
                (false, _) => Look::All,
            };
            let run = runs.entry(name).or_insert(Run { name, joins: Vec::new(), look });
            run.look = run.look.max(look);
            run.joins.push((index, join, key(name, slots.take(name, join.serial))));
        }
        // etcd compares with the state before the transaction, in which the leaves are still queued.
        let left: HashSet<_> = batch.leaves.iter().map(|leave| &leave.name).collect();
        for run in runs.values_mut() {
            if run.is_only_exclusive_tries() && !left.contains(run.name) {
                run.look = Look::Vacancy;
            }
        }
        Plan { batch, leaves, runs: runs.into_values().collect() }
    }

    fn transaction(&self, Plan { batch, leaves, runs }: &Plan<'_>) -> Txn {
        let Connection { keys, settings, .. } = &*self.connection;
        let lease = self.lease.lock().id;
        let mut ops = Vec::with_capacity(leaves.len() + runs.len() + batch.joins.len() + 1);
        ops.extend(leaves.iter().map(|(_, key)| TxnOp::delete(key.as_str(), None)));
        for Run { name, joins, look } in runs {
            let mut puts = joins.iter().map(|(_, join, key)| {
                let claim = Claim::new(batch, join, &settings.client);
                put(key.clone(), ticket_value(join.serial, claim), lease)
            });
            let (queue, all) = (keys.queue(name), GetOptions::new().with_prefix());
            match look {
                Look::Nothing => {}
                Look::Glance => ops.push(TxnOp::get(queue, Some(all.with_limit(GLANCE as i64)))),
                Look::All => ops.push(TxnOp::get(queue, Some(all))),
                Look::Vacancy => {
                    let is_empty = Compare::version(queue, CompareOp::Equal, 0).with_prefix();
                    let first = Vec::from_iter(puts.next());
                    ops.push(TxnOp::txn(Txn::new().when([is_empty]).and_then(first)));
                    continue;
                }
            }
            ops.extend(puts);
        }
        let mut ops = grouped(ops);
        let (key, sequence) = (keys.sequence(self.id), sequence_value(batch.sequence));
        let mut conditions = vec![Compare::value(key.clone(), CompareOp::Less, sequence.clone())];
        if !runs.is_empty() {
            conditions.push(self.is_on(lease));
            ops.push(put(key.clone(), sequence, lease));
        }
        Txn::new().when(conditions).and_then(ops).or_else([TxnOp::get(key, None)])
    }

    /// Carries out the leaves of a batch that etcd has no room for, and refuses its joins.
    ///
    /// A full etcd may refuse any transaction, but takes plain deletes. It may also report that it
    /// is full after applying one, so the keys of the joins are deleted too.
    async fn refuse(&self, plan: &Plan<'_>, resent: bool, error: Error) -> Result<Outcome> {
        let joins = plan.runs.iter().flat_map(|run| &run.joins);
        let mut tickets: Vec<_> = joins.map(|(_, join, key)| (join.serial, key)).collect();
        tickets.extend(plan.leaves.iter().map(|(serial, key)| (*serial, key)));
        for tickets in tickets.chunks(AT_ONCE) {
            let deletes = tickets.iter().map(|(_, key)| self.connection.delete(key.as_bytes()));
            if let Err(unknown) = try_join_all(deletes).await {
                tickets.iter().for_each(|&(serial, _)| self.slots.lock().spoil(serial));
                // A delete may still arrive, so no request may stay on these joins for a resend.
                return Err(if plan.runs.is_empty() { unknown } else { error });
            }
        }
        // An earlier attempt could still queue the joins once there is room.
        if resent && !plan.runs.is_empty() { Err(error) } else { Ok(Outcome::Refused(error)) }
    }
}

/// Says why a batch's transaction did not run, unless that is because an earlier attempt did.
fn check_applied(batch: &Batch, answer: &TxnResponse) -> Result<()> {
    let [TxnOpResponse::Get(found)] = &answer.op_responses()[..] else { return Err(malformed()) };
    let stored = found.kvs().first().ok_or_else(expired)?.value();
    (stored >= sequence_value(batch.sequence).as_bytes()).then_some(()).ok_or_else(moving)
}

/// Nests operations, which may be too many for one level.
pub(crate) fn grouped(ops: Vec<TxnOp>) -> Vec<TxnOp> {
    let (groups, mut ops) = (ops.len().div_ceil(GROUP), ops.into_iter());
    let group = |_| TxnOp::txn(Txn::new().and_then(Vec::from_iter(ops.by_ref().take(GROUP))));
    (0..groups).map(group).collect()
}
