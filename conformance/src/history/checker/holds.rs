//! From events to the spans that guards vouched for.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use polylock_api::{FencingToken, Mode};

use super::Violation;
use crate::history::{Event, HoldId, Record, Who, Write};
use crate::suite::{HoldEnd, HoldSpan};

/// The time for which one guard promised that nobody else would be granted.
///
/// It starts after the grant, and ends with the last promise of `valid_for`, or sooner if the guard
/// was given up or its process killed. Reading as lost takes back no promise: a holder may have
/// timed its work by it.
#[derive(Clone, Debug)]
pub struct Hold {
    /// The worker.
    pub who: Who,
    /// The lock.
    pub name: String,
    /// How it was held.
    pub mode: Mode,
    /// The grant's token.
    pub token: FencingToken,
    /// The start of the span.
    pub from: Duration,
    /// Its end.
    pub to: Duration,
    /// How it ended.
    pub end: HoldEnd,
    /// Its writes, each with whether the guard read as held afterwards.
    pub(super) writes: Vec<(Write, bool)>,
}

struct Draft {
    hold: Hold,
    read_as_lost: bool,
    over: bool,
}

impl Draft {
    fn end(&mut self, at: Duration, end: HoldEnd) {
        if !std::mem::replace(&mut self.over, true) && at < self.hold.to {
            self.hold.to = at;
            if !self.read_as_lost {
                self.hold.end = end;
            }
        }
    }
}

/// The holds in order of their start, and the guards that read as held after reading as lost.
pub(super) fn gather(history: &[&Record]) -> (Vec<Hold>, Vec<Violation>) {
    let mut workers = BTreeMap::<&Who, BTreeMap<HoldId, Draft>>::new();
    let mut killed = Vec::new();
    let mut revivals = Vec::new();
    for Record { at, who, event } in history {
        let drafts = workers.entry(who).or_default();
        match *event {
            Event::Granted { hold: id, ref name, mode, token, until } => {
                let (who, name, end, writes) = (who.clone(), name.clone(), HoldEnd::Lost, vec![]);
                let hold = Hold { who, name, mode, token, from: *at, to: until, end, writes };
                drafts.insert(id, Draft { hold, read_as_lost: false, over: false });
            }
            Event::Vouched { hold, until } if let Some(draft) = drafts.get_mut(&hold) => {
                draft.hold.to = draft.hold.to.max(until);
                if std::mem::take(&mut draft.read_as_lost) {
                    revivals.push(Violation::Revived { hold: draft.hold.clone() });
                }
            }
            Event::Lost { hold } if let Some(draft) = drafts.get_mut(&hold) => {
                draft.read_as_lost = true;
            }
            Event::Wrote { hold, write, held } if let Some(draft) = drafts.get_mut(&hold) => {
                draft.hold.writes.push((write, held));
            }
            Event::Releasing { hold } if let Some(draft) = drafts.get_mut(&hold) => {
                draft.end(*at, HoldEnd::Released);
            }
            Event::Killed => killed.push((who, *at)),
            _ => {}
        }
    }
    // A worker may record a little more while its signal is on the way, so kills are applied last.
    for (who, at) in killed {
        let drafts = workers.get_mut(who).into_iter().flat_map(BTreeMap::values_mut);
        drafts.for_each(|draft| draft.end(at.max(draft.hold.from), HoldEnd::Killed));
    }
    let drafts = workers.into_values().flat_map(BTreeMap::into_values);
    let mut holds: Vec<Hold> = drafts.map(|d| d.hold).filter(|hold| hold.from < hold.to).collect();
    holds.sort_by_key(|hold| hold.from);
    (holds, revivals)
}

impl From<&Hold> for HoldSpan {
    fn from(hold: &Hold) -> Self {
        let Hold { mode, token, from, to, end, .. } = *hold;
        Self { holder: hold.who.to_string(), name: hold.name.clone(), mode, token, from, to, end }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { who, mode, token, from, to, .. } = self;
        write!(f, "{who} ({mode}, token {token}, {from:.3?} to {to:.3?})")
    }
}
