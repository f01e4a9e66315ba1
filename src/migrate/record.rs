//! What a namespace remembers of the moves into it and out of it.
//!
//! The record is one JSON object, changed only by compare-and-swap. A namespace that never took
//! part in a migration has none.

use polylock_api::admin::Admin;
use polylock_api::store::{FORMAT, check_format};
use polylock_api::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::numbering::Numbering;
use super::refusal;

/// One migration, as each of its two namespaces keeps it.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(super) struct Move {
    /// Random. It is what ties the two records together, since hosts spell addresses differently.
    pub id: u64,
    /// The move by which the locks last left the namespace that this one is bound for.
    pub follows: Option<u64>,
    pub from: String,
    pub to: String,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// It can still be called off. As a departure this is a proposal, which any client that uses
    /// the old namespace alone strikes out.
    Open,
    /// There is no way back, and the new tokens are not fixed yet.
    Decided,
    /// The new namespace has taken over.
    Done(Numbering),
}

impl Move {
    pub fn at(&self, phase: Phase) -> Self {
        Self { phase, ..self.clone() }
    }

    pub fn is_decided(&self) -> bool {
        self.phase != Phase::Open
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done(_))
    }

    /// Whether this is the same move as `other`, and has come at least as far.
    pub fn has_reached(&self, other: &Self) -> bool {
        let rank = |it: &Self| (it.is_decided(), it.is_done());
        self.id == other.id && rank(self) >= rank(other)
    }

    /// Why a client cannot use the namespace that this move has left.
    pub fn has_left(&self) -> Error {
        let (from, to) = (self.from.escape_debug(), self.to.escape_debug());
        refusal(format!(
            "the locks of {from} have moved to {to}: set `url` to that. To move them back, \
             migrate from there"
        ))
    }

    /// Why an operator who calls the old namespace `named` cannot cut over.
    pub fn began_elsewhere(&self, named: &str) -> Error {
        let (from, named) = (self.from.escape_debug(), named.escape_debug());
        refusal(format!(
            "the migration began from {from}, and no live client shows that {named} is the same: \
             spell [migrate_from] as the clients do, or run `polylock migrate abandon` first"
        ))
    }

    /// Why a client cannot use the namespace that this move is bound for.
    pub fn is_not_over(&self) -> Error {
        let (from, to) = (self.from.escape_debug(), self.to.escape_debug());
        refusal(format!(
            "the migration from {from} to {to} is not cut over yet: keep [migrate_from] until \
             `polylock migrate cut-over` has succeeded. If it was rolled back, run \
             `polylock migrate abandon` with [migrate_from] set"
        ))
    }
}

/// The latest move in each direction. Deciding an arrival clears the departure, so a departure is
/// older than an open arrival, and younger than any other.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(super) struct Moves {
    pub arrival: Option<Move>,
    pub departure: Option<Move>,
}

impl Moves {
    /// The move into this namespace that is not done yet.
    pub fn awaited(&self) -> Option<&Move> {
        self.arrival.as_ref().filter(|arrival| !arrival.is_done())
    }

    /// The move that took the locks elsewhere.
    pub fn left(&self) -> Option<&Move> {
        self.departure.as_ref().filter(|departure| departure.is_decided())
    }

    pub fn numbering(&self) -> Numbering {
        match self.arrival {
            Some(Move { phase: Phase::Done(numbering), .. }) => numbering,
            _ => Numbering::default(),
        }
    }
}

#[derive(Deserialize, Serialize)]
struct Stored<T> {
    format: u32,
    /// Random, so that no two writes are alike and a swap notices every change in between.
    #[serde(default)]
    stamp: u64,
    #[serde(flatten)]
    body: T,
}

/// A namespace's record, as it was when read.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) struct Record {
    pub moves: Moves,
    text: Option<String>,
}

impl Record {
    pub async fn read(admin: &dyn Admin) -> Result<Self> {
        let text = admin.record().await?;
        Ok(Self { moves: text.as_deref().map(decode).transpose()?.unwrap_or_default(), text })
    }

    /// Stores a change unless the record has changed since it was read, and says whether it did.
    pub async fn update(&self, admin: &dyn Admin, change: impl FnOnce(&mut Moves)) -> Result<bool> {
        let mut body = self.moves.clone();
        change(&mut body);
        let stored = Stored { format: FORMAT, stamp: fastrand::u64(..), body };
        let text = serde_json::to_string(&stored).expect("numbers and strings always serialize");
        admin.swap_record(self.text.as_deref(), &text).await
    }

    /// Strikes out a proposal to leave the namespace. `false` means that it must be read again.
    pub async fn veto(&self, admin: &dyn Admin) -> Result<bool> {
        match &self.moves.departure {
            Some(proposal) if !proposal.is_decided() => {
                self.update(admin, |moves| moves.departure = None).await
            }
            _ => Ok(true),
        }
    }
}

fn decode(text: &str) -> Result<Moves> {
    let unreadable = |error| {
        let message = "the namespace's migration record was not written by polylock";
        Error::new(ErrorKind::Backend, message).with_source(error)
    };
    check_format(serde_json::from_str::<Stored<()>>(text).map_err(unreadable)?.format)?;
    Ok(serde_json::from_str::<Stored<Moves>>(text).map_err(unreadable)?.body)
}
