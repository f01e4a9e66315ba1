//! A name's two queues, shown as one.

use polylock_api::{Entry, Status};

use super::fleet::process;
use super::numbering::Numbering;
use super::route::Stage;

/// Before the cut-over every client is in the old queue. After it every holder is in the new one,
/// and migrating clients wait in the old one first.
pub(super) fn merge(stage: Stage, old: Status, mut new: Status) -> Status {
    let mut old = stage.old.status(old);
    let Some(numbering) = stage.new else { return old };
    let holders = new.holders.drain(..).map(|entry| holder(numbering, entry, &mut old.holders));
    let holders = holders.collect();
    let mut merged = numbering.status(new);
    merged.holders = holders;
    merged.waiters.extend(old.waiters.into_iter().map(|entry| Entry { token: None, ..entry }));
    merged
}

/// Whether two tickets, one on each backend, are of the same migrating process.
pub(super) fn is_twin(one: &Entry, other: &Entry) -> bool {
    let clients = one.client.as_ref().zip(other.client.as_ref());
    clients.is_some_and(|(a, b)| a.role.is_some() && b.role.is_some() && process(a) == process(b))
}

/// A hold that spans the cut-over is shown as it was before, with its old token.
fn holder(numbering: Numbering, entry: Entry, old: &mut Vec<Entry>) -> Entry {
    let spans = entry.token.is_some_and(|own| !numbering.covers(own));
    let twin = spans.then(|| old.iter().position(|half| is_twin(half, &entry)));
    twin.flatten().map_or_else(|| numbering.entry(entry), |twin| old.remove(twin))
}
