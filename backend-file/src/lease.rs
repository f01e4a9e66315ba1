//! Whether a session lives.
//!
//! It lives while its file is there, locked, and short of its deadline. The OS lock ends it the
//! moment that its process dies. The deadline ends it when its process is only stopped.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use polylock_api::store::{Clock, Moment, SessionId};
use polylock_api::{Client, ErrorKind};

use crate::error::{failure, if_present};
use crate::layout::{self, Directory};
use crate::writer::Writer;

static LOCKED: Mutex<Vec<Weak<File>>> = Mutex::new(Vec::new());

/// The locked files of this process's sessions.
///
/// A child that inherits them keeps the locks from passing on when this process is killed, until it
/// exits too or the lease runs out. That is the time in which to stop work that was done under them.
///
/// ```
/// assert!(polylock_file::session_locks().is_empty(), "no client has connected");
/// ```
pub fn session_locks() -> Vec<Arc<File>> {
    LOCKED.lock().iter().filter_map(Weak::upgrade).collect()
}

/// A session's own side of its file.
pub(crate) struct Lease(Arc<File>);

impl Lease {
    pub fn take(writer: &Writer, id: SessionId, client: &Client, end: Moment) -> io::Result<Self> {
        let text = encode(end) + &serde_json::to_string(client)?;
        let path = writer.directory.lease(id);
        let file = Arc::new(writer.replace(&path, &text, |file| Ok(file.try_lock()?))?);
        let mut locked = LOCKED.lock();
        locked.retain(|file| file.strong_count() > 0);
        locked.push(Arc::downgrade(&file));
        Ok(Self(file))
    }

    /// Needs no writer's turn. The engine counts a heartbeat only if it returns before the old
    /// deadline, and then nobody can have found the session expired.
    pub fn extend(&self, end: Moment) -> io::Result<()> {
        self.0.write_all_at(encode(end).as_bytes(), 0)?;
        self.check()
    }

    /// Fails with `Lost` if the session has been ended.
    pub fn check(&self) -> io::Result<()> {
        match self.0.metadata()?.nlink() {
            0 => Err(failure(ErrorKind::Lost, "the session has expired")),
            _ => Ok(()),
        }
    }
}

/// The client of a session that lives. One that does not is ended, so that the answer is final.
pub(crate) fn probe(directory: &Directory, id: SessionId) -> io::Result<Option<Client>> {
    let Some(file) = if_present(layout::open(&directory.lease(id), false))? else {
        return Ok(None);
    };
    // The clock is read first, so a pause in between cannot make a renewed session look expired.
    let now = Clock::system().now().0.as_nanos();
    match file.try_lock_shared() {
        Ok(()) => {}
        Err(TryLockError::Error(error)) => return Err(error),
        Err(TryLockError::WouldBlock) => {
            let text = layout::read(&file)?;
            let (deadline, client) = text.split_once('\n').unwrap_or_default();
            if decode(deadline).is_none_or(|deadline| now < deadline) {
                return Ok(Some(serde_json::from_str(client)?));
            }
        }
    }
    end(directory, id).map(|()| None)
}

/// Ends a session. Its tickets count for nothing from here on.
pub(crate) fn end(directory: &Directory, id: SessionId) -> io::Result<()> {
    if_present(fs::remove_file(directory.lease(id))).map(drop)
}

/// The deadline is written twice, because a read that meets a write may see part of each.
fn encode(deadline: Moment) -> String {
    format!("{0:020} {0:020}\n", deadline.0.as_nanos())
}

fn decode(line: &str) -> Option<u128> {
    line.split_once(' ').filter(|(first, second)| first == second)?.0.parse().ok()
}
