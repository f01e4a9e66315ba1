//! The client's part of the stored layout. `lua/shard.lua` describes the whole.

use std::time::{Duration, SystemTime};

use polylock_api::store::{Join, Serial, SessionId};
use polylock_api::{Entry, FencingToken, Mode, Name};

use crate::reply::take;

/// The hash tag of each shard of a cluster, and its slot. The slots are evenly spaced, so the
/// shards are spread over the primaries as the slots are.
#[rustfmt::skip]
pub(crate) const CLUSTER_SHARDS: [(u16, u16); 16] = [
    (18, 511), (3, 1584), (65, 2501), (140, 3479), (19, 4574), (2, 5649),
    (64, 6628), (141, 7606), (106, 8597), (1, 9842), (67, 10631), (49, 11819),
    (107, 12724), (0, 13907), (66, 14758), (48, 15882),
];

/// A session's field: `s` and 16 hex digits. Each of its tickets starts with it.
pub(crate) const SESSION_BYTES: usize = 17;

/// The key in which a Redis Cluster keeps a lock. `CLUSTER KEYSLOT` then tells its slot.
///
/// ```
/// use polylock_api::Name;
///
/// let key = polylock_redis::cluster_key(&Name::new("shop")?, &Name::new("order:1001")?);
/// assert!(key.starts_with("shop:{"));
/// # Ok::<(), polylock_api::Error>(())
/// ```
pub fn cluster_key(namespace: &Name, name: &Name) -> String {
    key(namespace, CLUSTER_SHARDS[cluster_shard(name)].0)
}

pub(crate) fn key(namespace: &Name, tag: u16) -> String {
    format!("{}:{{{tag}}}", namespace.encoded())
}

/// FNV-1a, folded. Every client must agree on it, so it is part of the format.
pub(crate) fn cluster_shard(name: &Name) -> usize {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = name.bytes().fold(0x811c_9dc5, step);
    (hash ^ (hash >> 16)) as usize % CLUSTER_SHARDS.len()
}

pub(crate) fn session_field(id: SessionId) -> String {
    format!("s{id}")
}

pub(crate) fn write_queue_field(out: &mut Vec<u8>, name: &Name) {
    out.push(b'q');
    out.extend(name.as_bytes());
}

pub(crate) fn queue_field(name: &Name) -> Vec<u8> {
    let mut field = Vec::new();
    write_queue_field(&mut field, name);
    field
}

pub(crate) fn queue_name(field: &[u8]) -> Option<Name> {
    Name::new(str::from_utf8(field.strip_prefix(b"q")?).ok()?).ok()
}

/// The pattern that matches the queues of just the names that start with `prefix`.
pub(crate) fn queue_pattern(prefix: &str) -> String {
    let literal = |c| ['\\', c].into_iter().skip(usize::from(!r"\*?[]".contains(c)));
    format!("q{}*", String::from_iter(prefix.chars().flat_map(literal)))
}

pub(crate) fn write_id(out: &mut Vec<u8>, session: &str, serial: Serial) {
    out.extend(session.as_bytes());
    out.extend(serial.0.to_be_bytes());
}

/// Writes a ticket up to its position, which the script appends. The script reads its id, its terms
/// and whether it waits. The rest is for [`read_ticket`].
pub(crate) fn write_ticket(out: &mut Vec<u8>, session: &str, join: &Join, since: u64) {
    let (mode, take, of) = match join.mode {
        Mode::Exclusive => (b'x', 1, 1),
        Mode::Shared => (b'r', 0, 0),
        Mode::Permits { take, of } => (b'p', take, of),
    };
    write_id(out, session, join.serial);
    out.push(mode);
    out.extend(take.to_be_bytes());
    out.extend(of.to_be_bytes());
    out.push(join.waits.into());
    out.extend(join.turns.to_be_bytes());
    out.extend(since.to_be_bytes());
    if let Some(value) = &join.value {
        out.push(b'=');
        out.extend(value.as_bytes());
    }
    out.extend(join.rank.to_be_bytes());
}

/// A stored ticket's session, and its entry without the client.
pub(crate) fn read_ticket(mut bytes: &[u8]) -> Option<([u8; SESSION_BYTES], Entry)> {
    let from = &mut bytes;
    let (session, _serial, [mode]) = (take(from)?, take::<8>(from)?, take(from)?);
    let (taken, of) = (u32::from_be_bytes(take(from)?), u32::from_be_bytes(take(from)?));
    let (_waits, turns) = (take::<1>(from)?, u16::from_be_bytes(take(from)?));
    let since = Duration::from_millis(u64::from_be_bytes(take(from)?));
    let (value, &[rank @ .., _, _, _, _, _, _, _, _]) = from.split_last_chunk::<10>()?;
    let position = f64::from_be_bytes(*from.last_chunk()?) as u64;
    let entry = Entry {
        mode: match mode {
            b'x' => Mode::Exclusive,
            b'r' => Mode::Shared,
            b'p' => Mode::Permits { take: taken, of },
            _ => return None,
        },
        token: FencingToken::at(position, u16::from_be_bytes(rank)).ok(),
        turns,
        since: SystemTime::UNIX_EPOCH.checked_add(since),
        client: None,
        value: value.strip_prefix(b"=").map(|value| String::from_utf8_lossy(value).into()),
    };
    Some((session, entry))
}

/// The last bytes of the ticket that has this token. A position is below 2^52, so a double is exact.
pub(crate) fn token_bytes(token: FencingToken) -> Vec<u8> {
    let rank = (token.get() % u64::from(FencingToken::RANKS)) as u16;
    [&rank.to_be_bytes()[..], &(token.position() as f64).to_be_bytes()].concat()
}
