//! The stored format.
//!
//! ```text
//! <namespace>/<name>/<session>-<slot>      a ticket: its claim and serial, as JSON      leased
//! <namespace>/<name>/<anything else>       another library's ticket, always exclusive
//! <namespace>/.session/<session>           the client, as JSON                          leased
//! <namespace>/.session/<session>/<serial>  says that this ticket was removed by force   leased
//! <namespace>/.sequence/<session>          the last batch that queued a ticket          leased
//! <namespace>/.format                      1
//! <namespace>/.record                      the record of a migration
//! ```
//!
//! An encoded name has no `.` or `/`. A queue is ordered by create revision, and then by key.

use etcd_client::KeyValue;
use polylock_api::store::{Claim, Serial, SessionId};
use polylock_api::{Entry, FencingToken, Mode, Name};
use serde::{Deserialize, Serialize};

use crate::slots::Slot;

/// A point in the cluster's history. A ticket's position is the revision that created it.
pub(crate) type Revision = i64;

/// Spells the keys of one namespace.
#[derive(Clone, Debug)]
pub(crate) struct Keys {
    root: String,
}

impl Keys {
    pub fn new(namespace: &Name) -> Self {
        Self { root: format!("{}/", namespace.encoded()) }
    }

    /// What the tickets of every name that starts with `prefix` start with.
    pub fn names(&self, prefix: &str) -> String {
        [&*self.root, &Name::encode_prefix(prefix)].concat()
    }

    pub fn queue(&self, name: &Name) -> String {
        [&*self.root, &name.encoded(), "/"].concat()
    }

    pub fn ticket(&self, name: &Name, session: SessionId, slot: Slot) -> String {
        format!("{}{}/{session}-{:08x}", self.root, name.encoded(), slot.0)
    }

    /// The name in whose queue a key is.
    pub fn name_of(&self, key: &[u8]) -> Option<Name> {
        let rest = key.strip_prefix(self.root.as_bytes())?;
        let end = rest.iter().position(|&byte| byte == b'/')?;
        Name::decode(str::from_utf8(&rest[..end]).ok()?)
    }

    pub fn sessions(&self) -> String {
        format!("{}.session/", self.root)
    }

    /// A session's own key, which is also the prefix of its removal notes.
    pub fn session(&self, session: SessionId) -> String {
        format!("{}{session}", self.sessions())
    }

    pub fn note(&self, Owner { session, serial }: Owner) -> String {
        format!("{}/{}", self.session(session), serial.0)
    }

    /// The ticket that a key tells `session` it has lost, if that key is a note.
    pub fn noted(&self, session: SessionId, key: &[u8]) -> Option<Serial> {
        let serial = key.strip_prefix(self.session(session).as_bytes())?.strip_prefix(b"/")?;
        str::from_utf8(serial).ok()?.parse().ok().map(Serial)
    }

    pub fn sequence(&self, session: SessionId) -> String {
        format!("{}.sequence/{session}", self.root)
    }

    pub fn format(&self) -> String {
        format!("{}.format", self.root)
    }

    pub fn record(&self) -> String {
        format!("{}.record", self.root)
    }
}

/// A sequence number, spelt so that etcd's comparison of bytes orders it.
pub(crate) fn sequence_value(sequence: u64) -> String {
    format!("{sequence:016x}")
}

#[derive(Deserialize, Serialize)]
struct Stored<'a> {
    serial: u64,
    #[serde(flatten)]
    claim: Claim<'a>,
}

pub(crate) fn ticket_value(serial: Serial, claim: Claim<'_>) -> Vec<u8> {
    serde_json::to_vec(&Stored { serial: serial.0, claim }).expect("a claim always serializes")
}

/// Whose a ticket is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Owner {
    pub session: SessionId,
    pub serial: Serial,
}

/// A key in a queue, with what decides its turn.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Ticket {
    pub key: Vec<u8>,
    pub position: Revision,
    pub mode: Mode,
    /// `None` for the ticket of another library.
    pub owner: Option<Owner>,
}

impl Ticket {
    pub fn read(stored: &KeyValue) -> Self {
        let ours = decode(stored.key(), stored.value());
        let (owner, mode) = ours.map(|(owner, claim)| (owner, claim.mode)).unzip();
        let (key, position) = (stored.key().to_vec(), stored.create_revision());
        Self { key, position, mode: mode.unwrap_or(Mode::Exclusive), owner }
    }

    /// Its serial, if it belongs to `session`.
    pub fn serial_in(&self, session: SessionId) -> Option<Serial> {
        self.owner.filter(|owner| owner.session == session).map(|owner| owner.serial)
    }
}

/// A key in a queue, as a status shows it.
pub(crate) fn entry(stored: &KeyValue) -> Entry {
    let position = position(stored.create_revision());
    match decode(stored.key(), stored.value()) {
        Some((_, claim)) => claim.into_entry(position),
        // The token tells one foreign holder from the next.
        None => Entry { token: FencingToken::at(position, 0).ok(), ..Entry::default() },
    }
}

/// A revision as the engine counts it.
pub(crate) fn position(revision: Revision) -> u64 {
    revision.try_into().unwrap_or(0)
}

fn decode(key: &[u8], value: &[u8]) -> Option<(Owner, Claim<'static>)> {
    let last = key.rsplit(|&byte| byte == b'/').next()?;
    let (session, _slot) = str::from_utf8(last).ok()?.split_once('-')?;
    let Stored { serial, claim } = serde_json::from_slice(value).ok()?;
    Some((Owner { session: session.parse().ok()?, serial: Serial(serial) }, claim))
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use polylock_api::Client;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn name() -> impl Strategy<Value = Name> {
        "[a./%\\PC]{1,12}".prop_map(|text| Name::new(text).unwrap())
    }

    fn claim(mode: Mode, value: Option<String>) -> Claim<'static> {
        let (client, value) = (Cow::Owned(Client::current()), value.map(Cow::Owned));
        Claim { mode, rank: 3, turns: 2, since: 1, client, value }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_ticket_reads_back(
            namespace in name(), name in name(), ids: (u64, u64, u32), take: u32, of: u32,
            value: Option<String>,
        ) {
            let (keys, claim) = (Keys::new(&namespace), claim(Mode::Permits { take, of }, value));
            let owner = Owner { session: SessionId(ids.0), serial: Serial(ids.1) };
            let key = keys.ticket(&name, owner.session, Slot(ids.2)).into_bytes();
            let value = ticket_value(owner.serial, claim.clone());
            prop_assert_eq!(decode(&key, &value), Some((owner, claim)));
            prop_assert_eq!(keys.name_of(&key), Some(name));
            let note = keys.note(owner).into_bytes();
            prop_assert_eq!(keys.noted(owner.session, &note), Some(owner.serial));
            prop_assert_eq!(keys.name_of(&note), None);
        }

        #[test]
        fn a_damaged_ticket_is_foreign_or_still_its_sessions(at: Index, byte: u8, position: u64) {
            let mut value = ticket_value(Serial(1), claim(Mode::Permits { take: 1, of: 2 }, None));
            *at.get_mut(&mut value) = byte;
            if let Some((owner, claim)) = decode(b"n/a/0000000000000007-00000000", &value) {
                prop_assert_eq!(owner.session, SessionId(7));
                prop_assert!(claim.into_entry(position).client.is_some());
            }
        }

        #[test]
        fn a_queue_holds_only_its_own_name(one in name(), other in name()) {
            let keys = Keys::new(&Name::new("n").unwrap());
            let key = keys.ticket(&one, SessionId(1), Slot(0));
            prop_assert_eq!(key.starts_with(&keys.queue(&other)), one == other);
        }

        #[test]
        fn any_other_key_or_value_is_foreign(tail: Vec<u8>, value: Vec<u8>, lease: i64) {
            let (keys, name) = (Keys::new(&Name::new("n").unwrap()), Name::new("a").unwrap());
            let key = [keys.queue(&name).as_bytes(), &tail].concat();
            prop_assert_eq!(keys.name_of(&key), Some(name.clone()));
            prop_assert_eq!(keys.noted(SessionId(1), &key), None);
            let ours = keys.ticket(&name, SessionId(1), Slot(0));
            prop_assert_eq!(decode(ours.as_bytes(), &value), None);
            let theirs = format!("n/a/{lease:x}");
            let shared = ticket_value(Serial(1), claim(Mode::Shared, None));
            prop_assert_eq!(decode(theirs.as_bytes(), &shared), None);
        }
    }
}
