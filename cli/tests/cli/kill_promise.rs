//! The command's group is dead before another holder can start.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::fcntl::OFlag;
use nix::sys::signal::Signal::*;
use nix::sys::stat::Mode;

use crate::job::Job;
use crate::site::{LEASE, STAY, Site, until};

on_every_backend!(
    a_killed_polylock_takes_its_command_along,
    a_stopped_polylock_takes_its_command_along,
    a_forced_release_ends_the_command,
);

/// A run whose command dies of TERM, but has a child that only KILL ends.
pub struct Stubborn<'a> {
    site: &'a Site,
    pub polylock: Job,
    /// A FIFO that every process of the group holds open.
    pulse: File,
}

impl<'a> Stubborn<'a> {
    pub fn start(site: &'a Site, words: &str, then: &str) -> Result<Self> {
        nix::unistd::mkfifo(&site.path("pulse"), Mode::S_IRWXU)?;
        let mut options = File::options();
        let pulse = options.read(true).custom_flags(OFlag::O_NONBLOCK.bits());
        let pulse = pulse.open(site.path("pulse"))?;
        let child = "trap 'echo TERM >> log' TERM; touch started; \
                     while [ -e started ]; do echo old >> log; sleep 0.05; done";
        let polylock = site.start(words, &format!("exec 3> pulse; ({child}) & {then}"))?;
        site.await_file("started")?;
        Ok(Self { site, polylock, pulse })
    }

    fn is_dead(&self) -> bool {
        matches!((&self.pulse).read(&mut [0]), Ok(0))
    }

    /// Queues the next holder, lets `fault` strike, and returns how soon that holder ran.
    pub fn outlived_after(&self, fault: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let next = self.site.start("run a", "echo new >> log; touch next; sleep 0.2")?;
        self.site.await_queue("a", 1, 1)?;
        assert!(!self.is_dead());
        fault()?;
        let start = Instant::now();
        self.site.await_file("next")?;
        let took = start.elapsed();
        assert!(self.is_dead(), "the next holder ran beside the group");
        next.wait()?.expect(0);
        let log = self.site.read("log")?;
        assert!(log.ends_with("new\n") && log.contains("TERM\n"), "{log}");
        Ok(took)
    }
}

fn a_killed_polylock_takes_its_command_along(site: &Site) -> Result<()> {
    let run = Stubborn::start(site, "run a", "wait")?;
    let took = run.outlived_after(|| run.polylock.signal(SIGKILL))?;
    assert!(took < LEASE + Duration::from_secs(2), "{took:?}");
    Ok(())
}

fn a_stopped_polylock_takes_its_command_along(site: &Site) -> Result<()> {
    let run = Stubborn::start(site, "run a", "wait")?;
    run.outlived_after(|| run.polylock.signal(SIGSTOP))?;
    run.polylock.signal(SIGCONT)?;
    run.polylock.wait()?.expect(70).says("lost");
    Ok(())
}

fn a_forced_release_ends_the_command(site: &Site) -> Result<()> {
    let run = Stubborn::start(site, "run a", "wait")?;
    site.call("release a --force")?.expect(0).says("released a from 1 holder");
    until("the group is dead", || Ok(run.is_dead()))?;
    run.polylock.wait()?.expect(70);
    site.call("release a --force")?.expect(0).says("a was not held");
    Ok(())
}

#[test]
fn max_hold_ends_the_group_and_then_frees_the_lock() -> Result<()> {
    let site = Site::new()?;
    let run = Stubborn::start(&site, "run a --max-hold 4s", "wait")?;
    run.outlived_after(|| Ok(()))?;
    assert!(run.polylock.wait()?.expect(70).says("--max-hold").took >= Duration::from_secs(4));
    Ok(())
}

#[test]
fn what_the_command_leaves_behind_is_ended_before_the_release() -> Result<()> {
    let site = Site::new()?;
    let run = Stubborn::start(&site, "run a", "while [ ! -e stop ]; do sleep 0.05; done; exit 3")?;
    run.outlived_after(|| site.stop())?;
    run.polylock.wait()?.expect(3);
    Ok(())
}

#[test]
fn on_files_a_killed_polylock_frees_its_lock_as_soon_as_its_command_is_gone() -> Result<()> {
    let site = Site::new()?;
    site.hold("run a --lease 1h")?.signal(SIGKILL)?;
    site.run("run a --wait 30s", "true")?.expect(0);
    Ok(())
}

#[test]
fn the_command_of_a_nested_run_ends_with_the_outer_lock() -> Result<()> {
    let site = Site::new()?;
    let run = Stubborn::start(&site, "run a -- polylock run b --lease 1h", "wait")?;
    run.outlived_after(|| run.polylock.signal(SIGSTOP)).map(drop)
}

#[test]
fn a_short_stop_costs_nothing() -> Result<()> {
    let site = Site::new()?;
    let holder = site.start("run a --lease 30s", STAY)?;
    site.await_file("started")?;
    holder.signal(SIGSTOP)?;
    assert!(!site.is_free("a")?);
    holder.signal(SIGCONT)?;
    site.stop()?;
    holder.wait()?.expect(0);
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_watchdog_that_dies_is_replaced() -> Result<()> {
    let site = Site::new()?;
    let run = Stubborn::start(&site, "run a", "wait")?;
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    let watchdog = || {
        let children = read(format!("/proc/{0}/task/{0}/children", run.polylock.pid()));
        let mut children = children.split_whitespace().filter_map(|pid| pid.parse::<i32>().ok());
        children.find(|pid| read(format!("/proc/{pid}/comm")) == "lock-watchdog\n")
    };
    until("there is a watchdog", || Ok(watchdog().is_some()))?;
    let first = watchdog().ok_or_else(|| anyhow::anyhow!("it has gone"))?;
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(first), SIGKILL)?;
    until("there is another", || Ok(watchdog().is_some_and(|pid| pid != first)))?;
    run.outlived_after(|| run.polylock.signal(SIGKILL)).map(drop)
}
