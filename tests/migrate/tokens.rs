//! Tokens over several moves, and on a store that forgets.

use std::time::Duration;

use polylock::{ErrorKind, FencingToken, Result};
use tokio::time::sleep;

use crate::site::{Site, TODAY, assert_refused};

const HOUR: Duration = Duration::from_secs(3600);
const SECOND: u64 = 1_000_000;

#[tokio::test(start_paused = true)]
async fn a_hundred_moves_use_up_next_to_no_tokens() -> Result<()> {
    let sites = [Site::forgetful("redis", TODAY), Site::new("etcd"), Site::new("zk")];
    let (mut rng, mut home, mut tokens) = (fastrand::Rng::with_seed(1), 0, Vec::new());
    for _ in 0..100 {
        let next = (home + rng.usize(1..3)) % 3;
        let (old, new) = (&sites[home], &sites[next]);
        let during = old.to(new).await?;
        tokens.push(during.token().await);
        old.cut_over(new).await?;
        let after = new.plain().await?;
        tokens.extend([during.token().await, after.token().await]);
        during.stop().await;
        after.stop().await;
        home = next;
    }
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    assert!(tokens.last() < Some(&FencingToken::at(TODAY + 60 * SECOND, 0)?));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn tokens_rise_when_the_store_that_was_moved_to_forgets() -> Result<()> {
    let (old, new) = (Site::forgetful("old", TODAY + 5 * SECOND), Site::forgetful("new", TODAY));
    let during = old.to(&new).await?;
    let mut tokens = vec![during.token().await];
    new.flush();
    tokens.push(during.token().await);
    assert_refused(new.plain().await, "not cut over yet");

    old.cut_over(&new).await?;
    for _ in 0..2 {
        tokens.push(during.token().await);
        new.flush();
        tokens.push(new.plain().await?.token().await);
    }
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_migrating_client_restores_the_record_of_a_store_that_was_left() -> Result<()> {
    let (old, new) = (Site::forgetful("old", TODAY), Site::new("new"));
    let during = old.to(&new).await?;
    old.cut_over(&new).await?;
    let first = during.token().await;
    old.flush();
    assert!(during.token().await > first);
    assert_refused(old.plain().await, "have moved to new");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_cut_over_waits_for_a_clock_that_is_far_behind() -> Result<()> {
    let (old, new) = (Site::new("old"), Site::forgetful("new", TODAY));
    Site::forgetful("ahead", TODAY + 3600 * SECOND).cut_over(&old).await?;
    let during = old.to(&new).await?;

    let error = old.cut_over(&new).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.message().contains("1h behind"), "{error}");
    let last = during.token().await;

    sleep(HOUR).await;
    old.cut_over(&new).await?;
    new.flush();
    assert!(new.plain().await?.token().await > last);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn positions_that_have_gone_back_are_an_error() -> Result<()> {
    let (old, new) = (Site::new("old"), Site::forgetful("new", TODAY));
    let during = old.to(&new).await?;
    old.cut_over(&new).await?;
    new.set_clock(TODAY - 3600 * SECOND);
    let after = new.plain().await?;
    for client in [during, after, new.to(&Site::new("next")).await?] {
        let error = client.locks.lock("a").await.unwrap_err();
        assert!(error.message().contains("gone back"), "{error}");
    }
    Ok(())
}
