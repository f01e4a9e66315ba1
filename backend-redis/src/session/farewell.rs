//! The last batch of a session.
//!
//! The server finds a closed session's tickets only by sweeping the whole shard. A client that has
//! just a few, as `polylock run` does, spares it that by naming them.

use std::time::SystemTime;

use parking_lot::Mutex;
use polylock_api::store::{Batch, Leave, Outcome};

const FEW: usize = 16;
/// Above that of any other batch, and exact in Lua.
const LAST_SEQUENCE: u64 = 1 << 52;

/// Some of the session's tickets: all of them, if it never had more than [`FEW`] at once.
#[derive(Default)]
pub(super) struct Farewell(Mutex<Vec<Leave>>);

impl Farewell {
    pub fn note(&self, batch: &Batch, outcomes: &[Outcome]) {
        let mut tickets = self.0.lock();
        tickets.retain(|ticket| batch.leaves.iter().all(|leave| leave.serial != ticket.serial));
        let placed = batch.joins.iter().zip(outcomes).filter(|(_, outcome)| {
            matches!(outcome, Outcome::Granted { .. } | Outcome::Queued { .. })
        });
        let room = FEW - tickets.len();
        let leaves = placed.map(|(join, _)| Leave { name: join.name.clone(), serial: join.serial });
        tickets.extend(leaves.take(room));
    }

    pub fn batch(&self) -> Option<Batch> {
        let (leaves, time) = (self.0.lock().clone(), SystemTime::now());
        (!leaves.is_empty()).then(|| Batch {
            sequence: LAST_SEQUENCE,
            time,
            leaves,
            joins: Vec::new(),
        })
    }
}
