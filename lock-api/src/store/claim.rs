//! What a store keeps with a ticket, for those who read the queue.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Batch, Join};
use crate::{Client, Entry, Error, ErrorKind, FencingToken, Mode, Result};

/// The version of the layouts that the stores write.
pub const FORMAT: u32 = 1;

/// Refuses a namespace that a later version of polylock has laid out.
pub fn check_format(found: u32) -> Result<()> {
    if found <= FORMAT {
        return Ok(());
    }
    let message = format!(
        "the namespace is stored in format {found}, and this version reads up to {FORMAT}: \
         upgrade polylock"
    );
    Err(Error::new(ErrorKind::Backend, message))
}

/// The description of a ticket, stored as a JSON object.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Claim<'a> {
    /// See [`Join::mode`].
    pub mode: Mode,
    /// See [`Join::rank`].
    pub rank: u16,
    /// See [`Join::turns`].
    pub turns: u16,
    /// See [`Batch::since`].
    pub since: u64,
    /// Whose ticket it is.
    pub client: Cow<'a, Client>,
    /// See [`Join::value`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Cow<'a, str>>,
}

impl<'a> Claim<'a> {
    /// Describes one join of `batch`.
    pub fn new(batch: &Batch, join: &'a Join, client: &'a Client) -> Self {
        Self {
            mode: join.mode,
            rank: join.rank,
            turns: join.turns,
            since: batch.since(),
            client: Cow::Borrowed(client),
            value: join.value.as_deref().map(Cow::Borrowed),
        }
    }

    /// The stored form.
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("numbers and strings always serialize")
    }

    /// Reads the stored form. Anything else is the ticket of another lock library.
    pub fn decode(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice(stored).ok()
    }

    /// The ticket as a status shows it, given its position in the store.
    pub fn into_entry(self, position: u64) -> Entry {
        Entry {
            mode: self.mode,
            token: FencingToken::at(position, self.rank).ok(),
            turns: self.turns,
            since: SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(self.since)),
            client: Some(self.client.into_owned()),
            value: self.value.map(Cow::into_owned),
        }
    }
}
