//! What a cluster node is asked, and what it says.

use std::collections::BTreeMap;

use polylock_api::Address;
use redis::{Pipeline, Value};

use super::witnesses::{Primary, Seat, Testimony};
use crate::reply::{items, number, text};

pub(super) fn commands() -> Pipeline {
    let mut commands = Pipeline::new();
    commands.cmd("CLUSTER").arg("MYID");
    commands.cmd("CLUSTER").arg("SLOTS");
    commands
}

pub(super) fn read(replies: &[Value], slot: u16, asked: &Address) -> Option<Testimony> {
    let [own_id, ranges] = replies else { return None };
    let own_id = text(own_id)?;
    let (mut primaries, mut names, mut own_slots) = (BTreeMap::new(), None, Vec::new());
    for range in items(ranges)? {
        let [first, last, primary, ..] = items(range)? else { return None };
        let [host, port, id, ..] = items(primary)? else { return None };
        let (first, last, id) = (number(first)?, number(last)?, text(id)?);
        let address = address(text(host).unwrap_or_default(), number(port)?, asked);
        if (first..=last).contains(&slot) {
            names = Some(Primary { id: id.to_owned(), address: address.clone() });
        }
        if id == own_id {
            own_slots.push(first);
        }
        primaries.insert(id, address);
    }
    Some(Testimony {
        seat: own_slots.into_iter().min().map(Seat::Slot),
        seats: primaries.len(),
        names_itself: names.as_ref().is_some_and(|primary| primary.id == own_id),
        names,
        others: primaries.into_values().collect(),
    })
}

/// The node in the `slot host:port` of a redirect.
pub(super) fn redirect(detail: &str, asked: &Address) -> Option<Address> {
    let (host, port) = detail.split_once(' ')?.1.rsplit_once(':')?;
    Some(address(host, port.parse().ok()?, asked))
}

/// A node that gives no host means the one at which it was reached.
fn address(host: &str, port: u16, asked: &Address) -> Address {
    let host = if host.is_empty() { &asked.host } else { host };
    Address { host: host.to_owned(), port }
}
