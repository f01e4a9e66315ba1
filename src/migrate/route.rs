//! The protocol that takes two namespaces through a cut-over.
//!
//! 1. The first migrating client opens an arrival in the new namespace.
//! 2. The operator proposes the departure in the old one, lists its clients, and then decides it.
//!    A client that opens a session too late for the list reads the record afterwards, so it either
//!    strikes out the proposal or is refused.
//! 3. Whoever sees the decision copies it to the new namespace, reads both frontiers, and stores
//!    the numbering on both sides. So an interrupted cut-over is finished by the next client.
//!
//! A client hands out an old token only if it has read both records, while holding both locks, and
//! neither was decided. Its ticket is then older than the frontier, and its grant older than any
//! with a new token. That stays true when one of the two stores forgets its record.

use std::sync::OnceLock;
use std::time::Duration;

use polylock_api::admin::Frontier;
use polylock_api::{Error, ErrorKind, Result};
use tokio::try_join;

use super::numbering::Numbering;
use super::record::{Move, Moves, Phase, Record};
use super::{Fleet, Side, refusal};

/// The longest that locks may stall while the new store's clock catches up with the old tokens.
const LONGEST_STALL: Duration = Duration::from_secs(10);

/// Whose tokens are handed out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stage {
    pub old: Numbering,
    /// Set from the cut-over on.
    pub new: Option<Numbering>,
}

/// Both records, and the move that they tell of if one has begun.
pub(super) struct Look {
    pub old: Record,
    pub new: Record,
    pub current: Option<Move>,
}

impl Look {
    /// Whether the old record has a departure for the current move.
    fn is_proposed(&self) -> bool {
        let id = |it: &Option<Move>| it.as_ref().map(|it| it.id);
        self.current.is_some() && id(&self.old.moves.departure) == id(&self.current)
    }
}

#[derive(Debug)]
pub(super) struct Route {
    pub old: Side,
    pub new: Side,
    /// The decided move that this client has seen in both records.
    witnessed: OnceLock<u64>,
}

impl Route {
    pub fn new(old: Side, new: Side) -> Self {
        Self { old, new, witnessed: OnceLock::new() }
    }

    /// Reads the records, and refuses two that do not belong together. It changes nothing.
    pub async fn look(&self) -> Result<Look> {
        let mut refused = None;
        loop {
            let (old, new) =
                try_join!(Record::read(self.old.admin()?), Record::read(self.new.admin()?))?;
            let error = match self.current(&old.moves, &new.moves).await {
                Ok(current) => return Ok(Look { old, new, current }),
                Err(error) => error,
            };
            // The two reads may have fallen on either side of somebody's writes.
            let records = Some((old, new));
            if refused == records {
                return Err(error);
            }
            refused = records;
        }
    }

    /// Opens the move if nobody has, finishes it if it is decided, and restores a lost record.
    pub async fn settle(&self) -> Result<Stage> {
        loop {
            let look = self.look().await?;
            let old = look.old.moves.numbering();
            match &look.current {
                None => self.open(&look).await?,
                Some(open) if !open.is_decided() => {
                    // To a move from the old namespace to some third, this client is one that stays.
                    if look.is_proposed() || look.old.veto(self.old.admin()?).await? {
                        return Ok(Stage { old, new: None });
                    }
                }
                Some(decided) if self.spread(&look, decided).await? => {}
                Some(Move { phase: Phase::Done(new), .. }) => {
                    // To a move onwards from the new namespace, this client is one that stays.
                    if look.new.veto(self.new.admin()?).await? {
                        return Ok(Stage { old, new: Some(*new) });
                    }
                }
                Some(decided) => self.number(&look, decided).await?,
            }
        }
    }

    /// Decides the move unless some client stands in its way, and finishes it.
    pub async fn cut_over(&self) -> Result<()> {
        loop {
            let look = self.look().await?;
            if look.current.as_ref().is_some_and(Move::is_decided) {
                match self.settle().await?.new {
                    Some(_) => return Ok(()),
                    // The old store has forgotten the decision before anyone acted on it.
                    None => continue,
                }
            }
            // The list is younger than `look`, so younger than any proposal in it.
            let fleet = self.fleet().await?;
            fleet.check_ready()?;
            let Some(open) = &look.current else {
                self.open(&look).await?;
                continue;
            };
            if open.from != self.old.id && fleet.migrating.is_empty() {
                return Err(open.began_elsewhere(&self.old.id));
            }
            // What would keep the new tokens from being fixed must show before there is no way back.
            self.frontiers(&look.old).await?;
            // Rewriting the arrival fails an `abandon` that read it before there was a proposal.
            let phase = match look.is_proposed() {
                false => Phase::Open,
                true if look.new.update(self.new.admin()?, |_| ()).await? => Phase::Decided,
                true => continue,
            };
            let departure = Some(self.ours(open.id, open.follows, phase));
            look.old.update(self.old.admin()?, |moves| moves.departure = departure).await?;
        }
    }

    /// Calls off a move that is not decided. If a cut-over races with it, the cut-over wins.
    pub async fn abandon(&self) -> Result<()> {
        loop {
            let Look { old, new, current } = self.look().await?;
            let Some(current) = current else { return Ok(()) };
            if current.is_decided() {
                let message = "the migration is cut over, so it cannot be abandoned: finish it, \
                               and then migrate back";
                return Err(refusal(message));
            }
            self.fleet().await?.check_rolled_back()?;
            // This read is younger than that of `new`, so it shows any proposal that came before.
            let admin = self.old.admin()?;
            if Record::read(admin).await? == old && old.veto(admin).await? {
                new.update(self.new.admin()?, |moves| moves.arrival = None).await?;
            }
        }
    }

    pub async fn fleet(&self) -> Result<Fleet> {
        let (old, new) = try_join!(self.old.admin()?.clients(), self.new.admin()?.clients())?;
        Ok(Fleet::of(old, new, &self.new.id))
    }

    pub async fn close(&self) -> Result<()> {
        let (old, new) = tokio::join!(self.old.lock.close(), self.new.lock.close());
        old.and(new)
    }

    /// The move between these two namespaces, as far as either knows it to have come.
    async fn current(&self, old: &Moves, new: &Moves) -> Result<Option<Move>> {
        if let Some(earlier) = old.awaited() {
            return Err(earlier.is_not_over());
        }
        let arrival = new.arrival.as_ref().filter(|it| !it.is_decided() || new.left().is_none());
        // Where only one side tells of a decision, taking it for ours needs some evidence.
        let witnessed = |it: &Move| self.witnessed.get() == Some(&it.id);
        let current = match (&old.departure, arrival) {
            (Some(out), Some(into)) if out.id == into.id => {
                if out.is_decided() {
                    self.witnessed.get_or_init(|| out.id);
                }
                if into.has_reached(out) { into } else { out }
            }
            (Some(out), _) if out.is_decided() => {
                // A snapshot can take a store back to the departure that this move has undone.
                let restored = new.left().is_some_and(|left| out.follows == Some(left.id));
                let ours = (witnessed(out) || out.to == self.new.id)
                    && (restored || !new.arrival.as_ref().is_some_and(Move::is_decided));
                let forgotten =
                    (restored || new.left().is_none()) && is_forgetful(&self.new).await?;
                if !ours || (out.is_done() && !forgotten) {
                    return Err(new.left().unwrap_or(out).has_left());
                }
                out
            }
            (_, Some(into)) if into.is_decided() => {
                let ours = witnessed(into) || into.from == self.old.id;
                if !(ours && is_forgetful(&self.old).await?) {
                    let (from, to) = (into.from.escape_debug(), into.to.escape_debug());
                    return Err(refusal(format!(
                        "{to} has taken over from {from} already: remove [migrate_from], or \
                         migrate to another namespace"
                    )));
                }
                into
            }
            (_, Some(into)) => into,
            (_, None) => return Ok(None),
        };
        Ok(Some(current.clone()))
    }

    /// Reserves the new namespace.
    async fn open(&self, look: &Look) -> Result<()> {
        let admin = self.new.admin()?;
        if let Some(unfinished) = look.new.moves.left().filter(|left| !left.is_done()) {
            return Err(unfinished.is_not_over());
        }
        Fleet::check_vacant(admin.clients().await?, &self.new.id)?;
        let arrival =
            self.ours(fastrand::u64(..), look.new.moves.left().map(|it| it.id), Phase::Open);
        let reserve = |moves: &mut Moves| {
            *moves = Moves { arrival: Some(arrival.clone()), departure: moves.left().cloned() };
        };
        if !look.new.update(admin, reserve).await? {
            return Ok(());
        }
        // A client that came after the first list may have read the record before this write.
        let vacant = Fleet::check_vacant(admin.clients().await?, &self.new.id);
        if vacant.is_err() {
            let record = Record::read(admin).await?;
            if record.moves.arrival == Some(arrival) {
                record.update(admin, |moves| moves.arrival = None).await?;
            }
        }
        vacant
    }

    /// Copies a decision to a record that lags behind it, and says whether one did.
    async fn spread(&self, look: &Look, decided: &Move) -> Result<bool> {
        let lags = |known: &Option<Move>| !known.as_ref().is_some_and(|it| it.has_reached(decided));
        let known = Some(decided.clone());
        if lags(&look.new.moves.arrival) {
            let arrive = |moves: &mut Moves| *moves = Moves { arrival: known, departure: None };
            look.new.update(self.new.admin()?, arrive).await?;
        } else if lags(&look.old.moves.departure) {
            look.old.update(self.old.admin()?, |moves| moves.departure = known).await?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Fixes the new tokens, now that both records keep any more old ones from being handed out.
    async fn number(&self, look: &Look, decided: &Move) -> Result<()> {
        let (top, mut new) = self.frontiers(&look.old).await?;
        while let Some(lag) = lag(top, new) {
            tokio::time::sleep(lag).await;
            new = self.new.admin()?.frontier().await?;
        }
        let done = Some(decided.at(Phase::Done(Numbering::above(top, new))));
        look.new.update(self.new.admin()?, |moves| moves.arrival = done).await.map(drop)
    }

    /// The greatest position of an old token, and the frontier of the new store.
    async fn frontiers(&self, old: &Record) -> Result<(u64, Frontier)> {
        let top = old.moves.numbering().top(self.old.admin()?.frontier().await?);
        let new = self.new.admin()?.frontier().await?;
        match lag(top, new) {
            Some(lag) if lag > LONGEST_STALL => {
                let lag = humantime::format_duration(Duration::from_secs(lag.as_secs()));
                let message = format!(
                    "tokens here follow the server's clock, which is {lag} behind those of {}: \
                     check the clock, or cut over after that time",
                    self.old.id
                );
                Err(Error::new(ErrorKind::Unavailable, message).with_endpoint(&self.new.id))
            }
            _ => Ok((top, new)),
        }
    }

    fn ours(&self, id: u64, follows: Option<u64>, phase: Phase) -> Move {
        Move { id, follows, from: self.old.id.clone(), to: self.new.id.clone(), phase }
    }
}

async fn is_forgetful(side: &Side) -> Result<bool> {
    Ok(side.admin()?.frontier().await?.forgetful)
}

/// A store that can forget its record cannot keep an offset, so its clock has to pass the position
/// `top` instead. This is how long that takes.
fn lag(top: u64, new: Frontier) -> Option<Duration> {
    let micros = Numbering::above(top, new).offset();
    (new.forgetful && micros > 0).then(|| Duration::from_micros(micros))
}
