//! The settings that only this backend has.

use std::path::PathBuf;

/// Where the locks are kept. See the [crate] for an example.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct FileOptions {
    /// A directory on a local file system. Whoever may write to it may take its locks.
    pub dir: PathBuf,
}

impl FileOptions {
    /// Keeps the locks under `dir`, which is created if it is missing.
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }
}
