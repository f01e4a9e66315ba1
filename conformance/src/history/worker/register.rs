//! The resource that a lock protects: a counter behind a check of fencing tokens.
//!
//! It is a file of 16-byte writes, each a token and a count. An append is atomic, so the file puts
//! the writes of all processes in one order without a lock, which a paused process would keep. A
//! write is accepted unless an earlier one has a greater token, and the counter is the count of the
//! last accepted write.

use std::fs::File;
use std::io::{self, Seek, Write as _};
use std::os::unix::fs::FileExt;
use std::path::Path;

use polylock_api::FencingToken;

use crate::history::Write;

const WIDTH: usize = size_of::<u128>();

pub(super) struct Register {
    file: File,
    /// How many writes `token` and `count` reflect.
    seen: u64,
    token: u64,
    count: u64,
}

impl Register {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        Ok(Self { file, seen: 0, token: 0, count: 0 })
    }

    pub fn read(&mut self) -> io::Result<u64> {
        self.catch_up(self.file.metadata()?.len())?;
        Ok(self.count)
    }

    pub fn write(&mut self, token: FencingToken, count: u64) -> io::Result<Write> {
        self.file.write_all(&(u128::from(token.get()) << 64 | u128::from(count)).to_be_bytes())?;
        let end = self.file.stream_position()?;
        self.catch_up(end)?;
        Ok(Write { position: self.seen - 1, count, accepted: self.token == token.get() })
    }

    fn catch_up(&mut self, end: u64) -> io::Result<()> {
        let start = self.seen * WIDTH as u64;
        let mut bytes = vec![0; (end - start) as usize];
        self.file.read_exact_at(&mut bytes, start)?;
        for write in bytes.as_chunks::<WIDTH>().0.iter().copied().map(u128::from_be_bytes) {
            let (token, count) = ((write >> 64) as u64, write as u64);
            self.seen += 1;
            if token >= self.token {
                (self.token, self.count) = (token, count);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_below_the_greatest_token_is_refused_and_changes_nothing() -> anyhow::Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        let (mut a, mut b) = (Register::open(file.path())?, Register::open(file.path())?);
        let (low, high) = (FencingToken::new(1)?, FencingToken::new(1 << 62)?);
        assert_eq!(a.write(low, 1)?, Write { position: 0, count: 1, accepted: true });
        assert_eq!(b.write(high, 2)?, Write { position: 1, count: 2, accepted: true });
        assert_eq!(a.write(low, 9)?, Write { position: 2, count: 9, accepted: false });
        assert_eq!((a.read()?, b.read()?), (2, 2));
        assert!(b.write(high, 3)?.accepted);
        assert_eq!(a.read()?, 3);
        Ok(())
    }
}
