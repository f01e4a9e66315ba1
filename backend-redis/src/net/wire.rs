//! A socket on which the caller itself writes a command and reads its reply, with no task between.

use std::io;

use redis::Cmd;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

/// The longest status or error line that is read.
const LINE_BYTES: u64 = 4096;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) struct Wire(BufReader<Box<dyn Stream>>);

/// The replies that logging in and applying a batch can get.
#[derive(Debug, Eq, PartialEq)]
pub(super) enum Answer {
    Done,
    Bytes(Vec<u8>),
    Refused(String),
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self(BufReader::new(stream))
    }

    /// Nothing is buffered between calls, since Redis says nothing unasked.
    pub fn into_stream(self) -> Box<dyn Stream> {
        self.0.into_inner()
    }

    /// After an error, or if the future is dropped, the wire is of no more use.
    pub async fn call(&mut self, command: &Cmd) -> io::Result<Answer> {
        self.0.write_all(&command.get_packed_command()).await?;
        self.0.flush().await?;
        let mut line = String::new();
        (&mut self.0).take(LINE_BYTES).read_line(&mut line).await?;
        let garbled = || io::Error::new(io::ErrorKind::InvalidData, "the reply is not from Redis");
        match line.strip_suffix("\r\n").and_then(|line| line.split_at_checked(1)) {
            Some(("+", _)) => Ok(Answer::Done),
            Some(("-", error)) => Ok(Answer::Refused(error.to_owned())),
            Some(("$", length)) => {
                let length: u32 = length.parse().map_err(|_| garbled())?;
                let (mut bytes, with_ending) = (Vec::with_capacity(64), u64::from(length) + 2);
                let read = (&mut self.0).take(with_ending).read_to_end(&mut bytes).await?;
                bytes.truncate(length as usize);
                (read as u64 == with_ending).then_some(Answer::Bytes(bytes)).ok_or_else(garbled)
            }
            _ if line.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Err(garbled()),
        }
    }
}
