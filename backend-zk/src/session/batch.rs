//! Applying a batch: one multi, and a read of the queues in which it is not alone.
//!
//! A multi fails whole, so each failure takes one cause out and sends the rest again. Its joins all
//! take effect or none does, which is what makes an unknown outcome simple to settle.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use polylock_api::store::{Batch, Join, Outcome, Serial};
use polylock_api::{Error, ErrorKind, Name, Result};
use zookeeper_client::{CreateMode, MultiWriteResult};

use super::transaction::{Created, Step, Transaction};
use super::{ZkSession, own_node_failed};
use crate::layout::{Label, Sequence};
use crate::member::{Code, Connection, Pending, Read, explain, refused};

/// How often folders may come or go under one attempt before the engine is left to make another.
const RACES: usize = 8;

type Listings = Vec<Read<Vec<String>>>;

/// The joins of a batch, once they have taken effect.
#[derive(Default)]
struct Joined<'a> {
    position: u64,
    tickets: Vec<Created<'a>>,
    listings: Vec<(&'a Name, Read<Vec<String>>)>,
    /// The outcomes of the joins that are left with no ticket.
    failed: HashMap<Serial, Outcome>,
}

impl ZkSession {
    pub(super) async fn write(
        &self,
        connection: &Connection,
        batch: &Batch,
        resent: bool,
    ) -> Result<Vec<Outcome>> {
        let earlier = if resent { self.recover(connection, batch).await? } else { None };
        let mut joined = match earlier {
            Some(joined) => joined,
            None => self.commit(connection, batch).await?,
        };
        self.withdraw_unfit(connection, &mut joined).await?;

        // Nothing can fail from here on, so a batch is never placed twice.
        let Joined { position, tickets, listings, mut failed } = joined;
        Ok(self.step(|queues| {
            tickets.iter().for_each(|ticket| queues.place(ticket.join, ticket.node.clone()));
            for (name, nodes) in listings {
                queues.listed(name, nodes.unwrap_or_default(), queues.horizon());
            }
            let names: HashSet<_> = tickets.iter().map(|ticket| &ticket.join.name).collect();
            names.into_iter().for_each(|name| queues.advance(name));
            let outcome = |join: &Join| {
                failed.remove(&join.serial).unwrap_or_else(|| queues.outcome(join, position))
            };
            batch.joins.iter().map(outcome).collect()
        }))
    }

    async fn commit<'a>(&self, connection: &Connection, batch: &'a Batch) -> Result<Joined<'a>> {
        let mut joins: Vec<&Join> = batch.joins.iter().collect();
        let mut joined = Joined::default();
        // A name that this session has not used lately is taken to be new.
        let mut missing: HashSet<&Name> = self.step(|queues| {
            batch.joins.iter().map(|join| &join.name).filter(|name| !queues.knows(name)).collect()
        });
        // Only the first attempt counts nodes. A folder's ACL may forbid that, and a read tells of
        // every folder that is missing at once.
        let (mut races, mut counts) = (0, true);
        while races < RACES {
            // After a wrong guess folders are made apart, where it does not matter if they exist.
            let apart = if races == 0 { HashSet::new() } else { std::mem::take(&mut missing) };
            let folders: Vec<_> =
                apart.into_iter().map(|name| (name, self.make_folder(connection, name))).collect();
            let (mut multi, counts) = (connection.multi(), std::mem::take(&mut counts));
            let Transaction { steps, listed } = self
                .step(|queues| {
                    self.transaction(&mut multi, queues, batch, &missing, &joins, counts)
                })
                .map_err(explain)?;
            if steps.is_empty() {
                return Ok(joined);
            }
            let (written, listings) = (connection.commit(multi), self.list(connection, &listed));
            let mut refusals = Vec::new();
            for (name, made) in folders {
                refusals.extend(
                    made.await?
                        .err()
                        .filter(|code| *code != Code::NodeExists)
                        .map(|code| (name, code)),
                );
            }
            let written = written.await?;
            if written.is_ok() {
                self.step(|queues| queues.left(&batch.leaves));
            }
            let listings = listed.into_iter().zip(listings.await?);
            let (index, code) = match written {
                Ok(results) => {
                    joined.listings = listings.collect();
                    let shared = self.read_results(&mut joined, steps, results)?;
                    let listings = self.list(connection, &shared).await?;
                    joined.listings.extend(shared.into_iter().zip(listings));
                    return Ok(joined);
                }
                Err(failure) => failure,
            };
            missing.extend(
                listings.filter(|(_, read)| *read == Err(Code::NoNode)).map(|(name, _)| name),
            );
            match (*steps.get(index).ok_or_else(|| explain(code.clone()))?, &code) {
                (Step::Leave(name, serial) | Step::Anchor(name, serial), Code::NoNode) => {
                    self.step(|queues| queues.removed(name, serial));
                }
                (Step::Leave(name, _), _) => return Err(refused(&code, &self.paths.queue(name))),
                (Step::Fence, _) => return Err(own_node_failed(&code, &self.paths.fence(self.id))),
                (Step::Count(_), _) => {}
                (Step::Folder(_), Code::NodeExists) => races += 1,
                (Step::Join(join), Code::NoNode) => {
                    missing.insert(&join.name);
                    races += 1;
                }
                (Step::Anchor(name, _) | Step::Folder(name) | Step::Join(Join { name, .. }), _) => {
                    refusals.push((name, code));
                }
            }
            for (name, code) in refusals {
                let refusal = Outcome::Refused(refused(&code, &self.paths.queue(name)));
                let failed = joins.extract_if(.., |join| join.name == *name);
                joined.failed.extend(failed.map(|join| (join.serial, refusal.clone())));
                missing.remove(name);
            }
        }
        Err(Error::new(ErrorKind::Unavailable, "others keep deleting the folders of these names"))
    }

    /// Returns the counted queues that hold more than the new tickets.
    fn read_results<'a>(
        &self,
        joined: &mut Joined<'a>,
        steps: Vec<Step<'a>>,
        results: Vec<MultiWriteResult>,
    ) -> Result<Vec<&'a Name>> {
        let (mut results, mut counts) = (results.into_iter(), HashMap::new());
        for step in steps {
            match (step, results.next()) {
                (Step::Join(join), Some(MultiWriteResult::Create { path, .. })) => {
                    let node = path.rsplit('/').next().unwrap_or_default().into();
                    joined.tickets.push(Created { join, node });
                }
                (Step::Count(name), Some(MultiWriteResult::SetData { stat })) => {
                    counts.insert(name, (stat.num_children, Vec::new()));
                }
                (Step::Fence, Some(MultiWriteResult::SetData { stat })) => {
                    self.fence.store(stat.version, Relaxed);
                    joined.position = stat.mzxid.cast_unsigned();
                }
                (Step::Join(_) | Step::Count(_) | Step::Fence, _) => {
                    return Err(Error::new(
                        ErrorKind::Backend,
                        "the server skipped part of a multi",
                    ));
                }
                _ => {}
            }
        }
        for Created { join, node } in &joined.tickets {
            counts.entry(&join.name).and_modify(|(_, own)| own.push(node.to_string()));
        }
        let alone = counts.extract_if(|_, (count, own)| usize::try_from(*count) == Ok(own.len()));
        joined.listings.extend(alone.map(|(name, (_, own))| (name, Ok(own))));
        Ok(counts.into_keys().collect())
    }

    /// Finds out what earlier attempts did, and returns their joins if those took effect.
    async fn recover<'a>(
        &self,
        connection: &Connection,
        batch: &'a Batch,
    ) -> Result<Option<Joined<'a>>> {
        // An attempt that has not arrived before this write finds the fence moved, and fails.
        let fence = self.paths.fence(self.id);
        let moved = connection.send(|client| client.set_data(&fence, b"", None));
        let nodes = connection.ephemerals();
        self.fence
            .store(moved.await?.map_err(|code| own_node_failed(&code, &fence))?.version, Relaxed);
        let paths = nodes.await?;
        let nodes: HashMap<_, _> = own_tickets(&paths).collect();
        self.step(|queues| {
            queues.left(batch.leaves.iter().filter(|leave| !nodes.contains_key(&leave.serial)))
        });

        let found =
            |join: &'a Join| Some(Created { join, node: (*nodes.get(&join.serial)?).into() });
        let tickets: Vec<_> = batch.joins.iter().filter_map(found).collect();
        let Some(first) = tickets.first() else { return Ok(None) };
        let names: HashSet<_> = tickets.iter().map(|ticket| &ticket.join.name).collect();
        let names = Vec::from_iter(names);
        let path = self.paths.ticket(&first.join.name, &first.node);
        let stat = connection.send(|client| client.check_stat(&path));
        let listings = self.list(connection, &names).await?;
        let removed = || Error::new(ErrorKind::Unavailable, "a ticket was removed as it was read");
        let position = stat.await?.ok().flatten().ok_or_else(removed)?.czxid.cast_unsigned();
        let listings = names.into_iter().zip(listings).collect();
        Ok(Some(Joined { position, tickets, listings, failed: HashMap::new() }))
    }

    /// Deletes the new tickets that cannot be put in order: those in a queue that may not be read,
    /// and those numbered by a counter that has run out. The counter restarts with its folder.
    async fn withdraw_unfit(&self, connection: &Connection, joined: &mut Joined<'_>) -> Result<()> {
        let unread = joined
            .listings
            .extract_if(.., |(_, read)| read.as_ref().is_err_and(|code| *code != Code::NoNode));
        let unread: HashMap<_, _> =
            unread.filter_map(|(name, read)| Some((name, read.err()?))).collect();
        let unfit = joined.tickets.extract_if(.., |ticket| {
            unread.contains_key(&ticket.join.name) || Sequence::of(&ticket.node) == Sequence::SPENT
        });
        let delete = |Created { join, node }| {
            let path = self.paths.ticket(&join.name, &node);
            (join, connection.send(|client| client.delete(&path, None)))
        };
        for (join, deleted) in unfit.map(delete).collect::<Vec<(&Join, _)>>() {
            let folder = self.paths.queue(&join.name);
            deleted.await?.or_else(|code| {
                if code == Code::NoNode { Ok(()) } else { Err(refused(&code, &folder)) }
            })?;
            let outcome = match unread.get(&join.name) {
                Some(code) => Outcome::Refused(refused(code, &folder)),
                None => match connection.send(|client| client.delete(&folder, None)).await? {
                    Ok(()) | Err(Code::NoNode) => Outcome::Removed,
                    Err(_) => Outcome::Refused(spent()),
                },
            };
            joined.failed.insert(join.serial, outcome);
        }
        Ok(())
    }

    fn make_folder<'c>(&self, connection: &'c Connection, name: &Name) -> Pending<'c, ()> {
        // The server never sweeps a container that has had no child.
        self.step(|queues| queues.idle.insert(name.clone()));
        connection.create(&self.paths.queue(name), b"", &self.kind(CreateMode::Container))
    }

    fn list<'c>(
        &self,
        connection: &'c Connection,
        names: &[&Name],
    ) -> BoxFuture<'c, Result<Listings>> {
        connection.list_each(&Vec::from_iter(names.iter().map(|name| self.paths.queue(name))))
    }
}

/// The tickets among a session's own paths, with their nodes.
pub(super) fn own_tickets(paths: &[String]) -> impl Iterator<Item = (Serial, &str)> {
    let nodes = paths.iter().filter_map(|path| path.rsplit('/').next());
    nodes.filter_map(|node| Some((Label::parse(node)?.serial, node)))
}

fn spent() -> Error {
    let message = "ZooKeeper has used up this queue's 2147483647 sequence numbers: it takes new \
                   requests once those in it have left";
    Error::new(ErrorKind::LimitExceeded, message)
}
