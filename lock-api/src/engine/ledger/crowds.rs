//! Names that many of a lane's callers want, and that change hands quickly.
//!
//! Such callers come back one at a time. If each joined at once, the tickets of all clients would
//! soon alternate, and every grant would cost a hand-off through the store. So a request lingers
//! while its lane still has turns in the queue, and those that have gathered share one ticket. That
//! leaves with the lane's last turn at the latest, so the lock is never idle for it.

use std::collections::HashMap;
use std::time::Duration;

use super::SeatId;
use crate::Name;
use crate::engine::Moment;

/// The longest that a request lingers, and how lately a turn must have ended for it to.
const LINGER: Duration = Duration::from_millis(10);

/// How many requests make a crowd. One of them may miss a round of the queue, which then costs its
/// client a tenth of its share at most.
const CROWD: usize = 10;

#[derive(Default)]
pub(super) struct Crowds {
    /// By name, the turns that are left on exclusive tickets that had to wait or are shared.
    turns: HashMap<Name, usize>,
    lingering: HashMap<Name, Vec<SeatId>>,
    /// Until when requests may start to linger.
    busy_until: Moment,
    /// When those that do must join.
    due: Option<Moment>,
}

impl Crowds {
    pub fn due(&self) -> Option<Moment> {
        self.due
    }

    /// Counts the turns of a ticket that has its place.
    pub fn enter(&mut self, name: &Name, turns: usize) {
        *self.turns.entry(name.clone()).or_default() += turns;
    }

    /// Notes that a counted turn has been had.
    pub fn served(&mut self, now: Moment) {
        self.busy_until = now + LINGER;
    }

    /// Counts turns no longer, and returns the requests that must join now.
    pub fn leave(&mut self, name: &Name, turns: usize) -> Vec<SeatId> {
        match self.turns.get_mut(name) {
            Some(left) if *left > turns => {
                *left -= turns;
                Vec::new()
            }
            _ => {
                self.turns.remove(name);
                self.disperse(name)
            }
        }
    }

    /// Lets a request that could share a ticket linger, if it should, and says whether it does.
    pub fn admit(&mut self, name: &Name, id: SeatId, now: Moment) -> bool {
        let Some(turns) = (now < self.busy_until).then(|| self.turns.get(name)).flatten() else {
            return false;
        };
        let lingers = turns + self.lingering.get(name).map_or(0, Vec::len) >= CROWD;
        if lingers {
            self.lingering.entry(name.clone()).or_default().push(id);
            self.due.get_or_insert(now + LINGER);
        }
        lingers
    }

    /// Ends the lingering of one name's requests.
    pub fn disperse(&mut self, name: &Name) -> Vec<SeatId> {
        let seats = self.due.and_then(|_| self.lingering.remove(name)).unwrap_or_default();
        self.due.take_if(|_| self.lingering.is_empty());
        seats
    }

    /// Ends all lingering if its time is up.
    pub fn overdue(&mut self, now: Moment) -> Vec<SeatId> {
        match self.due.take_if(|due| *due <= now) {
            Some(_) => std::mem::take(&mut self.lingering).into_values().flatten().collect(),
            None => Vec::new(),
        }
    }

    pub fn shrink(&mut self) {
        self.turns.shrink_to(self.turns.len() * 2);
    }
}
