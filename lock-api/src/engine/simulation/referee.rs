//! Checks every grant against what other guards were promised.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::store::granted;
use crate::{FencingToken, Guard, Mode};

pub(super) struct Referee {
    pub seed: u64,
    holds: Mutex<Vec<Hold>>,
    tokens: Mutex<HashMap<String, FencingToken>>,
}

struct Hold {
    name: String,
    mode: Mode,
    token: FencingToken,
    /// The latest time that `valid_for` has vouched for. `None` once released.
    promised: Option<Instant>,
    lost: bool,
}

impl Referee {
    pub fn new(seed: u64) -> Self {
        Self { seed, holds: Mutex::default(), tokens: Mutex::default() }
    }

    /// Checks a new guard, and returns the number of its hold.
    pub fn granted(&self, guard: &Guard, mode: Mode) -> usize {
        let (seed, now, name, token) = (self.seed, Instant::now(), guard.name(), guard.token());
        assert!(guard.is_held(), "seed {seed} handed out a lost guard");

        let mut tokens = self.tokens.lock();
        let highest = tokens.get(name).copied();
        assert!(mode != Mode::Exclusive || highest < Some(token), "seed {seed}: a token fell");
        tokens.insert(name.to_owned(), highest.map_or(token, |highest| highest.max(token)));

        let mut holds = self.holds.lock();
        let promised = Some(now + guard.valid_for());
        holds.push(Hold { name: name.to_owned(), mode, token, promised, lost: false });
        let mut valid: Vec<_> =
            holds.iter().filter(|hold| hold.name == name && hold.promised > Some(now)).collect();
        valid.sort_by_key(|hold| hold.token);
        let fit = granted(valid.iter().map(|hold| hold.mode));
        assert_eq!(fit, valid.len(), "seed {seed} has conflicting holders of {name}");
        holds.len() - 1
    }

    pub fn observed(&self, hold: usize, guard: &Guard) {
        let hold = &mut self.holds.lock()[hold];
        assert!(!(hold.lost && guard.is_held()), "seed {} revived a lost guard", self.seed);
        hold.lost = !guard.is_held();
        if !hold.lost {
            hold.promised = hold.promised.max(Some(Instant::now() + guard.valid_for()));
        }
    }

    pub fn released(&self, hold: usize) {
        self.holds.lock()[hold].promised = None;
    }

    /// How many guards there were, and how many of them were lost.
    pub fn counts(&self) -> (u64, u64) {
        let holds = self.holds.lock();
        (holds.len() as u64, holds.iter().filter(|hold| hold.lost).count() as u64)
    }
}
