//! Who holds a name, put together from what the nodes say.

use std::collections::BTreeMap;
use std::time::Duration;

use polylock_api::{DistributedLock, Entry, Name, Result, Status};
use tokio::time::{sleep, timeout};

use super::nodes::{LINGER, Nodes};
use crate::reader;

/// How soon a name is looked at again when no node has reported a change.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub(super) async fn status(nodes: &Nodes, name: &Name) -> Result<Status> {
    let views = nodes.gather(LINGER, |node| node.status(name)).await?;
    let needed = needed(nodes, views.len());
    Ok(merge(name.clone(), views.into_iter().flat_map(|view| view.holders).collect(), needed))
}

pub(super) async fn list(nodes: &Nodes, prefix: &str) -> Result<Vec<Status>> {
    let views = nodes.gather(LINGER, |node| node.list(prefix)).await?;
    let (needed, mut tickets) = (needed(nodes, views.len()), BTreeMap::<_, Vec<_>>::new());
    for status in views.into_iter().flatten() {
        tickets.entry(status.name).or_default().extend(status.holders);
    }
    let all = tickets.into_iter().map(|(name, tickets)| merge(name, tickets, needed));
    Ok(all.filter(Status::is_held).collect())
}

/// Whether a majority agree on holders that `conflict`. Rivals in a split vote never do.
pub(super) async fn is_surely_held(
    nodes: &Nodes,
    name: &Name,
    conflict: impl Fn(&Status) -> bool,
) -> Result<bool> {
    let views = nodes.gather(LINGER / 10, |node| node.status(name)).await?;
    let tickets = views.into_iter().flat_map(|view| view.holders).collect();
    Ok(conflict(&merge(name.clone(), tickets, nodes.majority())))
}

/// Returns once the holders are as `awaited` wants them on a majority, or sooner.
pub(super) async fn watch<A>(nodes: &Nodes, name: &Name, awaited: A)
where
    A: Fn(&Status) -> bool + Clone + Send + Sync + 'static,
{
    let on_each = nodes.gather(Duration::ZERO, |node| {
        let (name, awaited) = (name.clone(), awaited.clone());
        node.call(async move |store| {
            reader::watch(&store.place_of(&name).await?, &name, awaited).await
        })
    });
    if let Ok(Err(_)) = timeout(LOOK_AGAIN, on_each).await {
        sleep(LINGER).await;
    }
}

/// On how many of the nodes that answered a holder has a ticket, at the least.
fn needed(nodes: &Nodes, answered: usize) -> usize {
    nodes.majority() + answered - nodes.slots.len()
}

/// A holder has the same token on each of its nodes.
fn merge(name: Name, mut tickets: Vec<Entry>, needed: usize) -> Status {
    tickets.sort_by_key(|ticket| ticket.token);
    let holders = tickets.chunk_by(|a, b| a.token == b.token).filter(|same| same.len() >= needed);
    let mut status = Status::new(name, holders.map(|same| same[0].clone()).collect());
    status.waiters.clear();
    status
}
