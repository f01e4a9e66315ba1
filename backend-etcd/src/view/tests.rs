use polylock_api::Mode::{Exclusive, Shared};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::layout::{Owner, Ticket};

const ME: SessionId = SessionId(1);
const OTHER: SessionId = SessionId(2);

/// A ticket whose serial is its position.
fn ticket(session: SessionId, key: u8, position: Revision, mode: Mode) -> Ticket {
    let owner = Some(Owner { session, serial: Serial(position as u64) });
    Ticket { key: vec![session.0 as u8, key], position, mode, owner }
}

/// A holder at revision 1, and the session's own ticket behind it at revision 2.
fn behind_a_holder() -> (View, Snapshot) {
    let mut view = View::default();
    view.watched(Some(0));
    view.wait(Serial(2), 2);
    let tickets = vec![ticket(OTHER, 0, 1, Exclusive), ticket(ME, 0, 2, Exclusive)];
    (view, Snapshot { revision: 2, tickets })
}

#[test]
fn a_delete_grants_without_a_read_even_if_it_overtakes_the_snapshot() {
    let (mut view, snapshot) = behind_a_holder();
    view.deleted(3, &snapshot.tickets[0].key);
    view.load(snapshot, ME);
    assert_eq!(view.settle(), [News::Granted(Serial(2))]);
}

#[test]
fn a_late_delete_spares_the_next_ticket_under_that_key() {
    let (mut view, snapshot) = behind_a_holder();
    let key = snapshot.tickets[0].key.clone();
    view.load(snapshot, ME);
    view.deleted(0, &key);
    assert_eq!((view.settle(), view.needs_read()), (vec![], false));
}

#[test]
fn more_overtaking_deletes_than_are_kept_cause_a_read() {
    let (mut view, snapshot) = behind_a_holder();
    view.deleted(3, &snapshot.tickets[0].key);
    (0..RECENT).for_each(|_| view.deleted(4, b"another"));
    view.load(snapshot, ME);
    assert_eq!((view.settle(), view.needs_read()), (vec![], true));
}

#[test]
fn a_ticket_that_goes_with_the_holder_is_not_granted() {
    let (mut view, snapshot) = behind_a_holder();
    let tickets = snapshot.tickets.clone();
    view.load(snapshot, ME);
    tickets.iter().for_each(|ticket| view.deleted(3, &ticket.key));
    assert_eq!(view.settle(), [News::Removed(Serial(2))]);
}

/// A server and a view of it, between which events and snapshots travel at their own pace.
#[derive(Default)]
struct Model {
    revision: Revision,
    queue: Vec<Ticket>,
    events: VecDeque<(Revision, Vec<u8>)>,
    reads: VecDeque<Snapshot>,
    view: View,
}

impl Model {
    fn step(&mut self, action: u8, pick: u8, lossy: bool) {
        match action {
            0..3 => self.join(pick),
            3..5 if !self.queue.is_empty() => {
                self.revision += 1;
                let gone = self.queue.remove(usize::from(pick) % self.queue.len());
                self.events.push_back((self.revision, gone.key));
            }
            5 => self.read(),
            6 => self.reads.pop_front().into_iter().for_each(|read| self.view.load(read, ME)),
            7 if pick < 64 => {
                self.events.clear();
                self.view.watched(Some(self.revision));
            }
            8 if lossy => drop(self.events.pop_front()),
            _ => self
                .events
                .pop_front()
                .into_iter()
                .for_each(|(at, key)| self.view.deleted(at, &key)),
        }
    }

    fn join(&mut self, pick: u8) {
        self.revision += 1;
        let session = [ME, OTHER][usize::from(pick % 2)];
        let mode = [Exclusive, Shared, Mode::Permits { take: 1, of: 2 }][usize::from(pick % 3)];
        let mut candidates = (0..).map(|key| ticket(session, key, self.revision, mode));
        let new = candidates.find(|new| self.queue.iter().all(|old| old.key != new.key)).unwrap();
        new.serial_in(ME).into_iter().for_each(|serial| self.view.wait(serial, self.revision));
        self.queue.push(new);
    }

    fn read(&mut self) {
        self.reads.push_back(Snapshot { revision: self.revision, tickets: self.queue.clone() });
    }

    /// The session's tickets that the server has granted, and those that it has not.
    fn truth(&self) -> [Vec<Serial>; 2] {
        let (holders, waiters) = self.queue.split_at(granted(self.queue.iter().map(|t| t.mode)));
        [holders, waiters].map(|part| part.iter().filter_map(|t| t.serial_in(ME)).collect())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn news_is_true_even_if_events_are_lost_and_complete_if_none_is(
        steps in prop::collection::vec((0..11_u8, any::<u8>()), 0..80),
        lossy: bool,
    ) {
        let mut model = Model::default();
        model.view.watched(Some(0));
        for (action, pick) in steps {
            model.step(action, pick, lossy);
            let [holders, waiters] = model.truth();
            for news in model.view.settle() {
                match news {
                    News::Granted(serial) => prop_assert!(!waiters.contains(&serial)),
                    News::Removed(serial) => {
                        prop_assert!(!waiters.contains(&serial) && !holders.contains(&serial));
                    }
                }
            }
        }
        model.events.drain(..).for_each(|(at, key)| model.view.deleted(at, &key));
        model.view.settle();
        if model.view.needs_read() || lossy {
            model.read();
            model.view.load(model.reads.pop_back().unwrap(), ME);
            model.view.settle();
        }
        let [holders, _] = model.truth();
        prop_assert!(holders.iter().all(|serial| !model.view.waiting.contains_key(serial)));
        prop_assert!(!model.view.needs_read());
    }
}
