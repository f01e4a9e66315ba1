use std::time::Duration;

use futures_util::FutureExt;
use polylock_api::{ErrorKind, Locks, MemoryLock, Result, limits};

/// The kind of an error that must come at the first poll, before any round trip.
fn refusal<T>(call: impl IntoFuture<Output = Result<T>>) -> Option<ErrorKind> {
    call.into_future().now_or_never()?.err().map(|error| error.kind())
}

#[tokio::test]
async fn sizes_work_at_their_limit_and_are_refused_at_once_past_it() {
    let locks = Locks::new(MemoryLock::new());
    let (election, text) = (locks.election("jobs"), |bytes| "é".repeat(bytes / 2));
    let names = |count| (0..count).map(|n: usize| n.to_string());

    assert!(locks.lock(text(limits::NAME_BYTES)).await.is_ok());
    assert!(election.campaign(text(limits::VALUE_BYTES)).await.is_ok());
    assert!(locks.lock_all(names(limits::NAMES_PER_SET)).await.is_ok());

    let exceeded = Some(ErrorKind::LimitExceeded);
    assert_eq!(refusal(locks.lock(text(limits::NAME_BYTES + 2))), Some(ErrorKind::InvalidName));
    assert_eq!(refusal(election.campaign(text(limits::VALUE_BYTES + 2))), exceeded);
    assert_eq!(refusal(locks.lock_all(names(usize::MAX))), exceeded);
    assert_eq!(refusal(locks.lock_any(names(usize::MAX))), exceeded);
}

#[tokio::test]
async fn a_client_refuses_one_waiter_too_many_and_recovers() {
    let locks = Locks::new(MemoryLock::new());
    let mut waiters: Vec<_> =
        (0..limits::WAITERS_PER_CLIENT).map(|_| locks.lock("a").into_future()).collect();
    assert!(waiters.iter_mut().all(|waiter| refusal(waiter).is_none()));
    assert_eq!(refusal(locks.lock("b")), Some(ErrorKind::LimitExceeded));
    drop(waiters);
    assert!(locks.lock("a").try_now().await.unwrap().is_some());
}

#[tokio::test]
async fn the_longest_and_shortest_durations_mean_what_they_say() {
    let locks = Locks::new(MemoryLock::new());
    let guard = locks.lock("a").timeout(Duration::MAX).max_hold(Duration::MAX).await.unwrap();
    assert!(guard.is_held());
    assert!(locks.lock("b").timeout(Duration::ZERO).await.is_ok());
    let busy = locks.lock("a").timeout(Duration::ZERO).await;
    assert_eq!(busy.unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(refusal(locks.lock("b").max_hold(Duration::ZERO)), Some(ErrorKind::InvalidRequest));
}
