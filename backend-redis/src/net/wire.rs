//! A socket on which the caller itself writes a command and reads its reply, with no task between.

use std::io;

use redis::{Cmd, Value, parse_redis_value_async};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Nothing is buffered between calls, since Redis says nothing unasked.
pub(super) struct Wire(BufReader<Box<dyn Stream>>);

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn into_stream(self) -> Box<dyn Stream> {
        self.0.into_inner()
    }

    /// An error reply is returned as a value. After any other error, or if the future is dropped,
    /// the wire is of no more use.
    pub async fn call(&mut self, command: &Cmd) -> io::Result<Value> {
        self.0.write_all(&command.get_packed_command()).await?;
        self.0.flush().await?;
        // The parser would hide the cause of a refusal by TLS.
        self.0.fill_buf().await?;
        parse_redis_value_async(&mut Default::default(), &mut self.0)
            .await
            .map_err(io::Error::other)
    }
}
