use std::sync::Arc;
use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use polylock_api::{Locks, MemoryLock};
use tokio::time::{sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);

/// One grant that is held long and then lost, a failed release, and each way of not being granted.
async fn eventful_day(name: &str) -> polylock_api::Guard {
    let client = MemoryLock::new();
    let locks = Locks::new(client.clone());
    let long = locks.owner().lock(name).await.unwrap();
    assert!(locks.lock(name).try_now().await.unwrap().is_none());
    assert!(locks.lock(name).timeout(SECOND).await.is_err());
    assert!(timeout(SECOND, locks.lock(name)).await.is_err());
    sleep(SECOND * 600).await;
    let short = locks.lock("short").await.unwrap();
    client.disconnect();
    drop(short);
    long.lost().await;
    long
}

#[tokio::test(start_paused = true)]
async fn metrics_count_every_outcome_and_never_carry_a_name() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let _guard = eventful_day("order").await;
    let page = recorder.handle().render();
    let value = |metric: &str, labels: &str| {
        let series = format!("polylock_{metric}{{backend=\"memory\"{labels}}} ");
        page.lines().find_map(|line| line.strip_prefix(&series)?.parse::<u64>().ok())
    };
    for (outcome, count) in [("granted", 2), ("busy", 1), ("timeout", 1), ("cancelled", 1)] {
        assert_eq!(value("acquisitions_total", &format!(",outcome=\"{outcome}\"")), Some(count));
    }
    let exact = ["wait_seconds_count", "hold_seconds_count", "locks_held", "locks_lost_total"];
    assert_eq!(exact.map(|metric| value(metric, "")), [5, 1, 1, 1].map(Some));
    assert!(value("failed_releases_total", "") > Some(0));
    assert!(value("failed_heartbeats_total", "") > Some(0));
    assert!(!page.contains("order"));
}

#[tokio::test(start_paused = true)]
async fn logs_name_the_lock_its_owner_and_its_token_and_warn_once_of_a_long_hold() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let logger =
        tracing_subscriber::fmt().with_ansi(false).with_writer(Arc::new(file.reopen().unwrap()));
    // Global, because tracing may cache "disabled" for an event that another test reaches first.
    logger.with_max_level(tracing::Level::DEBUG).init();
    let name = "logged\n1";
    let token = format!("token={}", eventful_day(name).await.token());
    let log = std::fs::read_to_string(file).unwrap();
    let count = |words: &[&str]| {
        let ours = log.lines().filter(|line| line.contains(&format!("name={name:?}")));
        ours.filter(|line| words.iter().all(|word| line.contains(word))).count()
    };
    assert_eq!(count(&["DEBUG", "granted", "owner=", &token]), 1);
    assert_eq!(count(&["WARN", "held for longer than 300s", &token]), 1);
    assert_eq!(count(&["WARN", "lost", &token]), 1);
}
