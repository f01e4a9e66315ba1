//! The operator's steps, and the configs that each refuses.

use polylock::migrate::Step;
use polylock::{ErrorKind, Result};
use tokio::time::sleep;

use crate::site::{LEASE, Site, TODAY, assert_refused};

#[tokio::test(start_paused = true)]
async fn the_status_follows_a_fleet_through_the_steps() -> Result<()> {
    let (old, new) = (Site::new("old"), Site::new("new"));
    let operator = old.operator(&new).await;
    let status = async || {
        let progress = operator.status().await?;
        let fleet = progress.fleet;
        let counts = [fleet.old_only.len(), fleet.migrating.len(), fleet.new_only.len()];
        Result::<_>::Ok((progress.step, counts))
    };

    let before = old.plain().await?;
    assert_eq!(status().await?, (Step::RollOutBoth, [1, 0, 0]));
    assert_refused(operator.cut_over().await, "old-only clients are live");
    assert_eq!((old.record(), new.record()), (None, None));

    let during = old.to(&new).await?;
    assert_eq!(status().await?, (Step::RollOutBoth, [1, 1, 0]));
    assert_refused(operator.cut_over().await, "old-only clients are live");
    assert_refused(new.plain().await, "polylock migrate cut-over");

    before.stop().await;
    assert_eq!(status().await?, (Step::CutOver, [0, 1, 0]));
    assert_eq!(operator.cut_over().await?.step, Step::RollOutNew);
    assert_refused(old.plain().await, "have moved to new");

    let _after = new.plain().await?;
    assert_eq!(status().await?, (Step::RollOutNew, [0, 1, 1]));
    during.stop().await;
    assert_eq!(status().await?, (Step::Done, [0, 0, 1]));

    let records = (old.record(), new.record());
    assert_eq!(operator.cut_over().await?.step, Step::Done);
    assert_refused(operator.abandon().await, "cannot be abandoned");
    assert_eq!((old.record(), new.record()), records);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_migrated_reads_one_record_per_session() -> Result<()> {
    let site = Site::new("only");
    let client = site.plain().await?;
    for sessions in 1..=2 {
        for _ in 0..10 {
            client.token().await;
        }
        assert_eq!(site.admin_calls(), sessions);
        client.links[0].expire();
    }
    assert_eq!(site.record(), None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_rollback_is_the_old_config() -> Result<()> {
    let (old, new) = (Site::forgetful("old", TODAY), Site::new("new"));
    let operator = old.operator(&new).await;
    let during = old.to(&new).await?;
    let first = during.token().await;

    let back = old.plain().await?;
    assert!(back.token().await > first);
    assert_refused(operator.abandon().await, "roll out the old config first");
    during.stop().await;

    assert_refused(new.plain().await, "polylock migrate abandon");
    assert_eq!(operator.abandon().await?.step, Step::Idle);
    new.plain().await?.stop().await;

    let last = back.token().await;
    back.stop().await;
    operator.cut_over().await?;
    assert!(new.plain().await?.token().await > last);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_namespace_in_use_cannot_be_moved_to() -> Result<()> {
    let (old, new) = (Site::new("old"), Site::new("new"));
    let _resident = old.plain().await?;
    assert_refused(new.to(&old).await, "which is in use");
    assert_refused(old.to(&old).await, "both lead to old");
    old.plain().await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn one_move_must_be_cut_over_before_the_next() -> Result<()> {
    let [a, b, c] = ["a", "b", "c"].map(Site::new);
    let first = a.to(&b).await?;
    assert_refused(b.to(&c).await, "from a to b is not cut over yet");

    a.cut_over(&b).await?;
    assert_refused(b.to(&a).await, "still migrating away from a");
    assert_refused(a.to(&c).await, "have moved to b");
    assert_refused(c.to(&b).await, "b has taken over from a");
    let _second = b.to(&c).await?;
    assert_refused(b.cut_over(&c).await, "old-only clients are live");

    first.stop().await;
    b.cut_over(&c).await?;
    assert_refused(a.to(&b).await, "have moved to c");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_client_bound_elsewhere_counts_as_old_only() -> Result<()> {
    let [old, new, other] = ["old", "new", "other"].map(Site::new);
    let astray = old.to(&other).await?;
    assert_refused(old.cut_over(&new).await, "old-only clients are live");

    astray.disconnect();
    sleep(LEASE * 2).await;
    old.cut_over(&new).await?;
    astray.reconnect();
    assert_refused(astray.locks.lock("a").await, "have moved to new");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_cut_over_from_the_wrong_backend_is_refused() -> Result<()> {
    let [old, new, typo] = ["old", "new", "typo"].map(Site::new);
    let during = old.to(&new).await?;
    assert_refused(typo.cut_over(&new).await, "the one that they are leaving");
    during.stop().await;
    assert_refused(typo.cut_over(&new).await, "began from old");
    old.cut_over(&new).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_cut_over_mends_a_snapshot_from_before_a_move_back() -> Result<()> {
    let (redis, other) = (Site::forgetful("redis", TODAY), Site::new("other"));
    redis.cut_over(&other).await?;
    let snapshot = redis.record().unwrap();
    other.cut_over(&redis).await?;

    redis.set_record(&snapshot);
    assert_refused(redis.plain().await, "have moved to other");
    other.cut_over(&redis).await?;
    redis.plain().await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_read_is_an_error() {
    for (text, words) in [("hello", "not written by polylock"), (r#"{"format":99}"#, "upgrade")] {
        let site = Site::new("only");
        site.set_record(text);
        let error = site.plain().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Backend);
        assert!(error.message().contains(words), "{error}");
    }
}
