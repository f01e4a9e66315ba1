//! Counting witnesses, and reading whatever they say.

use polylock_api::Address;
use proptest::prelude::*;

use super::witnesses::{Primary, Quorum, Seat, Testimony, elect};
use super::{cluster, sentinel};
use crate::properties::{any_reply, seeded};

fn address() -> Address {
    Address { host: "node".into(), port: 1 }
}

/// The word of the primary in `seat`. That of seat 0 is about itself.
fn names(id: &str, seat: u16, seats: u16) -> Testimony {
    Testimony {
        seat: Some(Seat::Slot(seat)),
        seats: seats.into(),
        names: Some(Primary { id: id.into(), address: address() }),
        names_itself: seat == 0,
        others: Vec::new(),
    }
}

#[test]
fn an_old_primary_and_a_new_grace_never_both_have_their_majority() {
    for seats in 2..8 {
        for learnt in 0..1_u32 << (seats - 1) {
            let side = |id, knows| {
                let others = (1..seats).filter(|seat| (learnt >> (seat - 1) & 1 == 1) == knows);
                Vec::from_iter([0].into_iter().chain(others).map(|seat| names(id, seat, seats)))
            };
            let renews = elect(&side("old", false), 0, Quorum::All).is_some();
            let resets = elect(&side("new", true), 0, Quorum::Others).is_some();
            assert!(!(renews && resets), "{seats} seats, of which {learnt:b} know");
            assert!(renews || learnt != 0);
            assert!(resets || learnt.count_ones() + 1 != u32::from(seats));
        }
    }
}

#[test]
fn a_seat_votes_once_and_a_forgetful_witness_is_no_majority() {
    assert_eq!(elect(&[names("a", 1, 3), names("a", 1, 3)], 0, Quorum::All), None);
    assert_eq!(elect(&[names("a", 1, 1)], 3, Quorum::All), None);
    assert!(elect(&[names("a", 0, 1)], 0, Quorum::Others).is_some(), "it has no others");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_replies_are_a_testimony_or_not(
        replies in [any_reply(), any_reply(), any_reply()],
        slot in 0..16_384_u16,
    ) {
        let testimonies = [sentinel::read(&replies), cluster::read(&replies[..2], slot, &address())];
        for testimony in testimonies.into_iter().flatten() {
            prop_assert!(testimony.others.len() <= testimony.seats);
        }
    }

    #[test]
    fn a_redirect_names_its_node(host in "|[a-z0-9.]{1,9}|::1", port in 1..u16::MAX) {
        let node = cluster::redirect(&format!("99 {host}:{port}"), &address());
        let host = if host.is_empty() { address().host } else { host };
        prop_assert_eq!(node, Some(Address { host, port }));
    }
}
