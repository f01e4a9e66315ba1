use polylock_api::store::{Claim, FORMAT, check_format, granted};
use polylock_api::{Address, FencingToken, Mode, Name};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn a_claim_in_format_1_still_reads() {
    let stored = br#"{"mode":{"permits":{"take":2,"of":9}},"rank":3,"turns":1,"since":1000,
        "client":{"host":"web-1","pid":7},"value":"node-a"}"#;
    let entry = Claim::decode(stored).unwrap().into_entry(5);
    assert_eq!(entry.mode, Mode::Permits { take: 2, of: 9 });
    assert_eq!((entry.token.unwrap().get(), entry.client.unwrap().pid), (5 * 2048 + 3, 7));
    assert!(check_format(1).is_ok() && check_format(FORMAT + 1).is_err());
}

#[test]
fn a_token_fits_a_signed_column_or_is_refused() {
    assert_eq!(i64::from(FencingToken::at((1 << 52) - 1, 2047).unwrap()), i64::MAX);
    assert!(FencingToken::at(1 << 52, 0).is_err() && FencingToken::at(1 << 63, 0).is_err());
    assert_eq!(serde_json::to_string(&FencingToken::new(7).unwrap()).unwrap(), r#""7""#);
}

fn mode() -> impl Strategy<Value = Mode> {
    let permits = (1..4u32, 3..8u32).prop_map(|(take, of)| Mode::Permits { take, of });
    prop_oneof![1 => Just(Mode::Exclusive), 2 => Just(Mode::Shared), 6 => permits]
}

/// The rule in its plainest words: may all of these hold a name at once?
fn fit_together(modes: &[Mode]) -> bool {
    let permits =
        |mode: &Mode| if let Mode::Permits { take, of } = *mode { Some((take, of)) } else { None };
    match modes.iter().map(permits).collect::<Option<Vec<_>>>() {
        _ if modes.len() <= 1 => true,
        Some(all) => all.iter().all(|&(_, of)| all.iter().map(|(take, _)| take).sum::<u32>() <= of),
        None => modes.iter().all(|&mode| mode == Mode::Shared),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_name_comes_back_from_a_spelling_that_is_safe_everywhere(text in "(?s).{1,64}") {
        let name = Name::new(&text).unwrap();
        let encoded = name.encoded();
        prop_assert!(encoded.chars().all(|c| c.is_ascii_alphanumeric() || "-_:%".contains(c)));
        let first: String = text.chars().take(1).collect();
        prop_assert!(encoded.starts_with(&*Name::encode_prefix(&first)));
        prop_assert_eq!(Name::decode(&encoded), Some(name.clone()));
    }

    #[test]
    fn a_name_has_only_one_spelling(stored in "([a/.%]|%2[fF]|%61|%FF){0,6}") {
        if let Some(name) = Name::decode(&stored) {
            prop_assert_eq!(name.encoded(), stored);
        }
    }

    #[test]
    fn foreign_bytes_are_no_claim(stored in prop::collection::vec(any::<u8>(), 0..64)) {
        prop_assert_eq!(Claim::decode(&stored), None);
    }

    #[test]
    fn an_address_that_parses_prints_as_itself(text in "([a1.:é\\[\\]]|::1){0,8}") {
        if let Ok(address) = Address::parse(&text, 1) {
            prop_assert_eq!(Address::parse(&address.to_string(), 2).unwrap(), address);
        }
    }

    #[test]
    fn a_ticket_is_granted_when_it_fits_beside_all_ahead(queue in prop::collection::vec(mode(), 0..8)) {
        let holders = granted(queue.iter().copied());
        for index in 0..queue.len() {
            prop_assert_eq!(index < holders, fit_together(&queue[..=index]));
        }
    }
}
