//! What `check` and `migrate` see, and servers that do not suit.

use anyhow::Result;
use polylock_api::admin::{Admin, Severity};
use polylock_api::{ErrorKind, Locks};
use polylock_conformance::servers::{Redis, Setup, Topology};

use crate::client::{Client, SHARED};

#[tokio::test]
async fn inspect_names_what_will_bite_without_config() -> Result<()> {
    let config = ["maxmemory 100mb", "maxmemory-policy allkeys-lru", "rename-command CONFIG \"\""];
    let redis = Redis::with_replicas(1, &Setup::default().config(config))?;
    let engine = Client::of(redis.primary().address()).eager().engine().await?;
    let inspection = engine.inspect().await?;
    assert_eq!(inspection.server, redis.version()?);
    let about = |words| inspection.findings.iter().find(|it| it.message.contains(words));
    let severities = ["allkeys-lru", "redis.min_replicas = 1", "redis.grace is 0"]
        .map(|words| about(words).map(|finding| finding.severity));
    assert_eq!(severities, [Severity::Warning, Severity::Unsafe, Severity::Unsafe].map(Some));

    let sound = Client::of(SHARED.primary().address()).engine().await?;
    assert_eq!(sound.inspect().await?.findings, []);
    let replica = Client::of(redis.members()[1].address()).refusal().await;
    assert_eq!(
        (replica.kind(), replica.message()),
        (ErrorKind::Unavailable, "the server is a replica")
    );
    Ok(())
}

#[tokio::test]
async fn the_frontier_parts_earlier_tokens_from_later_ones() -> Result<()> {
    let client = Client::of(SHARED.primary().address()).eager();
    let engine = client.engine().await?;
    let position = async |locks: Locks| anyhow::Ok(locks.lock("a").await?.token().position());
    let before = position(Locks::new(engine.clone())).await?;
    let frontier = engine.frontier().await?;
    assert_eq!(engine.clients().await?, std::slice::from_ref(&client.settings.client));

    SHARED.command(&["DEL", &client.key()])?;
    let after = position(client.connect().await?).await?;
    assert!(frontier.forgetful && before <= frontier.issued && frontier.next <= after);
    assert!(before < after);
    Ok(())
}

#[tokio::test]
async fn the_record_changes_only_from_what_it_is() -> Result<()> {
    let engine = Client::of(SHARED.primary().address()).eager().engine().await?;
    assert!(!engine.swap_record(Some(""), "one").await?);
    assert!(engine.swap_record(None, "").await?);
    assert!(!engine.swap_record(None, "two").await?);
    assert!(engine.swap_record(Some(""), "three").await?);
    assert_eq!(engine.record().await?.as_deref(), Some("three"));
    Ok(())
}

#[tokio::test]
async fn a_newer_format_and_foreign_keys_are_left_alone() -> Result<()> {
    for (command, words) in [
        (&["HSET", "meta", "\0\0\0\x02"][..], "upgrade polylock"),
        (&["HSET", "price", "10"], "another application"),
        (&["SET", "text"], "another application"),
    ] {
        let client = Client::of(SHARED.primary().address());
        let key = client.key();
        SHARED.command(&[&[command[0], &key], &command[1..]].concat())?;
        let stored = SHARED.command(&["DUMP", &key])?;
        let error = client.refusal().await;
        assert!(error.message().contains(words), "{error}");
        assert_eq!(SHARED.command(&["DUMP", &key])?, stored);
    }
    Ok(())
}
