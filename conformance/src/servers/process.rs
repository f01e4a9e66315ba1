//! A server's process, in a [`Folder`] whose janitor ends it if this process cannot.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::Folder;

/// The server names itself while it still holds the pipe open, so the janitor cannot miss it.
const LAUNCHER: &str = r#"echo $$ >&0; exec "$@" </dev/null"#;

/// A program to run, and how to get it.
#[derive(Debug)]
pub(super) struct Program {
    pub path: OsString,
    pub args: Vec<String>,
    pub install: &'static str,
}

#[derive(Debug)]
pub(super) struct Process {
    program: Program,
    folder: Folder,
    run: Mutex<Option<Run>>,
    /// The present process id, or 0, for those who must follow it across restarts.
    pub id: Arc<AtomicU32>,
}

#[derive(Debug)]
struct Run {
    child: Child,
    paused: bool,
}

impl Process {
    /// Makes the folder in which `program` will run.
    pub fn new(program: Program) -> Result<Self> {
        Ok(Self { program, folder: Folder::new()?, run: Mutex::default(), id: Arc::default() })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Starts the program unless it is running.
    pub fn spawn(&self) -> Result<()> {
        let mut run = self.run();
        let (None, Some(pipe)) = (&*run, &self.folder.pipe) else { return Ok(()) };
        let log = File::options().create(true).append(true).open(self.folder().join("log"))?;
        let child = Command::new("sh")
            .args(["-c", LAUNCHER, "sh"])
            .arg(&self.program.path)
            .args(&self.program.args)
            .current_dir(self.folder())
            .stdin(pipe.try_clone()?)
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()?;
        self.id.store(child.id(), SeqCst);
        *run = Some(Run { child, paused: false });
        Ok(())
    }

    pub fn kill(&self) {
        let mut run = self.run();
        if let Some(Run { child, .. }) = &mut *run {
            let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
            let _ = child.wait();
            self.forget(&mut run);
        }
    }

    pub fn set_paused(&self, paused: bool) -> Result<()> {
        let mut run = self.run();
        let run = run.as_mut().context("the server is not running")?;
        let signal = if paused { Signal::STOP } else { Signal::CONT };
        let pid = Pid::from_child(&run.child);
        kill_process_group(pid, signal)?;
        if paused {
            let changes = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let status = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), changes))?;
            ensure!(status.is_some_and(|it| it.stopped()), "the server had ended by itself");
        }
        run.paused = paused;
        Ok(())
    }

    /// Whether it has been started, and neither killed nor paused since.
    pub fn is_up(&self) -> bool {
        self.run().as_ref().is_some_and(|run| !run.paused)
    }

    /// Fails, with the log, if the program has ended by itself.
    pub fn check(&self) -> Result<()> {
        let mut run = self.run();
        let Some(Run { child, .. }) = &mut *run else { return Ok(()) };
        let Some(status) = child.try_wait()? else { return Ok(()) };
        self.forget(&mut run);
        let Program { path, install, .. } = &self.program;
        match status.code() {
            Some(126 | 127) => bail!("cannot run {}: {install}", path.display()),
            _ => bail!("{} ended with {status}. Its log ends:\n{}", path.display(), self.tail()),
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder().join("log")).unwrap_or_default())
            .into()
    }

    pub fn tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(25)..].join("\n")
    }

    /// The id of a reaped process may be reused, so the janitor must not keep it.
    fn forget(&self, run: &mut Option<Run>) {
        *run = None;
        self.id.store(0, SeqCst);
        if let Some(mut pipe) = self.folder.pipe.as_ref() {
            let _ = pipe.write_all(b"\n");
        }
    }

    fn run(&self) -> MutexGuard<'_, Option<Run>> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The value of `variable`, or else `default`. A relative path is anchored here, because a server
/// runs in its own folder.
pub(super) fn locate(variable: &str, default: &str) -> OsString {
    match std::env::var_os(variable).filter(|value| !value.is_empty()) {
        Some(path) if path.as_encoded_bytes().contains(&b'/') => {
            std::path::absolute(&path).map_or(path, Into::into)
        }
        Some(name) => name,
        None => default.into(),
    }
}
