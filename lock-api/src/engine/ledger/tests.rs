//! The ledger, step by step.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::{Call, Ledger, Next, Pilot, SeatId};
use crate::engine::Moment;
use crate::store::{Batch, Layout, Outcome, Serial, SessionId};
use crate::{Error, ErrorKind, FencingToken, Mode, Name, Request, Wait};

const SESSION: SessionId = SessionId(1);
const LEASE: Duration = Duration::from_secs(10);

fn at(millis: u64) -> Moment {
    Moment(Duration::from_millis(millis))
}

fn ledger() -> Ledger {
    let mut ledger = Ledger::new(Layout { batch: 4, ..Layout::default() });
    ledger.opened(SESSION, LEASE, at(0));
    ledger
}

impl Ledger {
    fn ask(&mut self, name: &str, mode: Mode, wait: Wait) -> SeatId {
        self.submit(Request::new(Name::new(name).unwrap(), mode).unwrap().with_wait(wait), 0)
    }

    fn lock(&mut self, name: &str) -> SeatId {
        self.ask(name, Mode::Exclusive, Wait::Forever)
    }

    /// Sends the next batch, and answers every join with `outcome`.
    fn exchange(&mut self, outcome: Outcome) -> Arc<Batch> {
        let batch = self.take_off(Pilot::Driver).unwrap();
        self.land(SESSION, &batch, Pilot::Driver, Some(Ok(vec![outcome; batch.joins.len()])));
        batch
    }

    fn grant_of(&mut self, id: SeatId) -> Poll<Result<Option<u64>, ErrorKind>> {
        let poll = self.poll_grant(id, Waker::noop());
        poll.map_ok(|token| token.map(FencingToken::get)).map_err(|error| error.kind())
    }
}

fn token(position: u64, rank: u16) -> Poll<Result<Option<u64>, ErrorKind>> {
    Poll::Ready(Ok(Some(FencingToken::at(position, rank).unwrap().get())))
}

#[test]
fn adjacent_exclusive_requests_share_a_ticket_and_a_reader_parts_them() {
    let mut ledger = ledger();
    for mode in [Mode::Exclusive, Mode::Exclusive, Mode::Shared, Mode::Exclusive] {
        ledger.ask("a", mode, Wait::Forever);
    }
    let batch = ledger.take_off(Pilot::Driver).unwrap();
    let tickets: Vec<_> = batch.joins.iter().map(|join| (join.rank, join.turns)).collect();
    assert_eq!(tickets, [(0, 2), (2, 1), (3, 1)]);
}

#[test]
fn turns_pass_with_no_batch_and_the_last_one_leaves() {
    let mut ledger = ledger();
    let (first, second) = (ledger.lock("a"), ledger.lock("a"));
    ledger.exchange(Outcome::Granted { position: 7 });
    assert_eq!((ledger.grant_of(second), ledger.grant_of(first)), (Poll::Pending, token(7, 0)));

    ledger.release(first);
    assert!(!ledger.needs_driver());
    assert_eq!((ledger.valid_for(first), ledger.grant_of(second)), (Duration::ZERO, token(7, 1)));

    ledger.withdraw(second);
    assert_eq!(ledger.take_off(Pilot::Driver).unwrap().leaves.len(), 1);
}

#[test]
fn a_ticket_hands_over_to_its_successor_only_if_it_was_granted() {
    for (outcome, handed_over) in [
        (Outcome::Granted { position: 1 }, token(2, 0)),
        (Outcome::Queued { position: 1, behind: None }, Poll::Pending),
    ] {
        let mut ledger = ledger();
        let first = ledger.lock("a");
        let behind = Some(ledger.exchange(outcome).joins[0].serial);
        let second = ledger.lock("a");
        ledger.exchange(Outcome::Queued { position: 2, behind });
        assert_eq!(ledger.grant_of(second), Poll::Pending);
        ledger.withdraw(first);
        assert_eq!(ledger.grant_of(second), handed_over);
    }
}

/// A ledger in which `count` requests share a granted ticket, and the first has had its turn.
fn crowded(count: usize) -> (Ledger, Vec<SeatId>) {
    let mut ledger = ledger();
    let mut seats: Vec<_> = (0..count).map(|_| ledger.lock("a")).collect();
    ledger.exchange(Outcome::Granted { position: 1 });
    ledger.withdraw(seats.remove(0));
    (ledger, seats)
}

#[test]
fn a_crowd_comes_back_on_one_ticket_that_leaves_with_its_last_turn() {
    let (mut ledger, seats) = crowded(12);
    for seat in seats {
        ledger.lock("a");
        assert!(!ledger.needs_driver());
        ledger.withdraw(seat);
    }
    let batch = ledger.take_off(Pilot::Driver).unwrap();
    assert_eq!((batch.leaves.len(), batch.joins.len(), batch.joins[0].turns), (1, 1, 11));
}

#[test]
fn a_request_lingers_only_briefly_and_only_in_a_crowd_that_moves() {
    let (mut few, _) = crowded(4);
    few.lock("a");
    assert!(few.needs_driver());

    let (mut ledger, _) = crowded(12);
    ledger.lock("a");
    assert!(matches!(ledger.next(), Next::Linger(until) if until == at(10)));
    ledger.advance(at(10));
    ledger.exchange(Outcome::Queued { position: 2, behind: None });
    ledger.lock("a");
    assert!(ledger.needs_driver(), "no turn has ended lately");
}

#[test]
fn no_request_overtakes_one_that_lingers() {
    let (mut ledger, _) = crowded(12);
    ledger.lock("a");
    ledger.ask("a", Mode::Shared, Wait::Forever);
    let batch = ledger.take_off(Pilot::Driver).unwrap();
    assert!(batch.joins.iter().map(|join| join.mode).eq([Mode::Exclusive, Mode::Shared]));
}

#[test]
fn no_join_overtakes_a_leave() {
    let mut ledger = ledger();
    let held = ["a", "b", "c", "d", "e"].map(|name| ledger.lock(name));
    assert_eq!(ledger.exchange(Outcome::Granted { position: 1 }).joins.len(), 4);
    ledger.exchange(Outcome::Granted { position: 2 });
    ledger.lock("e");
    held.into_iter().for_each(|id| ledger.withdraw(id));
    let sizes = [3, 4].map(|position| ledger.exchange(Outcome::Granted { position }));
    assert_eq!(sizes.map(|batch| (batch.leaves.len(), batch.joins.len())), [(4, 0), (1, 1)]);
}

#[test]
fn a_batch_holds_no_more_requests_for_a_name_than_a_position_has_tokens() {
    let mut ledger = ledger();
    (0..=FencingToken::RANKS).for_each(|_| _ = ledger.lock("a"));
    let turns =
        [1, 2].map(|position| ledger.exchange(Outcome::Granted { position }).joins[0].turns);
    assert_eq!(turns, [FencingToken::RANKS, 1]);
}

#[test]
fn a_heartbeat_confirmed_after_the_deadline_revives_nothing() {
    let mut ledger = ledger();
    let (holder, waiter) = (ledger.lock("a"), ledger.lock("a"));
    ledger.exchange(Outcome::Granted { position: 1 });
    assert_eq!(ledger.grant_of(holder), token(1, 0));

    ledger.advance(at(9_000));
    let sent = ledger.beat();
    assert_eq!(ledger.valid_for(holder), Duration::from_millis(500));
    ledger.advance(at(9_500));
    ledger.renewed(sent);
    assert_eq!(
        (ledger.valid_for(holder), ledger.grant_of(waiter)),
        (Duration::ZERO, Poll::Pending)
    );
    assert_eq!(ledger.take_ending().unwrap().promised, at(10_000));

    ledger.opened(SessionId(2), LEASE, at(9_500));
    assert_eq!(ledger.take_off(Pilot::Driver).unwrap().joins[0].turns, 1);
}

#[test]
fn a_try_is_told_that_the_name_is_busy_once_its_ticket_has_left() {
    let mut ledger = ledger();
    let tried = ledger.ask("a", Mode::Exclusive, Wait::No);
    ledger.exchange(Outcome::Queued { position: 1, behind: None });
    ledger.granted(SESSION, Serial(1));
    assert_eq!(ledger.grant_of(tried), Poll::Pending);
    ledger.exchange(Outcome::Busy);
    assert_eq!(ledger.grant_of(tried), Poll::Ready(Ok(None)));
}

#[test]
fn the_driver_takes_over_from_a_caller_who_stalls() {
    let mut ledger = ledger();
    ledger.lock("a");
    let own = ledger.take_off(Pilot::Caller).unwrap();
    assert!(matches!(ledger.next(), Next::Rest));
    ledger.lock("b");
    let Next::Watch(until) = ledger.next() else { panic!("it must watch the caller") };
    ledger.advance(until);
    assert!(
        matches!(ledger.next(), Next::Send { batch, resent: true } if Arc::ptr_eq(&batch, &own))
    );
}

#[test]
fn an_outage_is_waited_out_and_a_refusal_is_not() {
    for (kind, heard) in [
        (ErrorKind::Unavailable, Poll::Pending),
        (ErrorKind::PermissionDenied, Poll::Ready(Err(ErrorKind::PermissionDenied))),
    ] {
        let mut ledger = ledger();
        let seat = ledger.lock("a");
        ledger.take_off(Pilot::Driver);
        assert!(ledger.outage(seat, Duration::ZERO).is_none());
        ledger.failed(Call::Batch, Error::new(kind, "no"));
        assert_eq!(ledger.grant_of(seat), heard);
        assert!(ledger.outage(seat, Duration::ZERO).is_some());
    }
}
