//! The two sides of a mutex scenario, on whichever kind of lock it runs.
//!
//! Theirs conflicts with ours and with itself. Ours need not conflict with itself: it may be a read.

use anyhow::{Result, ensure};
use polylock_api::{Acquire, FencingToken, Locks, Mode, One};

use crate::suite::Context;
use crate::suite::scenario::Kind;

const ONE_PERMIT: Mode = Mode::Permits { take: 1, of: 1 };

impl Context {
    pub(super) fn our_mode(&self) -> Mode {
        if self.kind() == Kind::ReadWrite { Mode::Shared } else { self.their_mode() }
    }

    pub(super) fn their_mode(&self) -> Mode {
        if self.kind() == Kind::Semaphore { ONE_PERMIT } else { Mode::Exclusive }
    }

    /// The acquisition under test.
    pub(super) fn ours(&self, locks: &Locks, name: &str) -> Acquire<One> {
        locks.acquire(name, self.our_mode())
    }

    /// Its rival.
    pub(super) fn theirs(&self, locks: &Locks, name: &str) -> Acquire<One> {
        locks.acquire(name, self.their_mode())
    }

    /// A later grant of theirs has the greater token. Only exclusive grants promise that.
    pub(super) fn fenced(&self, earlier: FencingToken, later: FencingToken) -> Result<()> {
        let promised = self.their_mode() == Mode::Exclusive;
        ensure!(!promised || earlier < later, "token {later} was granted after {earlier}");
        Ok(())
    }
}
