//! What the holds of one name, in order of their start, show by the clock.

use std::time::Duration;

use polylock_api::Mode;

use super::{Hold, Violation};
use crate::suite::{FaultSpan, HoldEnd};

/// Every grant that did not fit beside the holds that were valid then.
pub(super) fn overlaps(holds: &[&Hold]) -> Vec<Violation> {
    let (mut valid, mut found) = (Vec::<&Hold>::new(), Vec::new());
    for hold in holds {
        valid.retain(|earlier| earlier.to > hold.from);
        valid.push(hold);
        if !fit(&valid) {
            found.push(Violation::Overlap { holds: valid.iter().copied().cloned().collect() });
        }
    }
    found
}

/// Every exclusive grant whose token is not above that of the one before it.
pub(super) fn token_falls(holds: &[&Hold]) -> Vec<Violation> {
    let exclusive: Vec<_> = holds.iter().filter(|hold| hold.mode == Mode::Exclusive).collect();
    let falls = exclusive.array_windows().filter(|[earlier, later]| later.token <= earlier.token);
    falls
        .map(|pair| Violation::TokenOrder { holds: Box::new(pair.map(|h| (*h).clone())) })
        .collect()
}

/// The longest time from a fault that ended a hold to the grant that the hold had kept out.
pub(super) fn takeover(holds: &[&Hold], faults: &[FaultSpan]) -> Option<Duration> {
    let cut_short = holds.iter().enumerate().filter(|(_, hold)| hold.end != HoldEnd::Released);
    let times = cut_short.filter_map(|(index, hold)| {
        let cause = faults.iter().map(|fault| fault.from).filter(|&at| at <= hold.to).max()?;
        let heir = holds[index + 1..].iter().find(|next| !fit(&[hold, next]))?;
        heir.from.checked_sub(cause)
    });
    times.max()
}

fn fit(holds: &[&Hold]) -> bool {
    crate::conflict::fit(holds.iter().map(|hold| hold.mode))
}
