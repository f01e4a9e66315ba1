//! Reading what the scripts return. Whatever does not fit is `None`.

use std::time::Duration;

use polylock_api::store::{Outcome, Serial};
use redis::Value;

/// What every reply to a session starts with.
#[derive(Debug)]
pub(crate) struct Report<'a> {
    /// How many bytes of mail the session has been sent in all.
    pub told: u64,
    /// The position of its last batch that had joins.
    position: u64,
    /// How soon some session may run out, if the script looked at the clock.
    pub due_in: Option<Duration>,
    /// Whether dead sessions' tickets are still about.
    pub littered: bool,
    pub mail: &'a [u8],
    /// One for each join that is not granted: its index, what became of it, and the serial ahead.
    notes: &'a [u8],
}

impl<'a> Report<'a> {
    pub fn read(mut bytes: &'a [u8]) -> Option<Self> {
        let from = &mut bytes;
        let mut number = || take(from).map(f64::from_be_bytes);
        let (told, position, due_in) = (number()? as u64, number()? as u64, number()?);
        let ([passes], length) = (take(from)?, u32::from_be_bytes(take(from)?));
        let (mail, notes) = from.split_at_checked(length as usize)?;
        let due_in = Duration::try_from_secs_f64(due_in / 1e6).ok();
        Some(Self { told, position, due_in, littered: passes > 0, mail, notes })
    }

    pub fn outcomes(&self, joins: usize) -> Option<Vec<Outcome>> {
        let (position, mut notes) = (self.position, self.notes);
        let mut outcomes = vec![Outcome::Granted { position }; joins];
        while !notes.is_empty() {
            let (index, [what]) = (u16::from_be_bytes(take(&mut notes)?), take(&mut notes)?);
            let ahead = Serial(u64::from_be_bytes(take(&mut notes)?));
            *outcomes.get_mut(usize::from(index))? = match what {
                b'q' => Outcome::Queued { position, behind: None },
                b'f' => Outcome::Queued { position, behind: Some(ahead) },
                b'b' => Outcome::Busy,
                b'r' => Outcome::Removed,
                _ => return None,
            };
        }
        Some(outcomes)
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Notice {
    Granted,
    Removed,
}

/// The notices in a session's mail, or in one message on its channel.
pub(crate) fn notices(mail: &[u8]) -> impl Iterator<Item = (Notice, Serial)> {
    mail.as_chunks::<9>().0.iter().filter_map(|&[what, serial @ ..]| {
        let notice = match what {
            b'g' => Notice::Granted,
            b'r' => Notice::Removed,
            _ => return None,
        };
        Some((notice, Serial(u64::from_be_bytes(serial))))
    })
}

pub(crate) fn take<const N: usize>(from: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = from.split_first_chunk()?;
    *from = rest;
    Some(*first)
}

pub(crate) fn items(value: &Value) -> Option<&[Value]> {
    if let Value::Array(items) = value { Some(items) } else { None }
}

pub(crate) fn bytes(value: &Value) -> Option<&[u8]> {
    match value {
        Value::BulkString(bytes) => Some(bytes),
        Value::SimpleString(text) | Value::VerbatimString { text, .. } => Some(text.as_bytes()),
        _ => None,
    }
}

pub(crate) fn text(value: &Value) -> Option<&str> {
    str::from_utf8(bytes(value)?).ok()
}

pub(crate) fn number<T: TryFrom<i64>>(value: &Value) -> Option<T> {
    if let Value::Int(number) = value { T::try_from(*number).ok() } else { None }
}
