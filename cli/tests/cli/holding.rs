//! Who gets to run, and when.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal::*;

use crate::job::Job;
use crate::site::{LEASE, STAY, Site};

on_every_backend!(
    eight_processes_lose_no_update_and_their_tokens_rise,
    a_live_holder_keeps_its_lock_for_three_leases,
    min_hold_runs_a_job_once_among_three_that_start_a_second_apart,
    a_signal_takes_a_waiter_out_of_the_queue,
    nesting_the_same_lock_fails_at_once,
);

fn eight_processes_lose_no_update_and_their_tokens_rise(site: &Site) -> Result<()> {
    site.write("counter", "0")?;
    site.write(
        "add",
        "n=$(cat counter); sleep 0.02; echo $((n + 1)) > counter; echo $POLYLOCK_TOKEN >> tokens",
    )?;
    let script = "for i in 1 2 3 4; do polylock run counter -- sh add || exit; done";
    let start = |_| Job::start(site.program("sh").args(["-c", script]));
    for job in (0..8).map(start).collect::<Result<Vec<_>>>()? {
        assert_eq!(job.wait()?.expect(0).stderr, "");
    }
    assert_eq!(site.read("counter")?, "32\n");
    let tokens = site.read("tokens")?.lines().map(str::parse).collect::<Result<Vec<i64>, _>>()?;
    assert!(tokens.len() == 32 && tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    Ok(())
}

fn a_live_holder_keeps_its_lock_for_three_leases(site: &Site) -> Result<()> {
    let holder = site.hold("run a")?;
    let waiter = site.start("run a", "touch next")?;
    sleep(LEASE * 3);
    assert!(!site.has("next"));
    site.stop()?;
    holder.wait()?.expect(0);
    waiter.wait()?.expect(0);
    assert!(site.has("next"));
    Ok(())
}

fn min_hold_runs_a_job_once_among_three_that_start_a_second_apart(site: &Site) -> Result<()> {
    let start = || site.start("run cron --no-wait --min-hold 6s", "echo ran >> log");
    let first = start()?;
    site.await_file("log")?;
    for _ in 0..2 {
        sleep(Duration::from_secs(1));
        start()?.wait()?.expect(75);
    }
    assert!(first.wait()?.expect(0).took >= Duration::from_secs(6));
    assert_eq!(site.read("log")?, "ran\n");
    assert!(site.is_free("cron")?);
    Ok(())
}

fn a_signal_takes_a_waiter_out_of_the_queue(site: &Site) -> Result<()> {
    let holder = site.hold("run a")?;
    for signal in [SIGTERM, SIGINT, SIGHUP, SIGQUIT] {
        let waiter = site.start("run a", "touch ran")?;
        site.await_queue("a", 1, 1)?;
        waiter.signal(signal)?;
        waiter.wait()?.expect(128 + signal as i32);
        assert_eq!(site.status("a")?["waiters"], serde_json::json!([]));
    }
    site.stop()?;
    holder.wait()?.expect(0);
    assert!(site.is_free("a")? && !site.has("ran"));
    Ok(())
}

fn nesting_the_same_lock_fails_at_once(site: &Site) -> Result<()> {
    site.run("run a", "cd / && polylock run b -- polylock run a -- true")?
        .expect(2)
        .says("already held by the enclosing");
    Ok(())
}

#[test]
fn the_same_name_may_be_nested_in_another_namespace_or_after_the_outer_run() -> Result<()> {
    let site = Site::new()?;
    site.run("run a", "polylock run a --namespace other -- true")?.expect(0);
    let held = site.run("run a", "printf %s \"$POLYLOCK_HELD\"")?.stdout;
    let _another = site.hold("run a")?;
    let mut daemon = site.polylock("run a --no-wait -- true");
    Job::start(daemon.env("POLYLOCK_HELD", held))?.wait()?.expect(75);
    Ok(())
}

#[test]
fn a_busy_lock_gives_the_busy_code_and_runs_nothing() -> Result<()> {
    let site = Site::new()?;
    let _holder = site.hold("run a")?;
    let run = |flags: &str| site.run(&format!("run a {flags}"), "touch ran");
    run("--no-wait")?.expect(75).says("\"a\" is busy");
    assert!(run("--wait 500ms")?.expect(75).took >= Duration::from_millis(500));
    run("--wait 0 --busy-exit-code 9")?.expect(9);
    assert_eq!(run("--no-wait --busy-exit-code 0")?.expect(0).stderr, "");
    assert!(!site.has("ran"));
    Ok(())
}

#[test]
fn readers_share_and_permits_add_up() -> Result<()> {
    let site = Site::new()?;
    let _reader = site.hold("run catalog --read")?;
    assert!(site.is_free("catalog --read")? && !site.is_free("catalog")?);

    let _sender = site.start("run sms --permits 3 --take 2", STAY)?;
    site.await_queue("sms", 1, 0)?;
    assert!(site.is_free("sms --permits 3")? && !site.is_free("sms --permits 3 --take 2")?);
    Ok(())
}

#[test]
fn a_signal_ends_min_hold_with_the_code_of_the_command() -> Result<()> {
    let site = Site::new()?;
    let holder = site.start("run a --min-hold 1h", "trap '' TERM; touch started; exit 4")?;
    site.await_file("started")?;
    assert!(!site.is_free("a")?);
    holder.signal(SIGTERM)?;
    holder.wait()?.expect(4);
    assert!(site.is_free("a")?);
    Ok(())
}
