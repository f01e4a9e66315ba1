//! One clear error, the right code, and no command run.

use std::time::Duration;

use anyhow::Result;

use crate::job::{Ended, Job};
use crate::site::Site;

#[track_caller]
pub fn refused(ended: Ended, code: i32, cause: &str) {
    let ended = ended.expect(code).says(cause);
    assert!(ended.stdout.is_empty() && ended.stderr.lines().count() == 1, "{ended:#?}");
    assert!(ended.took < Duration::from_secs(15), "{ended:#?}");
}

#[test]
fn a_wrong_setting_is_named() -> Result<()> {
    let site = Site::new()?;
    site.write("unknown.toml", "url = 'file:locks'\nleese = '5s'")?;
    site.write("broken.toml", "url = file:locks")?;
    site.write("empty.toml", "")?;
    for (flags, cause) in [
        ("--url postgres://127.0.0.1", "unknown scheme \"postgres\""),
        ("--url 127.0.0.1:6379", "a URL starts with"),
        ("--url redis://127.0.0.1:99999", "port"),
        ("--url memory://", "excludes no other process"),
        ("--url file:empty.toml", "cannot use the directory"),
        ("--lease 0", "--lease"),
        ("--lease -5s", "--lease"),
        ("--lease 2h", "--lease"),
        ("--lease soon", "--lease"),
        ("--namespace=", "--namespace"),
        ("--config unknown.toml", "leese"),
        ("--config broken.toml", "line 1"),
        ("--config empty.toml", "url is not set"),
        ("--config missing.toml", "missing.toml"),
    ] {
        refused(site.run(&format!("run a {flags}"), "echo ran")?, 78, cause);
    }
    Ok(())
}

#[test]
fn wrong_usage_is_named() -> Result<()> {
    let site = Site::new()?;
    for (words, cause) in [
        (&*format!("run {} -- echo ran", "x".repeat(257)), "256"),
        ("run a", "<COMMAND>"),
        ("run a echo ran", "-- <COMMAND>"),
        ("run a --wait 1s --no-wait -- echo ran", "cannot be used with"),
        ("run a --read --permits 2 -- echo ran", "cannot be used with"),
        ("run a --take 2 -- echo ran", "--permits"),
        ("run a --permits 0 -- echo ran", "--permits"),
        ("run a --permits 2 --take 3 -- echo ran", "cannot take 3 of 2"),
        ("run a --wait -1s -- echo ran", "--wait"),
        ("run a --max-hold 0 -- echo ran", "above zero"),
        ("run a --max-hold 1s --min-hold 2s -- echo ran", "longer than --max-hold"),
        ("run a --busy-exit-code 256 -- echo ran", "--busy-exit-code"),
        ("release a", "--force"),
    ] {
        assert_eq!(site.call(words)?.expect(2).says(cause).stdout, "");
    }
    Job::start(site.polylock("run").args(["", "--", "true"]))?.wait()?.expect(2).says("name");
    Ok(())
}

#[test]
fn durations_too_long_for_a_clock_mean_for_ever() -> Result<()> {
    let (site, ages) = (Site::new()?, "500000000000years");
    site.run(&format!("run a --wait {ages} --max-hold {ages}"), "exit 3")?.expect(3);
    Ok(())
}

#[test]
#[cfg(feature = "full")]
fn a_server_that_refuses_or_never_answers_is_unavailable_and_not_busy() -> Result<()> {
    let site = Site::new()?;
    let closed = polylock_conformance::servers::Port::reserve()?;
    let silent = std::net::TcpListener::bind("127.0.0.1:0")?;
    let mut jobs = Vec::new();
    for port in [closed.number(), silent.local_addr()?.port()] {
        for scheme in ["redis", "etcd", "zookeeper"] {
            let url = format!("{scheme}://127.0.0.1:{port}");
            jobs.push((site.start(&format!("run a --url {url}"), "echo ran")?, url));
        }
    }
    for (job, url) in jobs {
        refused(job.wait()?, 69, &url);
    }
    Ok(())
}
