//! Reading queues, a page at a time so that Redis serves others in between.

use std::collections::HashMap;

use polylock_api::{Client, Entry, Name, Result, Status};
use redis::Value;

use crate::error::{unreadable, without_session};
use crate::layout::{queue_field, queue_name, queue_pattern, read_ticket};
use crate::reply::{bytes, items};
use crate::route::Place;
use crate::store::operate;

/// As much of a queue as one page held.
#[derive(Debug)]
pub(crate) struct Part {
    name: Name,
    entries: Vec<Entry>,
    /// The ticket to go on from.
    rest: Option<Vec<u8>>,
}

pub(crate) async fn status(place: &Place, name: &Name) -> Result<Status> {
    whole(place, part(place, "status", name, None).await?).await
}

pub(crate) async fn list(place: &Place, prefix: &str) -> Result<Vec<Status>> {
    // A scan may return a field twice.
    let (pattern, mut found, mut cursor) = (queue_pattern(prefix), HashMap::new(), b"0".to_vec());
    loop {
        let reply = operate(place, ("list", &pattern, &cursor)).await?;
        let read = || match items(&reply)? {
            [next, page] => Some((bytes(next)?.to_vec(), read_page(page)?)),
            _ => None,
        };
        let (next, parts) = read().ok_or_else(|| unreadable("a list of queues"))?;
        for part in parts {
            let status = whole(place, part).await?;
            found.insert(status.name.clone(), status);
        }
        if next == b"0" {
            return Ok(found.into_values().filter(Status::is_held).collect());
        }
        cursor = next;
    }
}

/// Returns once the holders of a name are as `awaited` wants them. Changes are published for only a
/// few seconds, so the caller bounds the wait.
pub(crate) async fn watch(
    place: &Place,
    name: &Name,
    awaited: impl Fn(&Status) -> bool,
) -> Result<()> {
    let mut changes = place.subscribe("changes").await.map_err(without_session)?;
    let field = queue_field(name);
    loop {
        let mut queue = part(place, "watch", name, None).await?;
        // The waiters are of no interest, so a page that shows one is enough.
        if !Status::new(name.clone(), queue.entries.clone()).waiters.is_empty() {
            queue.rest = None;
        }
        if awaited(&whole(place, queue).await?) {
            return Ok(());
        }
        loop {
            match changes.recv().await {
                Some(changed) if changed == field => break,
                Some(_) => {}
                None => return Ok(()),
            }
        }
        while changes.try_recv().is_ok() {}
    }
}

/// Tokens alone are compared, since the nodes of a Redlock agree on nothing else.
pub(crate) fn holders_differ(seen: &Status, now: &Status) -> bool {
    let tokens = |status: &Status| {
        let mut tokens: Vec<_> = status.holders.iter().map(|holder| holder.token).collect();
        tokens.sort_unstable();
        tokens
    };
    tokens(seen) != tokens(now)
}

async fn whole(place: &Place, Part { name, mut entries, mut rest }: Part) -> Result<Status> {
    while let Some(from) = rest {
        let next = part(place, "status", &name, Some(from)).await?;
        entries.extend(next.entries);
        rest = next.rest;
    }
    Ok(Status::new(name, entries))
}

async fn part(place: &Place, operation: &str, name: &Name, from: Option<Vec<u8>>) -> Result<Part> {
    let page = operate(place, (operation, queue_field(name), from)).await?;
    let part = read_page(&page).ok_or_else(|| unreadable("a queue"))?.pop();
    Ok(part.unwrap_or_else(|| Part { name: name.clone(), entries: Vec::new(), rest: None }))
}

pub(crate) fn read_page(page: &Value) -> Option<Vec<Part>> {
    let [sessions, queues] = items(page)? else { return None };
    let mut clients = HashMap::new();
    for session in items(sessions)? {
        let [field, client] = items(session)? else { return None };
        clients.insert(bytes(field)?, read_client(client));
    }
    let entry = |ticket| {
        let (session, entry) = read_ticket(bytes(ticket)?)?;
        Some(Entry { client: clients.get(&session[..]).cloned().flatten(), ..entry })
    };
    let part = |queue| {
        let [field, tickets, rest] = items(queue)? else { return None };
        Some(Part {
            name: queue_name(bytes(field)?)?,
            entries: items(tickets)?.iter().map(entry).collect::<Option<_>>()?,
            rest: bytes(rest).map(<[u8]>::to_vec),
        })
    };
    items(queues)?.iter().map(part).collect()
}

pub(crate) fn read_client(stored: &Value) -> Option<Client> {
    serde_json::from_slice(bytes(stored)?).ok()
}
