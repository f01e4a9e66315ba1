//! Whatever a server sends is read or refused, and what the client writes comes back.

use polylock_api::store::{Join, Serial};
use polylock_api::{FencingToken, Mode, Name};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redis::Value;

use crate::info::Info;
use crate::reply::{Report, notices};
use crate::{error, layout, reader};

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Any reply, with lists of the lengths that real ones have.
pub(crate) fn any_reply() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Nil),
        prop_oneof![any::<i64>(), 0..20_000_i64].prop_map(Value::Int),
        vec(any::<u8>(), 0..70).prop_map(Value::BulkString),
        "q.{0,5}|[0-9]{1,6}|ip|port".prop_map(|text| Value::BulkString(text.into())),
    ];
    leaf.prop_recursive(4, 40, 3, |inner| {
        prop_oneof![
            4 => vec(inner.clone(), 0..4).prop_map(Value::Array),
            1 => vec((inner.clone(), inner), 0..3).prop_map(Value::Map),
        ]
    })
}

fn any_mode() -> impl Strategy<Value = Mode> {
    let permits = any::<(u32, u32)>().prop_map(|(take, of)| Mode::Permits { take, of });
    prop_oneof![Just(Mode::Exclusive), Just(Mode::Shared), permits]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_ticket_comes_back_with_its_token_exact(
        mode in any_mode(),
        value in proptest::option::of("(?s).{0,20}"),
        (turns, since) in any::<(u16, u64)>(),
        (position, rank) in (0..1_u64 << 52, 0..FencingToken::RANKS),
    ) {
        let (name, serial, shared) = (Name::new("a")?, Serial(7), value.as_deref().map(Into::into));
        let join = Join { name, serial, mode, rank, turns, value: shared, waits: true };
        let mut ticket = Vec::new();
        layout::write_ticket(&mut ticket, "s0123456789abcdef", &join, since);
        ticket.extend((position as f64).to_be_bytes());

        let (session, entry) = layout::read_ticket(&ticket).expect("it is whole");
        let token = FencingToken::at(position, rank)?;
        prop_assert_eq!(&session, b"s0123456789abcdef");
        prop_assert_eq!((entry.mode, entry.turns, entry.value), (mode, turns, value));
        prop_assert_eq!(entry.token, Some(token));
        prop_assert!(ticket.ends_with(&layout::token_bytes(token)));
    }

    #[test]
    fn any_bytes_are_a_ticket_or_not(mut bytes in vec(any::<u8>(), 26..80), mode in "[xrp?]") {
        bytes[25] = mode.as_bytes()[0];
        prop_assert_eq!(layout::read_ticket(&bytes).is_some(), bytes.len() >= 55 && mode != "?");
    }

    #[test]
    fn a_report_answers_every_join_or_none(
        head in any::<[u8; 25]>(),
        mail in 0..40_u32,
        rest in vec(prop_oneof![Just(0), Just(b'q'), Just(b'g'), any::<u8>()], 0..60),
        joins in 0..300_usize,
    ) {
        let bytes = [&head[..], &mail.to_be_bytes(), &rest].concat();
        let report = Report::read(&bytes);
        prop_assert_eq!(report.is_some(), rest.len() >= mail as usize);
        if let Some(report) = report {
            prop_assert!(notices(report.mail).count() * 9 <= report.mail.len());
            prop_assert!(report.outcomes(joins).is_none_or(|all| all.len() == joins));
        }
    }

    #[test]
    fn any_reply_is_a_page_or_not(sessions in any_reply(), queues in any_reply()) {
        let count = queues.as_sequence().map(<[_]>::len);
        let page = reader::read_page(&Value::Array(vec![sessions, queues]));
        prop_assert!(page.is_none_or(|parts| Some(parts.len()) == count));
    }

    #[test]
    fn no_refusal_repeats_arguments_or_control_characters(
        code in "ERR|LOST|FORMAT|NOPERM|[A-Z]{0,8}",
        detail in "(?s).{0,30}",
    ) {
        let error = error::refusal(&code, &format!("{detail}, with args beginning with: 'hunter2'"));
        prop_assert!(!error.message().contains("hunter2"));
        prop_assert!(!error.message().contains(char::is_control));
    }

    #[test]
    fn any_info_names_a_product(text in "((redis_version|redis_mode|.{0,9}):?.{0,9}\r?\n){0,6}") {
        let info = Info(text);
        prop_assert!(info.product().starts_with("Redis "));
        let is_sentinel = info.get("redis_mode") == Some("sentinel");
        prop_assert!(!(is_sentinel && info.check_suits(false).is_ok()));
    }
}
