//! From an address to a connection: TCP, TLS, the session's handshake, and the login.

use std::io;
use std::time::Duration;

use polylock_api::{Address, Error, ErrorKind, Result, Secret, Settings, Tls};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::connection::{malformed, silent};
use super::jute::{Reader, Writer};
use super::sasl::Exchange;
use super::{Acl, Code, Connection, tls};
use crate::Auth;

/// The most bytes in a reply during the handshake. More is the text of some other protocol.
const HANDSHAKE_BYTES: u32 = 64 * 1024;

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}
pub(super) type Stream = Box<dyn Socket>;

/// A session as the ensemble granted it, with the secret that resumes it on another connection.
#[derive(Clone)]
pub(crate) struct Grant {
    id: i64,
    password: Vec<u8>,
    /// The negotiated session timeout.
    pub lease: Duration,
    /// See [`Connection::seen`].
    pub seen: i64,
}

impl Grant {
    /// Asks for a new session.
    pub fn request(lease: Duration) -> Self {
        Self { id: 0, password: vec![0; 16], lease, seen: 0 }
    }
}

/// Makes connections. It reads the password and the certificates anew for each.
pub(crate) struct Dialer {
    settings: Settings,
    login: Option<(Auth, String, Secret)>,
}

impl Dialer {
    pub fn new(auth: Auth, settings: &Settings) -> Result<Self> {
        let login = match (settings.username.clone(), settings.password.clone()) {
            (Some(user), Some(password)) => Some((auth, user, password)),
            (None, None) => None,
            _ => {
                let message = "on ZooKeeper username and password go together, and only one is set";
                return Err(Error::new(ErrorKind::InvalidConfig, message));
            }
        };
        Ok(Self { settings: settings.clone(), login })
    }

    /// What new nodes get.
    pub fn acl(&self) -> Acl {
        if self.login.is_some() { Acl::Creator } else { Acl::Anyone }
    }

    /// Whether the password crosses the network as it is.
    pub fn exposes_password(&self) -> bool {
        matches!((&self.login, &self.settings.tls), (Some((Auth::Digest, ..)), None))
    }

    /// How long to wait for a member, in a session with this lease.
    pub fn patience(&self, lease: Duration) -> Duration {
        Settings { lease, ..self.settings.clone() }.patience()
    }

    /// Opens or resumes the session that `wanted` describes.
    pub async fn dial(
        &self,
        address: &Address,
        wanted: &Grant,
        limit: Duration,
    ) -> Result<(Connection, Grant)> {
        let dial = async {
            let login = match &self.login {
                Some((auth, user, password)) => Some((auth, user, password.reveal()?)),
                None => None,
            };
            let mut stream = open(address, self.settings.tls.as_ref()).await?;
            let grant = handshake(&mut stream, wanted).await?;
            match login {
                Some((Auth::Digest, user, password)) => {
                    digest(&mut stream, user, &password).await?
                }
                Some((Auth::Sasl, user, password)) => sasl(&mut stream, user, &password).await?,
                None => {}
            }
            Ok((Connection::start(stream, self.patience(grant.lease), grant.seen), grant))
        };
        timeout(limit, dial).await.unwrap_or_else(|_| Err(silent(limit)))
    }

    /// A member's answer to `srvr`, the one four-letter word that is enabled by default.
    pub async fn describe(&self, address: &Address, limit: Duration) -> Result<String> {
        let ask = async {
            let mut stream = open(address, self.settings.tls.as_ref()).await?;
            stream.write_all(b"srvr").await.map_err(broken)?;
            stream.flush().await.map_err(broken)?;
            let mut text = Vec::new();
            // The member may hang up without ending TLS in good order.
            let _ = stream.take(HANDSHAKE_BYTES.into()).read_to_end(&mut text).await;
            Ok(String::from_utf8_lossy(&text).into_owned())
        };
        timeout(limit, ask).await.unwrap_or_else(|_| Err(silent(limit)))
    }
}

async fn open(address: &Address, tls: Option<&Tls>) -> Result<Stream> {
    let tls = tls.map(|tls| tls::connector(tls, &address.host)).transpose()?;
    let socket = TcpStream::connect((address.host.as_str(), address.port)).await.map_err(broken)?;
    socket.set_nodelay(true).map_err(broken)?;
    Ok(match tls {
        Some((connector, name)) => Box::new(connector.connect(name, socket).await.map_err(broken)?),
        None => Box::new(socket),
    })
}

async fn handshake(stream: &mut Stream, wanted: &Grant) -> Result<Grant> {
    let (protocol, read_only) = (0, false);
    let millis = wanted.lease.as_millis().try_into().unwrap_or(i32::MAX);
    let mut request = Writer::default();
    request.int(protocol).long(wanted.seen).int(millis).long(wanted.id);
    let reply = exchange(stream, request.bytes(&wanted.password).flag(read_only)).await?;
    let parse = |mut reply: Reader<'_>| {
        let (_protocol, millis, id) = (reply.int()?, reply.int()?, reply.long()?);
        let lease = Duration::from_millis(millis.try_into().unwrap_or(0));
        Some(Grant { id, password: reply.bytes()?.to_vec(), lease, seen: wanted.seen })
    };
    let grant = parse(Reader(&reply)).ok_or_else(malformed)?;
    if grant.lease.is_zero() { Err(Code::SESSION_EXPIRED.into()) } else { Ok(grant) }
}

async fn digest(stream: &mut Stream, user: &str, password: &str) -> Result<()> {
    let (xid, op, kind) = (-4, 100, 0);
    let mut request = Writer::default();
    request.int(xid).int(op).int(kind).bytes("digest").bytes(format!("{user}:{password}"));
    call(stream, &request).await.map(drop)
}

async fn sasl(stream: &mut Stream, user: &str, password: &str) -> Result<()> {
    let mut step = async |token: &[u8]| {
        let (xid, op) = (0, 102);
        let reply = call(stream, Writer::default().int(xid).int(op).bytes(token)).await?;
        Reader(&reply).text().ok_or_else(malformed)
    };
    let exchange = Exchange::new(&step(b"").await?, user, password)?;
    exchange.verify(&step(exchange.response.as_bytes()).await?)
}

/// Sends a request that has a header, and returns the body of its reply.
async fn call(stream: &mut Stream, request: &Writer) -> Result<Vec<u8>> {
    let reply = exchange(stream, request).await?;
    let mut reply = Reader(&reply);
    match (reply.int(), reply.long(), reply.int()) {
        (_, _, Some(0)) => Ok(reply.0.to_vec()),
        (_, _, Some(code)) => Err(Code(code).into()),
        _ => Err(malformed()),
    }
}

async fn exchange(stream: &mut Stream, request: &Writer) -> Result<Vec<u8>> {
    stream.write_all(&Writer::default().bytes(&request.0).0).await.map_err(broken)?;
    stream.flush().await.map_err(broken)?;
    let length = stream.read_u32().await.map_err(broken)?;
    if length > HANDSHAKE_BYTES {
        return Err(malformed());
    }
    let mut reply = vec![0; length as usize];
    stream.read_exact(&mut reply).await.map_err(broken)?;
    Ok(reply)
}

pub(super) fn broken(error: io::Error) -> Error {
    let (kind, message) = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(refusal) => tls::explain(refusal),
        None if error.kind() == io::ErrorKind::UnexpectedEof => {
            let causes = "it has no leader, has too many connections, or differs about TLS";
            (ErrorKind::Unavailable, format!("the member hung up: {causes}"))
        }
        None => (ErrorKind::Unavailable, error.to_string()),
    };
    Error::new(kind, message).with_source(error)
}
