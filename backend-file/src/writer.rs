//! The right to change a namespace, and the counter behind its tokens.
//!
//! Writers take turns on an OS lock, which a killed one gives up at once. They replace whole files
//! by renaming, so readers take no lock and never see half a write.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use polylock_api::ErrorKind;
use polylock_api::store::{FORMAT, check_format};

use crate::error::{failure, if_present};
use crate::layout::{self, DRAFT, Directory, POSITION};

/// The counter reaches the disk once per block of this many positions, before any of them is used.
/// A power cut can therefore set it back only within its block.
const BLOCK: u64 = 1024;

/// How long a writer waits for its turn. Only a stopped process, or a stalled disk, takes longer.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Writer<'a> {
    pub directory: &'a Directory,
    counter: File,
    /// No ticket has a greater position.
    pub position: u64,
}

impl<'a> Writer<'a> {
    /// Waits for its turn.
    pub fn begin(directory: &'a Directory) -> io::Result<Self> {
        let counter = layout::open(&directory.path.join(POSITION), true)?;
        let start = Instant::now();
        // `File::lock` cannot be given a time limit.
        while let Err(error) = counter.try_lock() {
            match (error, start.elapsed()) {
                (TryLockError::Error(error), _) => return Err(error),
                (_, waited) if waited < PATIENCE => {
                    std::thread::sleep(waited / 8 + PATIENCE / 20_000)
                }
                _ => {
                    let message = "another process has stopped in the middle of a write";
                    return Err(failure(ErrorKind::Unavailable, message));
                }
            }
        }
        let position = decode(&layout::read(&counter)?)?;
        Ok(Self { directory, counter, position })
    }

    /// Draws a position above all before it.
    pub fn next_position(&mut self) -> io::Result<u64> {
        if self.position.is_multiple_of(BLOCK) {
            self.counter.sync_data()?;
        }
        self.move_to(self.position.saturating_add(1))?;
        Ok(self.position)
    }

    /// Skips the rest of the block. Each session does so first, as it may follow a power cut.
    pub fn skip_block(&mut self) -> io::Result<()> {
        self.move_to((self.position / BLOCK + 1).saturating_mul(BLOCK))
    }

    fn move_to(&mut self, position: u64) -> io::Result<()> {
        self.position = position;
        self.counter.write_all_at(encode(position).as_bytes(), 0)
    }

    /// Replaces the file at `path` in one step, after `prepare` has had the new one.
    pub fn replace(
        &self,
        path: &Path,
        text: &str,
        prepare: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<File> {
        let draft = self.directory.path.join(DRAFT);
        if_present(fs::remove_file(&draft))?;
        let file = self.directory.create(&draft, text)?;
        prepare(&file)?;
        fs::rename(draft, path)?;
        Ok(file)
    }
}

/// Closing is not enough, since a child that was forked meanwhile shares the lock.
impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let _ = self.counter.unlock();
    }
}

/// A new counter starts from the clock, so tokens still rise where a reboot empties the directory.
pub(crate) fn new_counter() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    encode(now.as_micros().try_into().unwrap_or_default())
}

fn encode(position: u64) -> String {
    format!("{FORMAT} {position:020}\n")
}

fn decode(text: &str) -> io::Result<u64> {
    let damaged = || failure(ErrorKind::Backend, "the namespace's `position` file is damaged");
    let (format, position) = text.trim_end().split_once(' ').ok_or_else(damaged)?;
    check_format(format.parse().map_err(|_| damaged())?).map_err(io::Error::other)?;
    position.parse().map_err(|_| damaged())
}
