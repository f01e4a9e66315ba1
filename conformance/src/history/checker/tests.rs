//! Each violation is caught, and its innocent neighbour is not.

use std::time::Duration;

use polylock_api::FencingToken;
use polylock_api::Mode::{self, Exclusive, Permits, Shared};

use super::Violation::*;
use super::{Demands, Findings, Violation, check};
use crate::Fault;
use crate::history::{Denial, Event, Record, Write};
use crate::suite::{Disturbance, HoldEnd};

const FAULT: Disturbance = Disturbance::Server(Fault::KillLeader);

/// A history of one name. Times are seconds, and a hold's id is its token.
#[derive(Default)]
struct History(Vec<Record>);

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

impl History {
    fn add(mut self, at: u64, who: &str, event: Event) -> Self {
        self.0.push(Record { at: secs(at), who: who.into(), event });
        self
    }

    fn grant(self, who: &str, mode: Mode, hold: u64, [from, until]: [u64; 2]) -> Self {
        let (name, token, until) = ("a".into(), FencingToken::new(hold).unwrap(), secs(until));
        self.add(from, who, Event::Granted { hold, name, mode, token, until })
    }

    fn lock(self, who: &str, hold: u64, span: [u64; 2]) -> Self {
        self.grant(who, Exclusive, hold, span)
    }

    fn write(self, who: &str, hold: u64, count: u64, accepted: bool, held: bool) -> Self {
        let write = Write { position: self.0.len() as u64, count, accepted };
        self.add(100, who, Event::Wrote { hold, write, held })
    }

    fn load(self, who: &str) -> Self {
        self.add(0, who, Event::Loading { names: vec!["a".into()] })
    }

    fn fault(self, [from, to]: [u64; 2], bit: bool) -> Self {
        let injected = self.add(from, "servers", Event::Injected { fault: FAULT });
        injected.add(to, "servers", Event::Healed { fault: FAULT, bit })
    }

    fn findings(&self) -> Findings {
        check(&self.0, &Demands::at_least(1, 0))
    }

    fn violations(&self) -> Vec<Violation> {
        self.findings().violations
    }
}

fn history() -> History {
    History::default()
}

macro_rules! assert_finds {
    ($history:expr, $($pattern:tt)+) => {
        let found = $history.violations();
        assert!(matches!(&found[..], $($pattern)+), "found {found:?}");
    };
}

#[test]
fn exclusive_holds_may_touch_but_not_overlap() {
    assert_finds!(history().lock("p", 1, [0, 5]).lock("q", 2, [5, 9]), []);
    assert_finds!(history().lock("p", 1, [0, 5]).lock("q", 2, [4, 9]), [Overlap { .. }]);
    assert_finds!(history().lock("p", 1, [0, 5]).lock("p", 2, [4, 9]), [Overlap { .. }]);
}

#[test]
fn a_promise_grows_with_renewal_and_ends_with_release_or_death_but_not_with_loss() {
    let first = || history().lock("p", 1, [0, 5]);
    let renewed = first().add(3, "p", Event::Vouched { hold: 1, until: secs(8) });
    assert_finds!(renewed.lock("q", 2, [6, 9]), [Overlap { .. }]);
    assert_finds!(first().add(1, "p", Event::Releasing { hold: 1 }).lock("q", 2, [2, 9]), []);
    assert_finds!(first().add(1, "p", Event::Killed).lock("q", 2, [2, 9]), []);
    let lost = first().add(1, "p", Event::Lost { hold: 1 });
    assert_finds!(lost.lock("q", 2, [2, 9]), [Overlap { .. }]);
}

#[test]
fn readers_share_with_readers_alone() {
    let readers = || history().grant("p", Shared, 2, [0, 5]).grant("q", Shared, 1, [1, 3]);
    assert_finds!(readers(), []);
    assert_finds!(readers().lock("r", 3, [4, 9]), [Overlap { holds }] if holds.len() == 2);
    assert_finds!(readers().grant("r", Permits { take: 1, of: 9 }, 3, [2, 9]), [Overlap { .. }]);
}

#[test]
fn permits_stay_within_the_smallest_limit() {
    let two = || history().grant("p", Permits { take: 2, of: 3 }, 1, [0, 5]);
    assert_finds!(two().grant("q", Permits { take: 1, of: 3 }, 2, [1, 5]), []);
    assert_finds!(two().grant("q", Permits { take: 2, of: 9 }, 2, [1, 5]), [Overlap { .. }]);
    assert_finds!(two().grant("q", Permits { take: 1, of: 2 }, 2, [1, 5]), [Overlap { .. }]);
}

#[test]
fn a_token_must_rise() {
    assert_finds!(history().lock("p", 2, [0, 1]).lock("q", 1, [2, 3]), [TokenOrder { .. }]);
    assert_finds!(history().lock("p", 2, [0, 1]).lock("q", 2, [2, 3]), [TokenOrder { .. }]);
}

#[test]
fn every_update_by_a_valid_holder_counts() {
    let first = || history().lock("p", 1, [0, 1]).lock("q", 2, [2, 3]).write("p", 1, 1, true, true);
    assert_finds!(first().write("q", 2, 2, true, true), []);
    assert_finds!(first().write("q", 2, 1, true, true), [LostUpdate { .. }]);
    assert_finds!(first().write("q", 2, 2, false, true), [HolderRefused { .. }]);
}

#[test]
fn a_write_after_the_successors_must_be_refused() {
    let next = || history().lock("p", 1, [0, 1]).lock("q", 2, [2, 3]).write("q", 2, 1, true, true);
    assert_finds!(next().write("p", 1, 1, false, false), []);
    assert_finds!(next().write("p", 1, 1, true, false), [StaleWrite { .. }]);
}

#[test]
fn lost_is_final() {
    let lost = history().lock("p", 1, [0, 5]).add(5, "p", Event::Lost { hold: 1 });
    assert_finds!(lost.add(6, "p", Event::Vouched { hold: 1, until: secs(9) }), [Revived { .. }]);
}

#[test]
fn a_worker_must_not_crash() {
    let exit = |expected| history().lock("p", 1, [0, 5]).add(5, "p", Event::Exited { expected });
    assert_finds!(exit(true), []);
    assert_finds!(exit(false), [Crashed { .. }]);
}

#[test]
fn an_acquisition_may_only_find_the_lock_busy_or_the_backend_away() {
    let denied = |why| history().lock("p", 1, [0, 5]).add(1, "q", Event::Denied { hold: 2, why });
    assert_finds!(denied(Denial::Busy), []);
    assert_finds!(denied(Denial::Unavailable), []);
    assert_finds!(denied(Denial::Failed("READONLY".into())), [Errored { .. }]);
}

#[test]
fn every_loaded_worker_is_granted_soon_after_healing() {
    let healed = || history().load("p").load("q").fault([1, 5], true).lock("p", 1, [6, 7]);
    assert_eq!(healed().lock("q", 2, [8, 9]).findings().recovery, Some(secs(3)));
    assert_finds!(healed().lock("q", 2, [8, 9]), []);
    assert_finds!(healed(), [NoProgress { left, .. }] if left == &["q"]);
    assert_finds!(healed().lock("q", 2, [50, 51]), [NoProgress { .. }]);
}

#[test]
fn a_run_that_shows_nothing_fails() {
    assert_finds!(history(), [TooFewHolds { found: 0, wanted: 1 }]);
    let calm = || history().lock("p", 1, [0, 1]);
    assert_finds!(calm().fault([2, 3], false), [Toothless { bit: 0, .. }]);
    let found = check(&calm().0, &Demands::at_least(1, 1)).violations;
    assert!(matches!(found[..], [Toothless { .. }]), "found {found:?}");
}

#[test]
fn takeover_counts_from_the_fault_and_stall_from_the_last_grant() {
    let held = history().load("p").lock("p", 1, [1, 5]);
    let findings = held.fault([3, 6], true).lock("p", 2, [8, 9]).findings();
    assert_eq!(findings.holds[0].end, HoldEnd::Lost);
    assert_eq!((findings.takeover, findings.stall), (Some(secs(5)), Some(secs(7))));
}
