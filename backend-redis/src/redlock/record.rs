//! The namespace's record, as one register over the nodes' own records.
//!
//! It is single-value Paxos. A writer first has a majority promise to accept no lower ballot, and
//! learns from them the latest value. It then has a majority accept what follows from that value.

use std::time::Duration;

use polylock_api::Result;
use polylock_api::admin::Admin;
use serde::{Deserialize, Serialize};

use super::nodes::{LINGER, Nodes};
use crate::RedisLock;
use crate::error::{unavailable, unreadable};

const MOST_ROUNDS: u32 = 16;

/// A round, and a random number that tells rivals in it apart.
type Ballot = (u64, u32);

/// What one node stores.
#[derive(Clone, Default, Deserialize, Serialize)]
struct Cell {
    promised: Ballot,
    accepted: Ballot,
    value: Option<String>,
}

pub(super) async fn read(nodes: &Nodes) -> Result<Option<String>> {
    let cells = nodes.gather(Duration::ZERO, |node| update(node, |_| None)).await?;
    if cells.iter().all(|cell| cell.accepted == cells[0].accepted) {
        return Ok(cells[0].value.clone());
    }
    // A write is half done, or a node has missed one.
    change(nodes, |value| value).await
}

pub(super) async fn swap(nodes: &Nodes, old: Option<&str>, new: &str) -> Result<bool> {
    let mut proposed = false;
    let value = change(nodes, |value| {
        let matches = value.as_deref() == old;
        proposed |= matches;
        if matches { Some(new.to_owned()) } else { value }
    });
    // A rival may have carried our proposal through, in a round that we lost.
    Ok(value.await?.as_deref() == Some(new) && proposed)
}

/// Replaces the value with what `next` makes of it, and returns that.
async fn change(
    nodes: &Nodes,
    mut next: impl FnMut(Option<String>) -> Option<String>,
) -> Result<Option<String>> {
    let mut round = 0_u64;
    for attempt in 0..MOST_ROUNDS {
        let ballot = (round.saturating_add(1), fastrand::u32(..));
        let is_carried = |cells: &[Cell]| {
            cells.iter().filter(|cell| cell.promised == ballot).count() >= nodes.majority()
        };
        let promise = |cell: &Cell| {
            (cell.promised < ballot).then(|| Cell { promised: ballot, ..cell.clone() })
        };
        let cells = nodes.gather(LINGER, |node| update(node, promise)).await?;
        round = cells.iter().map(|cell| cell.promised.0).fold(round, u64::max);
        if is_carried(&cells) {
            let promised = cells.into_iter().filter(|cell| cell.promised == ballot);
            let value = next(promised.max_by_key(|cell| cell.accepted).and_then(|it| it.value));
            let accepted = Cell { promised: ballot, accepted: ballot, value };
            let accept = |cell: &Cell| (cell.promised <= ballot).then(|| accepted.clone());
            if is_carried(&nodes.gather(LINGER, |node| update(node, accept)).await?) {
                return Ok(accepted.value);
            }
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..2 << attempt.min(7)))).await;
    }
    Err(unavailable("others keep writing the namespace's record"))
}

/// Changes one node's cell, unless `change` declines, and returns it as it then is.
async fn update(node: &RedisLock, change: impl Fn(&Cell) -> Option<Cell>) -> Result<Cell> {
    loop {
        let stored = node.record().await?;
        let cell = stored.as_deref().map(serde_json::from_str).transpose();
        let cell = cell.map_err(|_| unreadable("a record"))?.unwrap_or_default();
        let Some(changed) = change(&cell) else { return Ok(cell) };
        let text = serde_json::to_string(&changed).expect("it is plain data");
        if node.swap_record(stored.as_deref(), &text).await? {
            return Ok(changed);
        }
    }
}
