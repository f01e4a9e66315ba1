//! What became of a batch's joins, and which of them the session must now wait for.

use etcd_client::{TxnOpResponse, TxnResponse};
use futures_util::future::try_join_all;
use polylock_api::store::{Outcome, Serial, granted};
use polylock_api::{Name, Result};

use super::{Look, Plan, Run};
use crate::error::malformed;
use crate::layout::{Owner, Revision, Ticket, position};
use crate::member::header;
use crate::read::{AT_ONCE, Snapshot};
use crate::session::EtcdSession;

impl EtcdSession {
    /// Answers the joins of a transaction that has just run.
    pub(super) fn place(
        &self,
        plan: &Plan<'_>,
        answer: &TxnResponse,
        outcomes: &mut [Outcome],
    ) -> Result<()> {
        let revision = header(answer.header())?.revision();
        let mut looks = looks(answer);
        for run in &plan.runs {
            let seen = (run.look != Look::Nothing).then(|| looks.next().ok_or_else(malformed));
            let mut ahead = match seen.transpose()? {
                Some(TxnOpResponse::Get(range)) if !range.more() => range,
                Some(TxnOpResponse::Txn(vacancy)) => {
                    let mut won = vacancy.succeeded().then(|| position(revision));
                    for &(index, ..) in &run.joins {
                        let granted = won.take().map(|position| Outcome::Granted { position });
                        outcomes[index] = granted.unwrap_or(Outcome::Busy);
                    }
                    continue;
                }
                _ => {
                    self.place_unseen(run, revision, outcomes);
                    continue;
                }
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
    pub(super) async fn recover(&self, plan: &Plan<'_>, outcomes: &mut [Outcome]) -> Result<()> {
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
}

/// The answers to a transaction's looks at queues, in order.
fn looks(answer: &TxnResponse) -> impl Iterator<Item = TxnOpResponse> {
    let answers = answer.op_responses().into_iter().flat_map(|group| match group {
        TxnOpResponse::Txn(group) => group.op_responses(),
        _ => Vec::new(),
    });
    answers.filter(|answer| matches!(answer, TxnOpResponse::Get(_) | TxnOpResponse::Txn(_)))
}
