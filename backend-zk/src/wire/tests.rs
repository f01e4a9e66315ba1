//! Whatever a server sends, parsing it neither panics nor makes something up.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::jute::{Reader, Writer};
use super::sasl::Exchange;
use super::{Code, Done, Multi, Request};

fn parse<T>(request: &Request<T>, reply: &[u8]) -> Option<T> {
    (request.parse)(&mut Reader(reply))
}

/// The reply to a read of several folders, where `None` is one that does not exist.
fn listings(folders: &[Option<Vec<String>>]) -> Vec<u8> {
    let mut reply = Writer::default();
    for folder in folders {
        match folder {
            Some(nodes) => {
                let list = reply.int(8).flag(false).int(0).length(nodes.len());
                nodes.iter().fold(list, |list, node| list.bytes(node))
            }
            None => reply.int(-1).flag(false).int(-101).int(-101),
        };
    }
    reply.int(-1).flag(true).int(-1);
    reply.0
}

#[test]
fn a_multi_names_the_write_that_failed() {
    let mut reply = Writer::default();
    for code in [0, 0, -110, -2] {
        reply.int(-1).flag(false).int(code).int(code);
    }
    let parsed = parse(&Multi::default().finish(), &reply.int(-1).flag(true).int(-1).0);
    assert_eq!(parsed.map(Result::err), Some(Some((2, Code::NODE_EXISTS))));
}

#[test]
fn a_creation_in_a_multi_reads_with_or_without_its_stat() {
    let mut reply = Writer::default();
    reply.int(1).flag(false).int(0).bytes("/a");
    reply.int(15).flag(false).int(0).bytes("/b").raw(&[0; 68]);
    let parsed = parse(&Multi::default().finish(), &reply.int(-1).flag(true).int(-1).0);
    let results = parsed.and_then(Result::ok).unwrap_or_default();
    assert!(matches!(&results[..], [Done::Created(a), Done::Created(b)] if a == "/a" && b == "/b"));
}

#[test]
fn digest_md5_gives_the_digests_of_rfc_2831() {
    let challenge = r#"realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth""#;
    let (uri, cnonce) = ("imap/elwood.innosoft.com", "OA6MHXh6VqTrRk");
    let exchange = Exchange::with(challenge, "chris", "secret", uri, cnonce).unwrap();
    assert!(exchange.response.contains("response=d388dad90d4bbd760a152321f2143af7"));
    assert!(exchange.verify("rspauth=ea40f60335c427b5527b84dbabcdfffd").is_ok());
    assert!(exchange.verify("rspauth=ea40f60335c427b5527b84dbabcdfffe").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn listings_read_back_whole_or_not_at_all(
        folders in vec(proptest::option::of(vec(".{0,8}", 0..4)), 0..4),
    ) {
        let (request, reply) = (Request::children_of_each([]), listings(&folders));
        let expected = folders.into_iter().map(|nodes| nodes.ok_or(Code::NO_NODE)).collect();
        prop_assert_eq!(parse(&request, &reply), Some(expected));
        prop_assert!((0..reply.len()).all(|end| parse(&request, &reply[..end]).is_none()));
    }

    /// Mostly small numbers, so that lengths and operation codes often pass for real ones.
    #[test]
    fn noise_yields_no_more_than_it_holds(
        reply in vec(prop_oneof![6 => Just(0), 2 => 0..20u8, 1 => any::<u8>()], 0..200),
    ) {
        let sizes = [
            parse(&Request::stat(""), &reply).map(|_| 68),
            parse(&Request::get("", false), &reply).map(|node| 72 + node.data.len()),
            parse(&Request::ephemerals(), &reply).map(|paths| 4 * paths.len()),
            parse(&Request::get_each([]), &reply).map(|reads| 9 * reads.len()),
            parse(&Request::children_of_each([]), &reply).map(|reads| 9 * reads.len()),
            parse(&Multi::default().finish(), &reply).and_then(Result::ok).map(|it| 9 * it.len()),
        ];
        prop_assert!(sizes.into_iter().flatten().all(|size| size <= reply.len()));
    }

    #[test]
    fn no_challenge_draws_out_the_password_or_passes_for_proof(
        challenge in "((realm|nonce|rspauth|.{0,3})=\"?.{0,5}\"?,){0,6}",
    ) {
        if let Ok(exchange) = Exchange::new(&challenge, "app", "open sesame") {
            prop_assert!(!exchange.response.contains("open sesame"));
            prop_assert!(exchange.verify(&challenge).is_err());
        }
    }
}
