//! Which holders may be inside together. It is written apart from the rule that the stores use, so
//! that an error there cannot hide here.

use polylock_api::Mode;

pub(crate) fn fit(modes: impl IntoIterator<Item = Mode>) -> bool {
    let inside = Vec::from_iter(modes);
    let weight = |mode: &Mode| match *mode {
        Mode::Permits { take, .. } => u64::from(take),
        Mode::Exclusive | Mode::Shared => u64::from(u32::MAX) + 1,
    };
    let taken: u64 = inside.iter().map(weight).sum();
    inside.len() == 1
        || inside.iter().all(|mode| *mode == Mode::Shared)
        || inside.iter().all(|mode| matches!(*mode, Mode::Permits { of, .. } if taken <= of.into()))
}
