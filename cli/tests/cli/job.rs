//! A process that a test has started.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::{Pid, setsid};

use crate::site::until;

/// It is killed when dropped.
pub struct Job {
    child: Child,
    start: Instant,
    stdout: File,
    stderr: File,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
}

impl Job {
    pub fn start(command: &mut Command) -> Result<Self> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        Ok(Self { start: Instant::now(), child: spawn_apart(command)?, stdout, stderr })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.pid(), signal)?)
    }

    pub fn wait(mut self) -> Result<Ended> {
        until("the process has ended", || Ok(self.child.try_wait()?.is_some()))?;
        let (code, took) = (self.child.wait()?.code(), self.start.elapsed());
        Ok(Ended { code, took, stdout: text(&self.stdout)?, stderr: text(&self.stderr)? })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?}: {self:#?}");
        self
    }
}

/// Starts a process in a new session, so that neither the terminal of whoever runs the tests nor
/// the signals that they ignore have a say. If its input is a terminal, that controls the session.
#[expect(unsafe_code, reason = "`Command` cannot start a session")]
pub fn spawn_apart(command: &mut Command) -> io::Result<Child> {
    use Signal::*;
    // SAFETY: these are bare system calls, and they set no handler.
    unsafe {
        command.pre_exec(|| {
            setsid()?;
            let _ = rustix::process::ioctl_tiocsctty(std::os::fd::BorrowedFd::borrow_raw(0));
            for ignored in [SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU] {
                signal(ignored, SigHandler::SigDfl)?;
            }
            Ok(())
        })
    }
    .spawn()
}

fn text(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
