//! Where a server listens.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};

use crate::{Error, ErrorKind, Result};

/// A host and a port.
///
/// ```
/// use polylock_api::Address;
///
/// let address = Address::parse("[::1]", 6379)?;
/// assert_eq!((address.host.as_str(), address.port), ("::1", 6379));
/// assert_eq!(address.to_string(), "[::1]:6379");
/// # Ok::<(), polylock_api::Error>(())
/// ```
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

impl Address {
    /// Reads `host`, `host:port`, `[v6]` or `[v6]:port`.
    ///
    /// An error does not quote the text, which may be part of a password that was not escaped.
    pub fn parse(text: &str, default_port: u16) -> Result<Self> {
        let invalid = |why| Error::new(ErrorKind::InvalidConfig, why);
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port)),
            _ => (text, None),
        };
        let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ip) if ip.parse::<Ipv6Addr>().is_ok() => ip,
            Some(_) => return Err(invalid("a host in brackets is not an IPv6 address")),
            None if host.is_empty() => return Err(invalid("a host is missing")),
            None if host.chars().all(is_name) => host,
            None if host.contains(':') => return Err(invalid("write an IPv6 host as [::1]:port")),
            None => return Err(invalid("a host has a character that no host name has")),
        };
        match port.map_or(Ok(default_port), str::parse) {
            Ok(port @ 1..) => Ok(Self { host: host.to_owned(), port }),
            _ => Err(invalid("a port is not a number from 1 to 65535")),
        }
    }

    /// The addresses with commas between them, as a URL lists them.
    pub fn list(addresses: &[Self]) -> String {
        addresses.iter().map(Self::to_string).collect::<Vec<_>>().join(",")
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self { host: socket.ip().to_string(), port: socket.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
