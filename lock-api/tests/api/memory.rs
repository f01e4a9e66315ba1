use std::future::pending;
use std::time::Duration;

use polylock_api::{DistributedLock, ErrorKind, Locks, MemoryLock, MemoryStore};
use tokio::time::{Instant, advance, sleep};

const LEASE: Duration = Duration::from_secs(10);

#[tokio::test(start_paused = true)]
async fn a_short_disconnection_costs_nothing_and_a_long_one_stops_the_work() {
    let client = MemoryLock::new();
    let locks = Locks::new(client.clone());
    let blip = locks.lock("a").run(async |_| {
        client.disconnect();
        sleep(LEASE / 2).await;
        client.reconnect();
        sleep(LEASE * 3).await;
    });
    blip.await.unwrap();

    let start = Instant::now();
    let cut = locks.lock("a").run(async |_| {
        client.disconnect();
        pending::<()>().await;
    });
    assert_eq!(cut.await.unwrap_err().kind(), ErrorKind::Lost);
    assert!(start.elapsed() < LEASE);
    assert_eq!(locks.lock("b").try_now().await.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test(start_paused = true)]
async fn expiry_loses_the_guard_at_once_and_the_client_goes_on() {
    let store = MemoryStore::new();
    let client = store.client();
    let locks = Locks::new(client.clone());
    let guard = locks.lock("a").await.unwrap();
    client.expire();
    assert!(!guard.is_held());
    assert!(Locks::new(store.client()).lock("a").try_now().await.unwrap().is_some());
    assert!(locks.lock("a").await.unwrap().token() > guard.token());
    assert_eq!(guard.release().await.unwrap_err().kind(), ErrorKind::Lost);
}

#[tokio::test(start_paused = true)]
async fn a_leap_of_the_paused_clock_ends_max_hold_but_no_lease() {
    let locks = Locks::new(MemoryLock::new());
    let renewed = locks.lock("a").await.unwrap();
    let limited = locks.lock("b").max_hold(LEASE * 2).await.unwrap();
    advance(LEASE * 100).await;
    assert!(renewed.is_held() && !limited.is_held());
}

#[tokio::test(start_paused = true)]
async fn max_hold_on_an_owners_outer_guard_ends_its_inner_ones() {
    let locks = Locks::new(MemoryLock::new());
    let me = locks.owner();
    let _outer = me.lock("a").max_hold(LEASE).await.unwrap();
    let inner = me.lock("a").await.unwrap();
    let _next = locks.lock("a").timeout(LEASE * 2).await.unwrap();
    assert!(!inner.is_held());
}

#[tokio::test(start_paused = true)]
async fn a_session_is_counted_before_its_first_grant() -> polylock_api::Result<()> {
    let client = MemoryStore::new().client();
    let locks = Locks::new(client.clone());
    for sessions in 1..=3 {
        locks.lock("a").await?.release().await?;
        locks.lock("b").await?.release().await?;
        assert_eq!(client.sessions_opened(), sessions);
        client.expire();
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn max_hold_on_an_inner_guard_stops_only_its_own_work() {
    let me = Locks::new(MemoryLock::new()).owner();
    let outer = me.lock("a").await.unwrap();
    let hung = me.lock("a").max_hold(LEASE).run(|_| pending::<()>());
    let start = Instant::now();
    let stopped = tokio::time::timeout(LEASE * 2, hung).await.expect("the work is stopped");
    assert_eq!(start.elapsed(), LEASE);
    assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Lost);
    assert!(outer.is_held());
}
