//! A batch as one multi, which remembers what each of its writes is for.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use polylock_api::Name;
use polylock_api::store::{Batch, Claim, Join, Serial};
use zookeeper_client::{CreateMode, MultiWriter};

use super::ZkSession;
use crate::layout::Label;
use crate::member::{ANY_VERSION, Read};
use crate::queues::Queues;

/// What a write is for.
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    /// Announces or makes a leave.
    Leave(&'a Name, Serial),
    /// See [`Queues::anchor`].
    Anchor(&'a Name, Serial),
    Folder(&'a Name),
    Join(&'a Join),
    /// Writes the folder after the joins, to learn how many nodes it then has. If those are all, the
    /// queue need not be read. A read would often cost a round trip of its own: the client leaves
    /// Nagle's algorithm on, which holds a second request back until the first is acknowledged.
    Count(&'a Name),
    /// Moves the fence on, and so learns the zxid, which older servers tell no other way.
    Fence,
}

#[derive(Default)]
pub(super) struct Transaction<'a> {
    pub steps: Vec<Step<'a>>,
    /// The queues to read right behind it.
    pub listed: Vec<&'a Name>,
}

/// A ticket that the server has made.
pub(super) struct Created<'a> {
    pub join: &'a Join,
    pub node: Arc<str>,
}

impl ZkSession {
    /// Adds to `multi` the leaves of `batch` that are still to be made, the `folders`, and `joins`.
    /// If it `counts`, it does so in place of reading the queues where the session has no ticket.
    pub(super) fn transaction<'a>(
        &self,
        multi: &mut MultiWriter<'_>,
        queues: &mut Queues,
        batch: &'a Batch,
        folders: &HashSet<&Name>,
        joins: &[&'a Join],
        counts: bool,
    ) -> Read<Transaction<'a>> {
        let Transaction { mut steps, mut listed } = Transaction::default();
        let passing = queues.depart(&batch.leaves);
        for leave in &batch.leaves {
            let Some(node) = queues.node(leave.serial) else { continue };
            let (path, step) =
                (self.paths.ticket(&leave.name, node), Step::Leave(&leave.name, leave.serial));
            // The next waiter hears of the write and then of the deletion. That tells it that the
            // whole front of the queue has gone, without its having to read anything.
            if passing.contains(&leave.serial) {
                multi.add_set_data(&path, b"", None)?;
                steps.push(step);
            }
            multi.add_delete(&path, None)?;
            steps.push(step);
        }

        let tried: HashSet<_> =
            joins.iter().filter(|join| !join.waits).map(|join| &join.name).collect();
        let (mut seen, mut counted) = (HashSet::with_capacity(joins.len()), Vec::new());
        for &join in joins {
            let name = &join.name;
            if seen.insert(name) {
                let anchor = queues.anchor(name);
                if let Some((serial, node)) = anchor {
                    multi.add_check_version(&self.paths.ticket(name, node), ANY_VERSION)?;
                    steps.push(Step::Anchor(name, serial));
                }
                if folders.contains(name) {
                    multi.add_create(
                        &self.paths.queue(name),
                        b"",
                        &self.kind(CreateMode::Container),
                    )?;
                    steps.push(Step::Folder(name));
                } else if anchor.is_none() && counts {
                    counted.push(name);
                } else if anchor.is_none() || !queues.is_long(name) || tried.contains(name) {
                    listed.push(name);
                }
            }
            let node = Label { session: self.id, serial: join.serial, mode: join.mode }.prefix();
            let claim = Claim::new(batch, join, &self.client).encode();
            let kind = self.kind(CreateMode::EphemeralSequential);
            multi.add_create(&self.paths.ticket(name, &node), &claim, &kind)?;
            steps.push(Step::Join(join));
        }
        for name in counted {
            multi.add_set_data(&self.paths.queue(name), b"", None)?;
            steps.push(Step::Count(name));
        }
        if !joins.is_empty() {
            multi.add_set_data(&self.paths.fence(self.id), b"", Some(self.fence.load(Relaxed)))?;
            steps.push(Step::Fence);
        }
        Ok(Transaction { steps, listed })
    }
}
