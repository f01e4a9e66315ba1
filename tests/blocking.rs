//! The blocking interface, outside a runtime and inside one.
#![allow(clippy::unwrap_used)]

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use polylock::{ErrorKind, blocking};

#[test]
fn threads_exclude_each_other() {
    let locks = blocking::connect("memory://").unwrap();
    let counter = AtomicU32::new(0);
    let add = |_| {
        let read = counter.load(SeqCst);
        thread::yield_now();
        counter.store(read + 1, SeqCst);
    };
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..50).for_each(|_| locks.lock("counter").run(add).unwrap()));
        }
    });
    assert_eq!(counter.into_inner(), 400);
}

#[test]
fn a_wait_times_out_and_a_dropped_guard_frees_its_lock() {
    let locks = blocking::connect("memory://").unwrap();
    let held = locks.lock_all(["a", "b"]).wait().unwrap();
    let late = locks.lock_any(["a", "b"]).timeout(Duration::from_millis(20)).wait();
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Timeout);
    drop(held);
    assert!(locks.read("a").try_now().unwrap().is_some());
}

#[test]
fn work_that_outlives_its_lock_is_reported_lost() {
    let locks = blocking::connect("memory://").unwrap();
    let limit = Duration::from_millis(10);
    let outcome = locks.lock("a").max_hold(limit).run(|_| thread::sleep(limit * 2));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Lost);
}

#[tokio::test]
async fn async_code_gets_an_error_and_spawn_blocking_works() {
    assert_eq!(blocking::connect("memory://").unwrap_err().kind(), ErrorKind::InvalidRequest);

    let connect = || blocking::connect("memory://").and_then(|l| Ok((l.lock("a").wait()?, l)));
    let (guard, locks) = tokio::task::spawn_blocking(connect).await.unwrap().unwrap();
    assert!(guard.is_held());

    let in_a_task = tokio::spawn(async move { locks.lock("b").wait().map(drop) });
    let error = in_a_task.await.unwrap().unwrap_err();
    assert!(error.to_string().contains("spawn_blocking"), "{error}");
    assert_eq!(guard.release().unwrap_err().kind(), ErrorKind::InvalidRequest);
}
