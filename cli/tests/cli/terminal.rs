//! `run` under a real shell on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::{OpenptyResult, openpty};
use nix::sys::signal::Signal;

use crate::job::spawn_apart;
use crate::site::{Site, until};

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";

/// Says that it is ready, and then answers one line.
const ASK: &str = "echo ready; read line; echo \"got $line\"";

/// A program on a terminal, which is hung up when this is dropped.
struct Screen {
    program: Child,
    keyboard: File,
    unread: String,
}

impl Screen {
    fn open(mut command: Command) -> Result<Self> {
        let OpenptyResult { master, slave } = openpty(None, None)?;
        for end in [&master, &slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        let program = spawn_apart(&mut command)?;
        Ok(Self { program, keyboard: master.into(), unread: String::new() })
    }

    /// An interactive shell, at its prompt, in a site that has the script `ask`.
    fn shell(site: &Site) -> Result<Self> {
        site.write("ask", ASK)?;
        let mut bash = site.program("bash");
        bash.args(["--norc", "--noediting", "-b", "-i"]).env("PS1", "[$?]> ").env("HISTFILE", "");
        bash.env("POLYLOCK_LEASE", "1m");
        let mut screen = Self::open(bash)?;
        screen.see("[0]> ")?;
        Ok(screen)
    }

    fn press(&mut self, keys: &str) -> Result<&mut Self> {
        self.keyboard.write_all(keys.as_bytes())?;
        Ok(self)
    }

    /// Waits for `text`, and forgets all up to its end.
    fn see(&mut self, text: &str) -> Result<&mut Self> {
        let seen = until(&format!("{text:?} shows"), || {
            let mut bytes = [0; 4096];
            let count = self.keyboard.read(&mut bytes).unwrap_or_default();
            self.unread += &String::from_utf8_lossy(&bytes[..count]);
            let end = self.unread.find(text).map(|start| start + text.len());
            Ok(end.map(|end| self.unread.drain(..end)).is_some())
        });
        seen.with_context(|| format!("the screen shows {:?}", self.unread))?;
        Ok(self)
    }

    fn exit_code(&mut self) -> Result<Option<i32>> {
        until("the program has ended", || Ok(self.program.try_wait()?.is_some()))?;
        Ok(self.program.wait()?.code())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.program.kill();
        let _ = self.program.wait();
    }
}

#[test]
fn the_command_reads_the_terminal_and_then_the_script_around_it_does() -> Result<()> {
    let site = Site::new()?;
    site.write(
        "script",
        "polylock run a -- nil; polylock run a -- polylock run b -- sh ask; . ./ask",
    )?;
    let mut screen = Screen::shell(&site)?;
    screen.press("sh script\n")?.see("ready")?.press("one\n")?.see("got one")?;
    screen.see("ready")?.press("two\n")?.see("got two")?.see("[0]> ")?;
    Ok(())
}

#[test]
fn ctrl_c_ends_the_command_and_the_loop_around_it() -> Result<()> {
    let site = Site::new()?;
    site.write("nap", "echo ready; exec sleep 60")?;
    let mut screen = Screen::shell(&site)?;
    for input in ["", "< /dev/null"] {
        let lines =
            format!("for i in 1 2; do polylock run a -- sh nap {input}; touch went-on; done");
        site.write("script", &lines)?;
        for typed in [&*lines, "bash script"] {
            screen.press(typed)?.press("\n")?.see("ready")?.press(CTRL_C)?.see("[130]> ")?;
            assert!(!site.has("went-on") && site.is_free("a")?, "{typed} {input}");
        }
    }
    Ok(())
}

#[test]
fn ctrl_z_stops_the_job_with_its_lock_held_and_fg_resumes_it() -> Result<()> {
    let site = Site::new()?;
    let mut screen = Screen::shell(&site)?;
    for typed in [
        "polylock run a -- sh ask\n",
        "polylock run a -- sh ask | cat\n",
        "sh -c 'polylock run a -- polylock run b -- sh ask; true'\n",
    ] {
        screen.press(typed)?.see("ready")?.press(CTRL_Z)?.see("Stopped")?.see("]> ")?;
        assert!(!site.is_free("a")?);
        screen.press("fg\n")?.see("sh ask")?.press("more\n")?.see("got more")?.see("[0]> ")?;
    }
    Ok(())
}

#[test]
fn a_job_that_stays_stopped_loses_its_lock_and_its_command() -> Result<()> {
    let site = Site::new()?;
    let mut screen = Screen::shell(&site)?;
    screen.press("polylock run a --lease 3s -- sh ask\n")?.see("ready")?;
    screen.press(CTRL_Z)?.see("Stopped")?;
    site.run("run a", "true")?.expect(0);
    screen.press("fg\n")?.see("lost")?.see("[70]> ")?;
    Ok(())
}

#[test]
fn inside_a_substitution_ctrl_z_stops_nothing() -> Result<()> {
    let site = Site::new()?;
    site.write("inner", "echo ready >&2; read line; echo $line")?;
    let mut screen = Screen::shell(&site)?;
    screen.press("bash --norc --noediting -i\n")?.see("]> ")?;
    screen.press("echo got $(polylock run a -- sh inner)\n")?.see("ready")?.press(CTRL_Z)?;
    screen.press("more\n")?.see("got more")?.see("[0]> ")?;
    Ok(())
}

#[test]
fn a_background_job_stops_when_its_command_reads() -> Result<()> {
    let site = Site::new()?;
    let mut screen = Screen::shell(&site)?;
    screen.press("polylock run a -- sh ask &\n")?.see("ready")?.see("Stopped")?.see("sh ask")?;
    screen.press("fg\n")?.see("sh ask")?.press("more\n")?.see("got more")?.see("[0]> ")?;
    Ok(())
}

#[test]
fn in_a_pipeline_the_terminal_goes_to_whoever_reads_it() -> Result<()> {
    let site = Site::new()?;
    site.write("first", "read line; echo \"$line\"; while [ ! -e stop ]; do sleep 0.05; done")?;
    site.write("pager", "read line; echo \"piped $line\"; sh ask < /dev/tty; touch stop")?;
    let mut screen = Screen::shell(&site)?;
    screen.press("polylock run a -- sh first | sh pager\n")?;
    site.await_queue("a", 1, 0)?;
    screen.press("one\n")?.see("piped one")?.see("ready")?;
    screen.press("two\n")?.see("got two")?.see("[0]> ")?;
    Ok(())
}

#[test]
fn with_no_shell_above_ctrl_z_stops_nothing_and_ctrl_c_is_an_exit_code() -> Result<()> {
    let site = Site::new()?;
    site.write("ask", &format!("{ASK}; read line"))?;
    let mut screen = Screen::open(site.polylock("run a -- sh ask"))?;
    screen.see("ready")?.press(CTRL_Z)?.press("more\n")?.see("got more")?.press(CTRL_C)?;
    assert_eq!(screen.exit_code()?, Some(130));
    Ok(())
}

#[test]
fn a_waiter_says_whom_it_waits_for_but_only_on_a_terminal() -> Result<()> {
    let site = Site::new()?;
    let holder = site.hold("run a")?;
    let quiet = site.start("run a", "true")?;
    let mut screen = Screen::shell(&site)?;
    screen.press("polylock run a -- touch ran\n")?;
    screen.see(&format!("waiting for \"a\", held by pid {}", holder.pid()))?;
    screen.press(CTRL_C)?.see("[130]> ")?;

    holder.signal(Signal::SIGTERM)?;
    assert_eq!(quiet.wait()?.expect(0).stderr, "");
    assert!(!site.has("ran"));
    Ok(())
}
