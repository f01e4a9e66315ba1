//! How a namespace's own tokens become those that callers see.

use polylock_api::admin::Frontier;
use polylock_api::{Entry, Error, ErrorKind, FencingToken, Result, Status};
use serde::{Deserialize, Serialize};

/// Fixed at the cut-over into a namespace. The default changes nothing.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(super) struct Numbering {
    /// Added to every position.
    offset: u64,
    /// Tickets at earlier positions joined before the cut-over, and the offset does not cover them.
    first: u64,
}

impl Numbering {
    /// The least offset that puts every later ticket of a store above the position `top`. Any
    /// slack would add up over several moves, and outrun the clock that Redis follows.
    pub fn above(top: u64, new: Frontier) -> Self {
        let offset = top.saturating_add(1).saturating_sub(new.next);
        Self { offset, first: new.next.saturating_add(1) }
    }

    /// The greatest position, as callers see it, of any ticket up to `frontier`.
    pub fn top(self, frontier: Frontier) -> u64 {
        frontier.issued.saturating_add(self.offset)
    }

    /// How many positions it adds.
    pub fn offset(self) -> u64 {
        self.offset
    }

    /// Whether the ticket that has the store's token `own` joined after the cut-over.
    pub fn covers(self, own: FencingToken) -> bool {
        own.position() >= self.first
    }

    /// The token to hand out for a grant with the store's `own`. `None` if its ticket is from before
    /// the cut-over and must join again, which `rejoined` remembers for the next call.
    pub fn grant(self, own: FencingToken, rejoined: &mut bool) -> Result<Option<FencingToken>> {
        if self.covers(own) {
            return self.token(own).map(Some);
        }
        // A store may give a fresh ticket the very position of the frontier, but none below it.
        if std::mem::replace(rejoined, true) && own.position() + 1 < self.first {
            let message = "the backend's positions have gone back since the cut-over, so tokens \
                           would fall: was its data copied to another cluster, or its clock set back?";
            return Err(Error::new(ErrorKind::Backend, message));
        }
        Ok(None)
    }

    fn token(self, own: FencingToken) -> Result<FencingToken> {
        let shift = self.offset.saturating_mul(FencingToken::RANKS.into());
        FencingToken::new(own.get().saturating_add(shift))
    }

    /// A ticket as callers see it. One that is not covered holds a token of the other backend.
    pub fn entry(self, entry: Entry) -> Entry {
        let own = entry.token.filter(|&own| self.covers(own));
        Entry { token: own.and_then(|own| self.token(own).ok()), ..entry }
    }

    /// A queue as callers see it.
    pub fn status(self, mut status: Status) -> Status {
        for entries in [&mut status.holders, &mut status.waiters] {
            *entries = entries.drain(..).map(|entry| self.entry(entry)).collect();
        }
        status
    }
}
