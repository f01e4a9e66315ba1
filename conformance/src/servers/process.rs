//! A server's process and folder, which cannot outlive this process.
//!
//! Beside each server runs a janitor: a shell that reads process ids from a pipe. The pipe closes
//! when the owner is dropped or this process ends, by whatever means. The janitor then kills the
//! last process named and removes the folder.

use std::ffi::OsString;
use std::fs::File;
use std::io::{PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};

const JANITOR: &str = r#"
trap '' HUP INT QUIT TERM
while read -r line; do server=$line; done
[ -z "$server" ] || kill -s KILL -- "-$server"
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"#;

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
    folder: PathBuf,
    janitor: Child,
    pipe: Option<PipeWriter>,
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
        let folder = tempfile::TempDir::with_prefix("polylock-server-")?;
        let (reader, pipe) = std::io::pipe()?;
        let janitor = Command::new("sh")
            .args(["-c", JANITOR, "polylock-janitor"])
            .arg(folder.path())
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot run sh")?;
        let (folder, pipe) = (folder.keep(), Some(pipe));
        Ok(Self { program, folder, janitor, pipe, run: Mutex::default(), id: Arc::default() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts the program unless it is running.
    pub fn spawn(&self) -> Result<()> {
        let mut run = self.run();
        let (None, Some(pipe)) = (&*run, &self.pipe) else { return Ok(()) };
        let log = File::options().create(true).append(true).open(self.folder.join("log"))?;
        let child = Command::new("sh")
            .args(["-c", LAUNCHER, "sh"])
            .arg(&self.program.path)
            .args(&self.program.args)
            .current_dir(&self.folder)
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
        kill_process_group(Pid::from_child(&run.child), signal)?;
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
        String::from_utf8_lossy(&std::fs::read(self.folder.join("log")).unwrap_or_default()).into()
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
        if let Some(mut pipe) = self.pipe.as_ref() {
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
        self.pipe = None;
        let _ = self.janitor.wait();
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
