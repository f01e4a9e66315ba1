//! What the locks of a migrating client do.

use std::time::Duration;

use futures_util::StreamExt;
use polylock::{ErrorKind, Guard, Locks, Result};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::site::{Instance, LEASE, Site};

const MOMENT: Duration = Duration::from_millis(10);

/// Two sites, of which the old one is far ahead in its tokens.
async fn sites() -> Result<(Site, Site)> {
    let old = Site::new("old");
    let client = old.plain().await?;
    for _ in 0..100 {
        client.token().await;
    }
    client.stop().await;
    Ok((old, Site::new("new")))
}

async fn queue(client: &Instance) -> JoinHandle<Result<Guard>> {
    let waiter = tokio::spawn(client.locks.lock("a").into_future());
    sleep(MOMENT).await;
    waiter
}

/// Every kind of lock that `holder` takes keeps out exactly what it should of `other`.
async fn assert_they_meet(holder: &Instance, other: &Instance) -> Result<()> {
    let held = holder.locks.lock_all(["x", "y"]).await?;
    assert!(other.is_kept_from("x").await && other.is_kept_from("y").await);
    held.release().await?;

    let reader = holder.locks.read("x").await?;
    assert!(other.is_kept_from("x").await);
    other.locks.read("x").try_now().await?.unwrap().release().await?;
    reader.release().await?;

    let permits = holder.locks.semaphore("x", 3).acquire(2).await?;
    let theirs = other.locks.semaphore("x", 3);
    assert!(theirs.acquire(2).try_now().await?.is_none());
    theirs.acquire(1).try_now().await?.unwrap().release().await?;
    permits.release().await
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_lock_meets_the_clients_of_either_backend() -> Result<()> {
    let (old, new) = sites().await?;
    let (before, during) = (old.plain().await?, old.to(&new).await?);
    assert_they_meet(&before, &during).await?;
    assert_they_meet(&during, &before).await?;

    before.stop().await;
    old.cut_over(&new).await?;
    let after = new.plain().await?;
    assert_they_meet(&after, &during).await?;
    assert_they_meet(&during, &after).await
}

#[tokio::test(start_paused = true)]
async fn a_hold_and_its_waiters_span_the_cut_over() -> Result<()> {
    let (old, new) = sites().await?;
    let holder = old.to(&new).await?;
    let held = holder.locks.lock("a").await?;
    let mut waiters = Vec::new();
    for _ in 0..3 {
        waiters.push(queue(&old.to(&new).await?).await);
    }

    old.cut_over(&new).await?;
    assert!(held.is_held() && new.plain().await?.is_kept_from("a").await);
    let status = holder.locks.status("a").await?;
    assert_eq!((status.holders[0].token, status.waiters.len()), (Some(held.token()), 3));
    assert_eq!(holder.locks.list("a").await?, [status]);

    let mut last = held;
    for waiter in waiters {
        let token = last.token();
        last.release().await?;
        last = waiter.await.unwrap()?;
        assert!(last.token() > token);
        assert_eq!(holder.locks.status("a").await?.holders[0].token, Some(last.token()));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn losing_either_half_loses_the_lock_and_frees_the_other_in_time() -> Result<()> {
    for half in [0, 1] {
        let (old, new) = sites().await?;
        let (holder, next) = (old.to(&new).await?, old.to(&new).await?);
        let held = holder.locks.lock("a").await?;
        let promised = Instant::now() + held.valid_for();
        holder.links[half].expire();
        assert!(!held.is_held());
        held.lost().await;
        assert!(next.locks.lock("a").timeout(LEASE * 2).await?.token() > held.token());
        assert!(Instant::now() > promised, "the other half went before its time");
        assert_eq!(held.release().await.unwrap_err().kind(), ErrorKind::Lost);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn giving_up_on_the_second_half_frees_the_first() -> Result<()> {
    let (old, new) = sites().await?;
    let during = old.to(&new).await?;
    old.cut_over(&new).await?;
    let _held = new.plain().await?.locks.lock("a").await?;
    let old_queue = Locks::new(during.links[0].clone());

    assert!(during.is_kept_from("a").await);
    assert!(!old_queue.status("a").await?.is_held());
    let late = during.locks.lock("a").timeout(MOMENT).await;
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Timeout);
    queue(&during).await.abort();
    sleep(MOMENT).await;
    assert!(!old_queue.status("a").await?.is_held());
    assert!(during.locks.status("a").await?.waiters.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_waiter_rides_out_an_outage_of_either_backend() -> Result<()> {
    for half in [0, 1] {
        let (old, new) = sites().await?;
        let client = old.to(&new).await?;
        client.links[half].disconnect();
        let tried = client.locks.lock("b").try_now().await;
        assert_eq!(tried.unwrap_err().kind(), ErrorKind::Unavailable);

        let waiter = queue(&client).await;
        sleep(LEASE * 3).await;
        client.reconnect();
        assert!(waiter.await.unwrap()?.is_held());
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn force_frees_both_halves_and_spares_the_successor() -> Result<()> {
    for (cut_over, frozen) in [(false, false), (false, true), (true, false), (true, true)] {
        let (old, new) = sites().await?;
        let (holder, next) = (old.to(&new).await?, old.to(&new).await?);
        if cut_over {
            old.cut_over(&new).await?;
        }
        let _held = holder.locks.lock("a").await?;
        let (waiter, start) = (queue(&next).await, Instant::now());
        if frozen {
            holder.disconnect();
        }
        assert_eq!(next.locks.force_release("a").await?, 1);
        let successor = waiter.await.unwrap()?;
        assert!(start.elapsed() < LEASE / 5);
        sleep(LEASE).await;
        assert!(successor.is_held());
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_observer_sees_each_term_once_through_the_steps() -> Result<()> {
    let (old, new) = sites().await?;
    let (before, during) = (old.plain().await?, old.to(&new).await?);
    let terms = old.to(&new).await?.locks.election("a").observe();
    let terms = terms.filter_map(async |leader| leader.unwrap()).map(|it| (it.value, it.token));
    let seen = tokio::spawn(terms.take(4).collect::<Vec<_>>());

    let mut served = Vec::new();
    let mut serve = async |client: &Instance, value: &str| {
        let term = client.locks.election("a").campaign(value).await?;
        served.push((value.to_owned(), Some(term.token())));
        sleep(LEASE).await;
        Result::<_>::Ok(term)
    };
    serve(&before, "old-only").await?.resign().await?;
    before.stop().await;
    let spanning = serve(&during, "spanning").await?;
    old.cut_over(&new).await?;
    sleep(LEASE).await;
    spanning.resign().await?;
    serve(&during, "migrating").await?.resign().await?;
    serve(&new.plain().await?, "new-only").await?.resign().await?;

    assert!(served.is_sorted_by(|a, b| a.1 < b.1));
    assert_eq!(seen.await.unwrap(), served);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_ticket_that_waits_on_the_new_backend_through_the_cut_over_joins_again() -> Result<()> {
    let (old, new) = sites().await?;
    let (holder, next) = (old.to(&new).await?, old.to(&new).await?);
    let held = holder.locks.lock("a").await?;
    holder.links[1].disconnect();
    holder.links[0].expire();
    let waiter = queue(&next).await;
    // The new backend moves on, so the offset is too small for the waiter's position.
    for _ in 0..50 {
        Locks::new(next.links[1].clone()).lock("other").await?.release().await?;
    }

    old.cut_over(&new).await?;
    holder.reconnect();
    assert!(waiter.await.unwrap()?.token() > held.token());
    Ok(())
}
