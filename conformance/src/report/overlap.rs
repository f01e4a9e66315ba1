//! Where a timeline shows two holders.

use std::collections::HashMap;
use std::time::Duration;

use crate::suite::{HoldSpan, Timeline};

/// A time in which a name had more holders than it may.
#[derive(Debug, Eq, PartialEq)]
pub(crate) struct Overlap<'a> {
    pub name: &'a str,
    pub from: Duration,
    pub to: Duration,
}

/// Each runs from a grant that did not fit until the first of those holds ended.
pub(crate) fn overlaps(timeline: &Timeline) -> Vec<Overlap<'_>> {
    let mut holds: Vec<_> = timeline.holds.iter().collect();
    holds.sort_by_key(|hold| (hold.from, hold.to));
    let mut valid_by_name = HashMap::<&str, Vec<&HoldSpan>>::new();
    let overlaps = holds.into_iter().filter_map(|hold| {
        let valid = valid_by_name.entry(&hold.name).or_default();
        valid.retain(|earlier| earlier.to > hold.from);
        valid.push(hold);
        let to = valid.iter().map(|it| it.to).min().filter(|_| !fit(valid))?;
        Some(Overlap { name: &hold.name, from: hold.from, to })
    });
    overlaps.collect()
}

fn fit(holds: &[&HoldSpan]) -> bool {
    crate::conflict::fit(holds.iter().map(|hold| hold.mode))
}

#[cfg(test)]
mod tests {
    use polylock_api::Mode;

    use super::*;
    use crate::compare::sample::hold;

    #[test]
    fn only_holds_that_conflict_overlap() {
        let two = Mode::Permits { take: 1, of: 2 };
        let holds = vec![
            hold("in turn", Mode::Exclusive, 2, 4),
            hold("in turn", Mode::Exclusive, 0, 2),
            hold("read", Mode::Shared, 0, 5),
            hold("read", Mode::Shared, 1, 9),
            hold("read", Mode::Exclusive, 6, 7),
            hold("permits", two, 0, 8),
            hold("permits", two, 1, 4),
            hold("permits", two, 3, 8),
        ];
        let timeline = Timeline { holds, faults: Vec::new() };
        let found = overlaps(&timeline);
        let found: Vec<_> =
            found.iter().map(|it| (it.name, it.from.as_secs(), it.to.as_secs())).collect();
        assert_eq!(found, [("permits", 3, 4), ("read", 6, 7)]);
    }
}
