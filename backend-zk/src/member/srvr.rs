//! `srvr`, the one four-letter word that is enabled by default. The client has no call for it.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use polylock_api::{Address, Error, ErrorKind, Result, Tls};
use rustls::{ClientConnection, StreamOwned};

use super::code::silent;
use super::tls;

/// The most bytes of an answer that are read.
const ANSWER_BYTES: u64 = 4096;

/// What the member says of itself, which is nothing if it hangs up.
pub(super) async fn ask(address: &Address, tls: Option<&Tls>, limit: Duration) -> Result<String> {
    let secure = |tls| tls::Material::read(tls)?.session(tls::name(tls, &address.host)?);
    let (address, tls) = (address.clone(), tls.map(secure).transpose()?);
    let asked = tokio::task::spawn_blocking(move || call(&address, tls, limit).map_err(broken));
    let answer = tokio::time::timeout(limit, asked).await.ok().and_then(Result::ok);
    answer.unwrap_or_else(|| Err(silent(limit)))
}

fn call(address: &Address, tls: Option<ClientConnection>, limit: Duration) -> io::Result<String> {
    let targets = (address.host.as_str(), address.port).to_socket_addrs()?;
    let mut socket = Err(io::ErrorKind::AddrNotAvailable.into());
    for target in targets {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&target, limit));
    }
    let socket = socket?;
    socket.set_read_timeout(Some(limit))?;
    let mut answer = Vec::new();
    let ended = match tls {
        Some(tls) => exchange(StreamOwned::new(tls, socket), &mut answer),
        None => exchange(socket, &mut answer),
    };
    match ended {
        Err(error) if answer.is_empty() && !is_hang_up(&error) => Err(error),
        _ => Ok(String::from_utf8_lossy(&answer).into_owned()),
    }
}

fn exchange(mut stream: impl Read + Write, answer: &mut Vec<u8>) -> io::Result<usize> {
    // A port for TLS waits for five bytes before it hangs up.
    stream.write_all(b"srvr\n")?;
    stream.take(ANSWER_BYTES).read_to_end(answer)
}

fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

fn broken(error: io::Error) -> Error {
    let (kind, message) = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(refusal) => tls::explain(refusal),
        None => (ErrorKind::Unavailable, error.to_string()),
    };
    Error::new(kind, message).with_source(error)
}
