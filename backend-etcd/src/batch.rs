//! One batch as one transaction: delete the leaves, look at each queue, put the joins.
//!
//! It runs only while the session's stored sequence is below its own, and a batch that joins raises
//! that. So a repeat queues nothing, and a late leave cannot hit a later ticket under the same key.

use std::collections::HashMap;

use etcd_client::{
    Compare, CompareOp, GetOptions, GetResponse, Txn, TxnOp, TxnOpResponse, TxnResponse,
};
use futures_util::future::try_join_all;
use polylock_api::store::{Batch, Claim, Join, Outcome, Serial, granted};
use polylock_api::{Error, ErrorKind, Mode, Name, Result};

use crate::connection::Connection;
use crate::error::{expired, malformed};
use crate::layout::{Owner, Revision, Ticket, position, sequence_value, ticket_value};
use crate::member::header;
use crate::read::{AT_ONCE, Snapshot};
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
}

impl EtcdSession {
    pub async fn commit(&self, batch: &Batch, resent: bool) -> Result<Vec<Outcome>> {
        let plan = self.plan(batch);
        let mut outcomes = vec![Outcome::Removed; batch.joins.len()];
        match self.connection.txn(|| self.transaction(&plan)).await {
            Ok(answer) if answer.succeeded() => self.place(&plan, &answer, &mut outcomes)?,
            Ok(answer) if ranges(&answer).iter().all(|key| key.count() == 0) => {
                return Err(expired());
            }
            Ok(_) => self.recover(&plan, &mut outcomes).await?,
            Err(error) if error.kind() == ErrorKind::LimitExceeded => {
                outcomes.fill(self.refuse(&plan, resent, error).await?);
            }
            Err(error) => return Err(error),
        }
        let mut slots = self.slots.lock();
        batch.leaves.iter().for_each(|leave| slots.free(leave.serial));
        for (join, outcome) in batch.joins.iter().zip(&outcomes) {
            if let Outcome::Removed | Outcome::Refused(_) = outcome {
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
        Plan { batch, leaves, runs: runs.into_values().collect() }
    }

    fn transaction(&self, Plan { batch, leaves, runs }: &Plan<'_>) -> Txn {
        let Connection { keys, settings, .. } = &*self.connection;
        let mut ops = Vec::with_capacity(leaves.len() + runs.len() + batch.joins.len() + 1);
        ops.extend(leaves.iter().map(|(_, key)| TxnOp::delete(key.as_str(), None)));
        for Run { name, joins, look } in runs {
            if *look != Look::Nothing {
                let limit = if *look == Look::Glance { GLANCE as i64 } else { 0 };
                let range = GetOptions::new().with_prefix().with_limit(limit);
                ops.push(TxnOp::get(keys.queue(name), Some(range)));
            }
            ops.extend(joins.iter().map(|(_, join, key)| {
                let claim = Claim::new(batch, join, &settings.client);
                self.put(key.clone(), ticket_value(join.serial, claim))
            }));
        }
        let mut ops = grouped(ops);
        let (key, sequence) = (keys.sequence(self.id), sequence_value(batch.sequence));
        if !runs.is_empty() {
            ops.push(self.put(key.clone(), sequence.clone()));
        }
        let is_new = Compare::value(key.clone(), CompareOp::Less, sequence);
        Txn::new().when([is_new]).and_then(ops).or_else([TxnOp::get(key, None)])
    }

    /// Answers the joins of a transaction that has just run.
    fn place(&self, plan: &Plan<'_>, answer: &TxnResponse, outcomes: &mut [Outcome]) -> Result<()> {
        let revision = header(answer.header())?.revision();
        let mut ranges = ranges(answer).into_iter();
        for run in &plan.runs {
            let ahead = match run.look {
                Look::Nothing => None,
                _ => Some(ranges.next().ok_or_else(malformed)?).filter(|range| !range.more()),
            };
            let Some(mut ahead) = ahead else {
                self.place_unseen(run, revision, outcomes);
                continue;
            };
            let mut snapshot = Snapshot::new(revision, ahead.take_kvs());
            snapshot.tickets.extend(run.joins.iter().map(|(_, join, key)| Ticket {
                key: key.clone().into_bytes(),
                position: revision,
                mode: join.mode,
                owner: Some(Owner { session: self.id, serial: join.serial }),
            }));
            self.place_in(snapshot, run, outcomes);
        }
        Ok(())
    }

    /// Answers the joins of a batch that an earlier attempt has applied.
    async fn recover(&self, plan: &Plan<'_>, outcomes: &mut [Outcome]) -> Result<()> {
        for runs in plan.runs.chunks(AT_ONCE) {
            let reads = runs.iter().map(|run| self.connection.snapshot(run.name));
            for (snapshot, run) in try_join_all(reads).await?.into_iter().zip(runs) {
                self.place_in(snapshot, run, outcomes);
            }
        }
        Ok(())
    }

    /// Answers those of a run's joins that are in the snapshot.
    fn place_in(&self, snapshot: Snapshot, run: &Run<'_>, outcomes: &mut [Outcome]) {
        let holders = granted(snapshot.tickets.iter().map(|ticket| ticket.mode));
        let (mut waiting, mut behind) = (Vec::new(), None);
        for (place, ticket) in snapshot.tickets.iter().enumerate() {
            let own = ticket.serial_in(self.id);
            if let Ok(found) = run.joins.binary_search_by_key(&own, |(_, j, _)| Some(j.serial)) {
                let ((index, join, _), position) = (&run.joins[found], position(ticket.position));
                outcomes[*index] = if place < holders {
                    Outcome::Granted { position }
                } else {
                    waiting.extend(join.waits.then_some((join.serial, ticket.position)));
                    Outcome::Queued { position, behind }
                };
            }
            behind = own;
        }
        self.wait(run.name, waiting, Some(snapshot));
    }

    /// Answers joins at the back of a queue that is too long to have been read.
    fn place_unseen(&self, run: &Run<'_>, revision: Revision, outcomes: &mut [Outcome]) {
        let (mut waiting, mut behind) = (Vec::new(), None);
        for &(index, join, _) in &run.joins {
            outcomes[index] = Outcome::Queued { position: position(revision), behind };
            waiting.extend(join.waits.then_some((join.serial, revision)));
            behind = Some(join.serial);
        }
        self.wait(run.name, waiting, None);
    }

    fn wait(&self, name: &Name, tickets: Vec<(Serial, Revision)>, snapshot: Option<Snapshot>) {
        if tickets.is_empty() {
            return;
        }
        self.waits.lock().enter(name);
        self.update(name, |view| {
            tickets.into_iter().for_each(|(serial, position)| view.wait(serial, position));
            snapshot.into_iter().for_each(|snapshot| view.load(snapshot, self.id));
        });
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
            try_join_all(deletes).await.inspect_err(|_| {
                tickets.iter().for_each(|&(serial, _)| self.slots.lock().spoil(serial));
            })?;
        }
        // An earlier attempt could still queue the joins once there is room.
        if resent && !plan.runs.is_empty() { Err(error) } else { Ok(Outcome::Refused(error)) }
    }
}

/// Nests operations that are too many for one level.
fn grouped(ops: Vec<TxnOp>) -> Vec<TxnOp> {
    if ops.len() <= GROUP {
        return ops;
    }
    let (groups, mut ops) = (ops.len().div_ceil(GROUP), ops.into_iter());
    let group = |_| TxnOp::txn(Txn::new().and_then(Vec::from_iter(ops.by_ref().take(GROUP))));
    (0..groups).map(group).collect()
}

/// What a transaction has read, in order.
fn ranges(answer: &TxnResponse) -> Vec<GetResponse> {
    let mut found = Vec::new();
    for response in answer.op_responses() {
        match response {
            TxnOpResponse::Get(range) => found.push(range),
            TxnOpResponse::Txn(group) => found.append(&mut ranges(&group)),
            TxnOpResponse::Put(_) | TxnOpResponse::Delete(_) => {}
        }
    }
    found
}
