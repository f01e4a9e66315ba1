//! What the command is given, and what becomes of its result.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use nix::sys::signal::Signal::*;

use crate::job::Job;
use crate::site::{STAY, Site};

on_every_backend!(every_end_gives_the_code_of_a_shell_and_frees_the_lock);

fn every_end_gives_the_code_of_a_shell_and_frees_the_lock(site: &Site) -> Result<()> {
    site.write("five", "exit 5")?;
    site.write("signalled", "kill -KILL $$")?;
    for (command, code) in [("sh five", 5), ("sh signalled", 137), ("nil", 127), ("./five", 126)] {
        site.call(&format!("run a -- {command}"))?.expect(code);
        assert!(site.is_free("a")?, "after {command}");
    }
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_real_time_signal_and_a_script_with_no_first_line_are_as_in_a_shell() -> Result<()> {
    let site = Site::new()?;
    site.run("run a", "kill -40 $$")?.expect(168);
    site.write("bare", "exit 6")?;
    fs::set_permissions(site.path("bare"), Permissions::from_mode(0o755))?;
    site.call("run a -- ./bare")?.expect(6);
    Ok(())
}

#[test]
fn signals_reach_the_command_which_keeps_the_lock_until_it_exits() -> Result<()> {
    for signal in [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2] {
        let site = Site::new()?;
        let script = format!("ulimit -c 0; trap 'touch heard' {}; {STAY}; exit 3", signal as i32);
        let holder = site.start("run a", &script)?;
        site.await_file("started")?;
        holder.signal(signal)?;
        site.await_file("heard")?;
        assert!(!site.is_free("a")?, "after {signal}");
        site.stop()?;
        holder.wait()?.expect(3);
        assert!(site.is_free("a")?);
    }
    Ok(())
}

#[test]
fn under_nohup_a_hang_up_ends_neither_polylock_nor_the_command() -> Result<()> {
    let site = Site::new()?;
    let mut nohup = site.program("nohup");
    nohup.args(["polylock", "run", "a", "--", "sh", "-c", "kill -HUP $PPID $$; sleep 0.2; exit 3"]);
    Job::start(&mut nohup)?.wait()?.expect(3);
    Ok(())
}

#[test]
fn streams_pass_through_and_a_closed_pipe_ends_the_command() -> Result<()> {
    let site = Site::new()?;
    let shell = |script| Job::start(site.program("sh").args(["-c", script]))?.wait();
    let ended = shell("echo in | polylock run a -- sh -c 'cat; echo err >&2' | tr a-z A-Z")?;
    assert_eq!((&*ended.stdout, &*ended.stderr), ("IN\n", "err\n"));
    let ended = shell("{ polylock run a -- yes; echo $? >&2; } | head -n 1")?;
    assert_eq!((&*ended.stdout, &*ended.stderr), ("y\n", "141\n"));
    Ok(())
}

#[test]
fn names_and_arguments_reach_the_command_as_they_are() -> Result<()> {
    let (site, name) = (Site::new()?, "$(touch pwned) 'é'\n../*");
    let script = r#"printf '%s|%s|%s' "$POLYLOCK_NAME" "$0" "$1" > seen"#;
    let mut run = site.polylock("run");
    run.args([name, "--", "sh", "-c", script, "--lease"]).arg(OsStr::from_bytes(b"\xff"));
    Job::start(&mut run)?.wait()?.expect(0);
    assert_eq!(fs::read(site.path("seen"))?, [name.as_bytes(), b"|--lease|\xff"].concat());
    assert!(!site.has("pwned"));
    Ok(())
}

#[test]
fn flags_on_either_side_of_the_subcommand_reach_a_nested_polylock_in_another_folder() -> Result<()>
{
    let site = Site::new()?;
    let flags = "--url file:elsewhere --namespace shop --lease 7";
    for words in [format!("{flags} run a"), format!("run a {flags}")] {
        let ended = site.run(&words, "cd / && polylock check && polylock status")?.expect(0);
        let ended = ended.says("/elsewhere").says("shop").says("7s, granted");
        assert!(ended.stdout.lines().any(|line| line.starts_with("a ") && line.contains("holds")));
    }
    Ok(())
}
