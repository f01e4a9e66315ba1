//! How a writer tells a session to read a queue again.

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;

use nix::sys::stat::Mode;
use polylock_api::store::SessionId;
use tokio::net::unix::pipe;

use crate::layout::{self, Directory, Key};

/// A session's end of its FIFO. It is open for writing too, so that it never reads as closed.
pub(crate) struct Bell(pipe::Receiver);

impl Bell {
    pub fn hang(directory: &Directory, id: SessionId) -> io::Result<Self> {
        let path = directory.bell(id);
        nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let fifo = layout::open(&path, true)?;
        directory.share(&fifo, 0o666)?;
        pipe::Receiver::from_file(fifo).map(Self)
    }

    /// Waits for a ring, and returns the queues that it was about. Cancel safe.
    pub async fn rung(&self) -> io::Result<HashSet<Key>> {
        let mut keys = [[0; size_of::<Key>()]; 256];
        loop {
            self.0.readable().await?;
            match self.0.try_read(keys.as_flattened_mut()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => {
                    let keys = &keys[..read? / size_of::<Key>()];
                    return Ok(keys.iter().map(|&key| Key(u128::from_be_bytes(key))).collect());
                }
            }
        }
    }
}

/// Never waits and never fails: a waiter also looks by itself, so a lost ring costs only time.
pub(crate) fn ring(directory: &Directory, id: SessionId, key: Key) {
    if let Ok(mut fifo) = layout::open(&directory.bell(id), true)
        && fifo.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
    {
        let _ = fifo.write(&key.0.to_be_bytes());
    }
}
