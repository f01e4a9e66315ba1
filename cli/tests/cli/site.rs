//! A folder with a `polylock.toml`, in which a test runs the binary.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::job::{Ended, Job};

pub const LEASE: Duration = Duration::from_secs(3);

/// How long anything that must happen may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A command that runs until the test creates the file `stop`, or its site is gone.
pub const STAY: &str = "touch started; while [ -e started ] && [ ! -e stop ]; do sleep 0.05; done";

const BINARY: &str = env!("CARGO_BIN_EXE_polylock");

#[derive(Clone, Copy)]
pub enum Backend {
    File,
    #[cfg(feature = "full")]
    Redis,
    #[cfg(feature = "full")]
    Etcd,
    #[cfg(feature = "full")]
    ZooKeeper,
}

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Result<Self> {
        Self::at("file:locks")
    }

    /// A namespace of its own on a shared server, past any wait that first use brings.
    pub fn on(backend: Backend) -> Result<Self> {
        let site = match backend {
            Backend::File => Self::new()?,
            #[cfg(feature = "full")]
            backend => Self::at(&crate::servers::shared(backend).url())?,
        };
        site.run("run first-use", "true")?.expect(0);
        Ok(site)
    }

    pub fn at(url: &str) -> Result<Self> {
        let site = Self(tempfile::tempdir()?);
        let namespace = site.0.path().file_name().unwrap_or_default();
        let config = format!(
            "url = {url:?}\nnamespace = {namespace:?}\nlease = '{LEASE:?}'\nredis.grace = '{LEASE:?}'\n"
        );
        site.write("polylock.toml", &config)?;
        Ok(site)
    }

    /// A program that runs here, with the binary on its path and none of the caller's variables.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let folder = Path::new(BINARY).with_file_name("");
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap_or_default());
        let mut command = Command::new(program);
        command.current_dir(&self.0).env_clear().env("PATH", path);
        command
    }

    /// `polylock` with these words as its arguments.
    pub fn polylock(&self, words: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(words.split_whitespace());
        command
    }

    pub fn call(&self, words: &str) -> Result<Ended> {
        Job::start(&mut self.polylock(words))?.wait()
    }

    /// Starts `polylock WORDS -- sh -c SCRIPT`.
    pub fn start(&self, words: &str, script: &str) -> Result<Job> {
        Job::start(self.polylock(words).args(["--", "sh", "-c", script]))
    }

    pub fn run(&self, words: &str, script: &str) -> Result<Ended> {
        self.start(words, script)?.wait()
    }

    /// Starts a run that holds its lock until [`stop`](Self::stop).
    pub fn hold(&self, words: &str) -> Result<Job> {
        let job = self.start(words, STAY)?;
        self.await_file("started").and(Ok(job))
    }

    pub fn stop(&self) -> Result<()> {
        self.write("stop", "")
    }

    pub fn is_free(&self, name: &str) -> Result<bool> {
        Ok(self.run(&format!("run {name} --no-wait"), "true")?.code == Some(0))
    }

    pub fn status(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.call(&format!("status {name} --json"))?.expect(0).stdout)?)
    }

    /// Waits until `name` has this many holders and waiters.
    pub fn await_queue(&self, name: &str, holders: usize, waiters: usize) -> Result<()> {
        until("the queue has formed", || {
            let status = self.status(name)?;
            let count = |key: &str| status[key].as_array().map(Vec::len);
            Ok((count("holders"), count("waiters")) == (Some(holders), Some(waiters)))
        })
    }

    pub fn await_file(&self, file: &str) -> Result<()> {
        until(&format!("{file} is there"), || Ok(self.has(file)))
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn has(&self, file: &str) -> bool {
        self.path(file).exists()
    }

    pub fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(self.path(file))?)
    }

    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.path(file), text)?)
    }
}

pub fn until(what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_so()? {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
