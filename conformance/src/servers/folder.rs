//! A temporary folder, and any server that runs in it, which cannot outlive this process.
//!
//! Beside each folder runs a janitor: a shell that reads process ids from a pipe. The pipe closes
//! when the owner is dropped or this process ends, by whatever means. The janitor then kills the
//! last process named and removes the folder.

use std::io::PipeWriter;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

const JANITOR: &str = r#"
trap '' HUP INT QUIT TERM
while read -r line; do server=$line; done
[ -z "$server" ] || kill -s KILL -- "-$server"
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"#;

/// A temporary folder that is removed when this is dropped or this process ends, even by a kill.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    janitor: Child,
    /// Takes the id of a process group to kill, a line at a time. Each replaces the one before.
    pub(super) pipe: Option<PipeWriter>,
}

impl Folder {
    /// Makes an empty one.
    pub fn new() -> Result<Self> {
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
        Ok(Self { path: folder.keep(), janitor, pipe: Some(pipe) })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.pipe = None;
        let _ = self.janitor.wait();
    }
}
