//! What is particular to keeping locks in files. The command line's tests kill and stop real holders.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use polylock_api::{ErrorKind, Locks, Settings};
use polylock_file::{FileLock, FileOptions};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;
use tokio::time::{sleep, timeout};

const SOON: Duration = Duration::from_secs(10);

async fn connect(dir: &Path) -> polylock_api::Result<Locks> {
    FileLock::connect(FileOptions::new(dir.into()), &Settings::default()).await.map(Locks::new)
}

fn entries(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// A path in the one namespace under `dir`.
fn inside(dir: &Path, path: &str) -> Result<PathBuf> {
    Ok(entries(dir)?.first().context("no namespace")?.join(path))
}

fn tree(path: &Path) -> Vec<PathBuf> {
    let children = entries(path).unwrap_or_default();
    children.iter().flat_map(|child| tree(child)).chain(children.clone()).collect()
}

/// What a power cut leaves of `dir`: its files, with nobody's lock on them.
fn copy(dir: &Path) -> Result<tempfile::TempDir> {
    let copy = tempdir()?;
    let mut cp = std::process::Command::new("cp");
    assert!(cp.arg("-R").arg(dir.join(".")).arg(copy.path()).status()?.success());
    Ok(copy)
}

#[tokio::test]
async fn long_names_and_those_that_differ_by_case_get_short_distinct_files() -> Result<()> {
    let dir = tempdir()?;
    let locks = connect(dir.path()).await?;
    let mut names = ["a", "A", "..", "a\nb", &"é".repeat(128), &"/".repeat(256)].map(String::from);
    let _held = locks.lock_all(&names).try_now().await?.context("they conflict")?;

    let listed = locks.list("").await?;
    names.sort();
    assert_eq!(listed.iter().map(|status| status.name.as_str()).collect::<Vec<_>>(), names);
    let files = entries(inside(dir.path(), "queues")?)?;
    let files = files.iter().filter_map(|file| file.file_name()?.to_str());
    let portable = files.filter(|file| file.len() == 32 && file.to_lowercase() == *file);
    assert_eq!(portable.count(), names.len());
    Ok(())
}

#[tokio::test]
async fn a_release_and_a_forced_release_reach_the_other_client() -> Result<()> {
    let dir = tempdir()?;
    let (first, second) = (connect(dir.path()).await?, connect(dir.path()).await?);
    let held = first.lock("a").await?;
    let waiter = tokio::spawn(second.lock("a").into_future());
    while first.status("a").await?.waiters.is_empty() {
        sleep(Duration::from_millis(5)).await;
    }
    let token = held.token();
    held.release().await?;
    let next = timeout(SOON, waiter).await???;
    assert!(next.token() > token);

    assert_eq!(first.force_release("a").await?, 1);
    Ok(timeout(SOON, next.lost()).await?)
}

#[tokio::test]
async fn idle_names_and_closed_sessions_leave_nothing() -> Result<()> {
    let dir = tempdir()?;
    let locks = connect(dir.path()).await?;
    locks.lock("released").await?.release().await?;
    assert_eq!(entries(inside(dir.path(), "queues")?)?, [""; 0].map(PathBuf::from));

    let _held = locks.lock("held").await?;
    locks.close().await?;
    let files: Vec<_> = tree(dir.path()).into_iter().filter(|path| !path.is_dir()).collect();
    assert_eq!(files, [inside(dir.path(), "position")?]);
    Ok(())
}

#[tokio::test]
async fn after_a_power_cut_locks_are_free_tokens_rise_and_leftovers_go() -> Result<()> {
    let dir = tempdir()?;
    let locks = connect(dir.path()).await?;
    let synced = fs::read(inside(dir.path(), "position")?)?;
    locks.lock("a").await?.release().await?;
    let (held, _forgotten) = (locks.lock("a").await?, locks.lock("b").await?);

    let after = copy(dir.path())?;
    fs::write(inside(after.path(), "position")?, synced)?;
    fs::write(inside(after.path(), "draft")?, "half a wri")?;
    let rebooted = connect(after.path()).await?;
    let next = rebooted.lock("a").try_now().await?.context("still held")?;
    assert!(next.token() > held.token());

    next.release().await?;
    let swept = async {
        while !entries(inside(after.path(), "queues")?)?.is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    };
    timeout(SOON, swept).await?
}

#[tokio::test]
async fn a_writer_that_has_stopped_is_an_error_and_costs_no_holder_its_lock() -> Result<()> {
    let dir = tempdir()?;
    let settings = Settings { lease: Duration::from_secs(2), ..Settings::default() };
    let locks =
        Locks::new(FileLock::connect(FileOptions::new(dir.path().into()), &settings).await?);
    let held = locks.lock("held").await?;

    let stopped = File::open(inside(dir.path(), "position")?)?;
    stopped.lock()?;
    let error = timeout(SOON, locks.lock("a").try_now()).await?.err().context("granted")?;
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.message().contains("middle of a write"), "{error}");
    assert!(held.is_held() && locks.status("held").await?.is_held());

    stopped.unlock()?;
    Ok(timeout(SOON, locks.lock("a")).await??.release().await?)
}

#[tokio::test]
async fn files_are_open_to_just_those_who_may_write_to_the_directory() -> Result<()> {
    for (given, shared) in [(0o755, 0o700), (0o2775, 0o770), (0o1777, 0o777)] {
        let dir = tempdir()?;
        fs::set_permissions(&dir, Permissions::from_mode(given))?;
        let _held = connect(dir.path()).await?.lock("a").await?;
        for path in tree(dir.path()) {
            let expected = if path.is_dir() { shared } else { shared & 0o666 };
            assert_eq!(path.metadata()?.mode() & 0o1777, expected, "{path:?} under {given:o}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_newer_format_a_damaged_counter_and_a_path_that_is_a_file_are_refused() -> Result<()> {
    let dir = tempdir()?;
    connect(dir.path()).await?.close().await?;
    let position = inside(dir.path(), "position")?;
    for (text, cause) in [("2 anything", "upgrade polylock"), ("", "damaged"), ("1 x", "damaged")] {
        fs::write(&position, text)?;
        let error = connect(dir.path()).await.err().context("connected")?;
        assert!(error.kind() == ErrorKind::Backend && error.message().contains(cause), "{error:?}");
    }
    let error = connect(&position).await.err().context("connected")?;
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    Ok(())
}

#[tokio::test]
async fn the_record_is_swapped_only_from_its_present_text() -> Result<()> {
    let dir = tempdir()?;
    let locks = connect(dir.path()).await?;
    let admin = locks.backend().admin().context("no admin")?;
    assert!(admin.swap_record(None, "one").await? && !admin.swap_record(None, "two").await?);
    assert_eq!(admin.record().await?.as_deref(), Some("one"));
    assert_eq!(admin.clients().await?, [Settings::default().client]);
    let position = locks.lock("a").await?.token().position();
    assert_eq!(admin.frontier().await?.issued, position);
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn is_free_with_queue_file(bytes: &[u8]) -> Result<bool> {
    let dir = tempdir()?;
    let locks = connect(dir.path()).await?;
    let held = locks.lock("a").await?;
    let queue = entries(inside(dir.path(), "queues")?)?.pop().context("no queue")?;
    held.release().await?;
    fs::write(queue, bytes)?;
    Ok(locks.list("").await?.is_empty() && locks.lock("a").try_now().await?.is_some())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_a_power_cut_leaves_in_a_queue_blocks_nobody(
        lines in "a\n([0-9a-f]{1,17} [0-9]{1,21} [0-9]{1,21} .{0,9}\n){0,3}",
        tail: Vec<u8>,
    ) {
        prop_assert!(is_free_with_queue_file(&[lines.as_bytes(), &tail].concat()).unwrap());
    }
}
