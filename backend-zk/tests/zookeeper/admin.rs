//! The operator's view.

use std::time::Duration;

use anyhow::{Context, Result};
use polylock_api::Settings;
use polylock_api::admin::Severity;

use crate::server::{client, connect, plain, settings};

#[tokio::test]
async fn a_clamped_timeout_is_the_lease_and_is_reported() -> Result<()> {
    let (asked, granted) = (Duration::from_secs(3600), Duration::from_secs(60));
    let locks = connect(plain(), &Settings { lease: asked, ..settings("clamped")? }).await?;
    assert!(locks.lock("a").await?.valid_for() < granted);
    let inspection = locks.backend().admin().context("no admin")?.inspect().await?;
    assert_eq!(inspection.lease, Some(granted));
    assert!(inspection.server.starts_with("ZooKeeper 3."), "{}", inspection.server);
    let [clamped, standalone] = &inspection.findings[..] else { panic!("{inspection:?}") };
    assert!(clamped.severity == Severity::Warning && clamped.message.contains("maxSessionTimeout"));
    assert!(standalone.severity == Severity::Note && standalone.message.contains("standalone"));
    Ok(())
}

#[tokio::test]
async fn clients_the_frontier_and_the_record_are_as_the_namespace_has_them() -> Result<()> {
    let (locks, other) = (client("admin").await?, client("admin").await?);
    let admin = locks.backend().admin().context("no admin")?;
    assert_eq!(admin.clients().await?, vec![settings("admin")?.client; 2]);

    let before = other.lock("a").await?.token().position();
    let frontier = admin.frontier().await?;
    assert!(
        before <= frontier.issued && frontier.next <= other.lock("a").await?.token().position()
    );
    other.close().await?;
    assert_eq!(admin.clients().await?.len(), 1);

    assert_eq!(admin.record().await?, None);
    assert!(!admin.swap_record(Some("one"), "two").await?);
    let (one, rival) =
        tokio::try_join!(admin.swap_record(None, "one"), admin.swap_record(None, "one"))?;
    assert!(one != rival);
    assert!(admin.swap_record(Some("one"), "two").await?);
    assert_eq!(admin.record().await?.as_deref(), Some("two"));
    assert_eq!(locks.list("").await?, []);
    Ok(())
}
