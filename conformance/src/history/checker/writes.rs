//! What the register of one name shows, in the order that writes reached it.
//!
//! No lock stops a holder that checks, freezes and then writes, so only a write after which the
//! guard still read as held must be accepted and must count. Any other must just not be accepted
//! after a successor's. An accepted one of those never sets the counter back below a write that
//! counted, since it comes from a later grant, which read the counter later.

use super::{Hold, Violation};

pub(super) fn check(holds: &[&Hold]) -> Vec<Violation> {
    let mut writes: Vec<_> =
        holds.iter().flat_map(|&hold| hold.writes.iter().map(move |w| (hold, w.0, w.1))).collect();
    writes.sort_by_key(|(_, write, _)| write.position);

    let pair = |earlier: &Hold, later: &Hold| Box::new([earlier.clone(), later.clone()]);
    let mut found = Vec::new();
    let (mut accepted, mut counted) = (None::<&Hold>, None::<(&Hold, u64)>);
    for (hold, write, held) in writes {
        if !write.accepted {
            found.extend(held.then(|| Violation::HolderRefused { hold: hold.clone() }));
            continue;
        }
        if let Some(successor) = accepted.replace(hold)
            && successor.from > hold.from
        {
            found.push(Violation::StaleWrite { holds: pair(hold, successor) });
        }
        if held
            && let Some((earlier, count)) = counted.replace((hold, write.count))
            && write.count <= count
        {
            found.push(Violation::LostUpdate { holds: pair(earlier, hold) });
        }
    }
    found
}
