//! What `polylock check` and `polylock migrate` see.

use anyhow::Result;
use polylock_api::FencingToken;
use polylock_conformance::servers::{Etcd, Port, Setup, Topology};

use crate::rig::*;

#[tokio::test]
async fn an_inspection_shows_the_version_a_dead_member_and_a_lack_of_compaction() -> Result<()> {
    let (etcd, dead) = (Etcd::start(1, &Setup::default())?, Port::reserve()?);
    let locks = connect(&[dead.address(), etcd.addresses()[0]], &settings()).await?;
    let finds = async |text: &str| {
        let findings = admin(&locks).inspect().await?.findings;
        anyhow::Ok(findings.iter().any(|finding| finding.message.contains(text)))
    };
    assert_eq!(admin(&locks).inspect().await?.server, etcd.version()?);
    assert!(finds(&format!("{} cannot serve", dead.address())).await?);
    assert!(finds("--auto-compaction-retention").await?);
    etcd.etcdctl(&["compact", &revision(&locks).await?.to_string()])?;
    assert!(!finds("--auto-compaction-retention").await?);
    Ok(())
}

#[tokio::test]
async fn every_live_session_shows_its_client() -> Result<()> {
    let (members, settings) = (shared().addresses(), settings());
    let (one, other) = (connect(&members, &settings).await?, connect(&members, &settings).await?);
    assert_eq!(admin(&one).clients().await?, vec![settings.client.clone(); 2]);
    other.close().await?;
    assert_eq!(admin(&one).clients().await?, [settings.client]);
    Ok(())
}

#[tokio::test]
async fn the_frontier_lies_between_earlier_and_later_tokens() -> Result<()> {
    let locks = connect(&shared().addresses(), &settings()).await?;
    let earlier = locks.lock("a").await?.token();
    let frontier = admin(&locks).frontier().await?;
    assert!(earlier < FencingToken::at(frontier.issued + 1, 0)?);
    assert!(locks.lock("b").await?.token() >= FencingToken::at(frontier.next, 0)?);
    Ok(())
}

#[tokio::test]
async fn the_record_changes_only_from_what_it_is_and_outlives_its_writer() -> Result<()> {
    let (members, settings) = (shared().addresses(), settings());
    let writer = connect(&members, &settings).await?;
    assert_eq!(admin(&writer).record().await?, None);
    let swaps =
        [(Some(""), false), (None, true), (None, false), (Some("x"), false), (Some("1"), true)];
    for (turn, (old, swapped)) in swaps.into_iter().enumerate() {
        assert_eq!(admin(&writer).swap_record(old, &turn.to_string()).await?, swapped);
    }
    writer.close().await?;
    let reader = connect(&members, &settings).await?;
    assert_eq!(admin(&reader).record().await?.as_deref(), Some("4"));
    assert_eq!(reader.list("").await?, []);
    Ok(())
}
