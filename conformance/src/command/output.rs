//! Where a command's reports go.

use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A report's file, if one was asked for. It is created before the work, so that a wrong path costs
/// no run, and an earlier run's report is never taken for this one's.
pub struct Output(Option<(PathBuf, File)>);

impl Output {
    pub fn create(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self(None)) };
        let file = File::create(path).with_context(|| format!("cannot create {path:?}"))?;
        Ok(Self(Some((path.to_owned(), file))))
    }

    pub fn write(self, render: impl FnOnce() -> Result<String>) -> Result<()> {
        let Some((path, mut file)) = self.0 else { return Ok(()) };
        writeln!(file, "{}", render()?.trim_end()).with_context(|| format!("cannot write {path:?}"))
    }
}

/// Prints to standard output. A reader that has gone, as `head` does, is no error.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints a line of progress to standard error.
pub fn progress(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
