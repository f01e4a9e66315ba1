//! The one rule behind mutex, read-write lock, semaphore and election.
//!
//! A ticket is granted when it fits beside *all* the tickets ahead of it, granted or not. So the
//! holders are always the front of the queue, and nobody starves: a reader that arrives behind a
//! waiting writer does not fit beside it, and one small permit cannot slip past a large one.

use crate::Mode;

/// How many tickets at the front of a queue are granted. It reads one more than that at most.
///
/// ```
/// use polylock_api::Mode::{Exclusive, Shared};
/// use polylock_api::store::granted;
///
/// assert_eq!(granted([Shared, Shared, Exclusive, Shared]), 2);
/// ```
pub fn granted(queue: impl IntoIterator<Item = Mode>) -> usize {
    let mut holders = Holders::default();
    queue.into_iter().take_while(|&mode| holders.admit(mode)).count()
}

/// The tickets at the front of a queue, reduced to what decides whether the next one fits.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Holders(Option<Mode>);

impl Holders {
    /// Adds the next ticket if it fits, and says whether it did.
    pub fn admit(&mut self, next: Mode) -> bool {
        let together = match (self.0, next) {
            (None, _) | (Some(Mode::Shared), Mode::Shared) => next,
            (Some(Mode::Permits { take: taken, of: limit }), Mode::Permits { take, of }) => {
                let of = of.min(limit);
                match taken.checked_add(take) {
                    Some(take) if take <= of => Mode::Permits { take, of },
                    _ => return false,
                }
            }
            _ => return false,
        };
        self.0 = Some(together);
        true
    }
}
