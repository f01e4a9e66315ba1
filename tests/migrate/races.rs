//! Whatever can happen during a cut-over, at each moment of it.

use std::time::Duration;

use polylock::migrate::Step;
use polylock::{Locks, Result};
use tokio::join;
use tokio::time::{Instant, sleep, timeout};

use crate::site::{LEASE, Pace, Site, TODAY, assert_refused};

/// One way of a call.
const HOP: Duration = Duration::from_millis(10);

fn slow_sites() -> (Site, Site) {
    let (old, new) = (Site::forgetful("old", TODAY), Site::new("new"));
    old.set_pace(Pace::Steady(HOP));
    new.set_pace(Pace::Steady(HOP));
    (old, new)
}

/// A time inside every hop of a cut-over, and one after it.
async fn moments() -> Result<impl Iterator<Item = Duration>> {
    let (old, new) = slow_sites();
    let _client = old.to(&new).await?;
    let start = Instant::now();
    old.cut_over(&new).await?;
    let end = start.elapsed() + HOP;
    Ok((0..).map(|hops| HOP * hops + HOP / 2).take_while(move |&at| at < end))
}

#[tokio::test(start_paused = true)]
async fn either_an_old_only_client_or_the_cut_over_is_refused() -> Result<()> {
    let mut winners = Vec::new();
    for at in moments().await? {
        let (old, new) = slow_sites();
        let _client = old.to(&new).await?;
        let late = async {
            sleep(at).await;
            old.plain().await
        };
        let (cut, late) = join!(old.cut_over(&new), late);
        assert!(cut.is_ok() != late.is_ok(), "at {at:?}: {cut:?} and {late:?}");
        winners.push(cut.is_ok());
    }
    assert!(winners.contains(&true) && winners.contains(&false));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn either_a_client_bound_elsewhere_or_the_cut_over_is_refused() -> Result<()> {
    for at in moments().await? {
        let ((old, new), third) = (slow_sites(), Site::new("third"));
        let _client = old.to(&new).await?;
        old.to(&third).await?.stop().await;
        let late = async {
            sleep(at).await;
            old.to(&third).await
        };
        let (cut, late) = join!(old.cut_over(&new), late);
        assert!(cut.is_err() || late.is_err(), "at {at:?} both went through");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_cut_over_stops_no_lock_and_can_be_repeated() -> Result<()> {
    for at in moments().await? {
        let (old, new) = slow_sites();
        let (client, operator) = (old.to(&new).await?, old.operator(&new).await);
        let mut tokens = vec![client.token().await];
        let _ = timeout(at, operator.cut_over()).await;
        tokens.push(client.token().await);

        let (once, twice) = join!(operator.cut_over(), old.cut_over(&new));
        assert_eq!((once?.step, twice?.step), (Step::RollOutNew, Step::RollOutNew));
        tokens.extend([client.token().await, new.plain().await?.token().await]);
        assert!(tokens.is_sorted_by(|a, b| a < b), "at {at:?}: {tokens:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn tokens_rise_whenever_a_grant_or_a_flush_falls() -> Result<()> {
    for (at, flush) in moments().await?.flat_map(|at| [(at, false), (at, true)]) {
        let (old, new) = slow_sites();
        let client = old.to(&new).await?;
        let grants = async {
            sleep(at).await;
            if flush {
                old.flush();
            }
            let mut tokens = Vec::new();
            while tokens.len() < 40 {
                tokens.push(client.token().await);
            }
            tokens
        };
        let (cut, mut tokens) = join!(old.cut_over(&new), grants);
        cut?;
        tokens.push(new.plain().await?.token().await);
        assert!(tokens.is_sorted_by(|a, b| a < b), "at {at:?}: {tokens:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_cut_over_and_an_abandon_leave_one_backend_in_charge() -> Result<()> {
    for at in moments().await? {
        let (old, new) = slow_sites();
        let client = old.to(&new).await?;
        let last = client.token().await;
        client.stop().await;
        let abandon = async {
            sleep(at).await;
            old.operator(&new).await.abandon().await
        };
        let (cut, _) = join!(old.cut_over(&new), abandon);
        cut?;
        assert_refused(old.plain().await, "have moved to new");
        assert!(new.plain().await?.token().await > last, "at {at:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn either_a_plain_client_or_a_migration_gets_a_vacant_namespace() {
    for hops in 0..12 {
        let (old, new) = slow_sites();
        let plain = async {
            sleep(HOP * hops + HOP / 2).await;
            new.plain().await
        };
        let (migrating, plain) = join!(old.to(&new), plain);
        assert!(migrating.is_err() || plain.is_err(), "after {hops} hops");
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_only_client_that_was_away_is_refused_when_it_returns() -> Result<()> {
    let (old, new) = (Site::new("old"), Site::new("new"));
    let away = old.plain().await?;
    let held = away.locks.lock("a").await?;
    let waiter = tokio::spawn(away.locks.lock("a").into_future());
    away.disconnect();
    assert_refused(old.cut_over(&new).await, "old-only clients are live");

    sleep(LEASE * 2).await;
    old.cut_over(&new).await?;
    assert!(!held.is_held());
    away.reconnect();
    assert_refused(waiter.await.unwrap(), "have moved to new");
    assert_refused(away.locks.lock("b").try_now().await, "have moved to new");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_client_that_was_away_does_not_deadlock_with_a_move_back() -> Result<()> {
    let (a, b) = (Site::new("a"), Site::new("b"));
    let away = a.to(&b).await?;
    away.disconnect();
    sleep(LEASE * 2).await;
    a.cut_over(&b).await?;

    // It holds the first half of a lock, whose second half is the other client's first.
    let _half = Locks::new(b.to(&a).await?.links[0].clone()).lock("x").await?;
    away.reconnect();
    assert_refused(away.locks.lock("x").timeout(LEASE * 2).await, "from b to a");
    Ok(())
}
