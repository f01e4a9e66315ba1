//! From an address and the settings to a connection that is logged in.

use std::time::Duration;

use polylock_api::{Address, Error, ErrorKind, Result, Secret, Settings};
use tokio::time::timeout;
use zookeeper_client::{Acls, Client, Connector, SaslOptions, SessionInfo};

use super::code::{Code, explain, silent};
use super::{ANY_VERSION, Connection, srvr, tls};
use crate::Auth;

/// The protocol counts a session timeout in signed 32-bit milliseconds.
const LONGEST_LEASE: Duration = Duration::from_millis(i32::MAX as u64);

/// Makes connections. It reads the password and the certificates anew for each.
pub(crate) struct Dialer {
    settings: Settings,
    login: Option<(Auth, String, Secret)>,
}

impl Dialer {
    pub fn new(auth: Auth, settings: &Settings, servers: &[Address]) -> Result<Self> {
        let login = match (settings.username.clone(), settings.password.clone()) {
            (Some(user), Some(password)) => Some((auth, user, password)),
            (None, None) => None,
            _ => {
                let message = "on ZooKeeper username and password go together, and only one is set";
                return Err(Error::new(ErrorKind::InvalidConfig, message));
            }
        };
        if let Some(tls) = &settings.tls {
            servers.iter().try_for_each(|server| tls::name(tls, &server.host).map(drop))?;
        }
        Ok(Self { settings: settings.clone(), login })
    }

    /// Who has every right on new nodes.
    pub fn acl(&self) -> Acls<'static> {
        if self.login.is_some() { Acls::creator_all() } else { Acls::anyone_all() }
    }

    /// Whether the password crosses the network as it is.
    pub fn exposes_password(&self) -> bool {
        matches!((&self.login, &self.settings.tls), (Some((Auth::Digest, ..)), None))
    }

    /// How long to wait for a member, in a session with this lease.
    pub fn patience(&self, lease: Duration) -> Duration {
        Settings { lease, ..self.settings.clone() }.patience()
    }

    /// Resumes `session`, or opens a new one. The connection fails once the member has sent nothing
    /// for the patience of `lease`. One that is cut off from its leader falls silent at the next
    /// write, because it answers a session's requests in order, pings too.
    pub async fn dial(
        &self,
        address: &Address,
        lease: Duration,
        session: Option<&SessionInfo>,
        limit: Duration,
    ) -> Result<Connection> {
        let dial = async {
            let mut connector = self
                .connector()?
                .with_fail_eagerly()
                .with_session_timeout(lease.min(LONGEST_LEASE))
                .with_connection_timeout(self.patience(lease));
            if let Some(session) = session {
                connector = connector.with_session(session.clone());
            }
            let scheme = if self.settings.tls.is_some() { "tcp+tls" } else { "tcp" };
            match Connection::start(connector.connect(&format!("{scheme}://{address}"))).await {
                Ok(connection) if session.is_some() => catch_up(connection).await,
                Ok(connection) => Ok(connection),
                Err(Code::NoHosts | Code::Timeout) => Err(self.diagnose(address, limit).await),
                Err(code) => Err(explain(code)),
            }
        };
        timeout(limit, dial).await.unwrap_or_else(|_| Err(silent(limit)))
    }

    /// A member's answer to `srvr`.
    pub async fn describe(&self, address: &Address, limit: Duration) -> Result<String> {
        srvr::ask(address, self.settings.tls.as_ref(), limit).await
    }

    /// It holds the password, and its `Debug` shows that.
    fn connector(&self) -> Result<Connector> {
        let mut connector = Client::connector();
        if let Some(tls) = &self.settings.tls {
            connector = connector.with_tls(tls::Material::read(tls)?.options()?);
        }
        let Some((auth, user, password)) = &self.login else { return Ok(connector) };
        let password = password.reveal()?;
        Ok(match auth {
            Auth::Digest => connector.with_auth("digest", format!("{user}:{password}").as_bytes()),
            Auth::Sasl => connector.with_sasl(sasl(user, password)?),
        })
    }

    /// The client only logs why it could not connect, so the member is tried once more without it.
    async fn diagnose(&self, address: &Address, limit: Duration) -> Error {
        let message = match self.describe(address, limit).await {
            Err(error) => return error,
            Ok(answer) if answer.contains("not currently serving") => "the member has no leader",
            Ok(answer) if answer.starts_with("Zookeeper") => "the member hung up, or was too slow",
            Ok(_) => "the member hung up: it has too many connections, or differs about TLS",
        };
        Error::new(ErrorKind::Unavailable, message)
    }
}

/// A resumed session does not tell its new member how much it has seen, and one that lagged would
/// show it queues without its own tickets. Any multi goes through the quorum, so after the reply the
/// member has all that was committed. A sync would not do: a deposed leader answers that by itself.
async fn catch_up(connection: Connection) -> Result<Connection> {
    let mut multi = connection.multi();
    multi.add_check_version("/", ANY_VERSION).map_err(explain)?;
    // A check that the ACL refuses has gone the same way.
    let _checked = connection.commit(multi).await?;
    Ok(connection)
}

/// The server hashes a text as Latin-1 if it can be written so, and the client always as UTF-8. The
/// client also sends the user's name between quotes as it is.
fn sasl(user: &str, password: String) -> Result<SaslOptions> {
    let differs = |text: &str| !text.is_ascii() && text.chars().all(|c| u8::try_from(c).is_ok());
    let message = if differs(user) || differs(&password) {
        "SASL cannot log in with Latin-1 letters in the username or password: use ASCII"
    } else if user.contains(['"', '\\']) {
        "SASL cannot log in with a quote or a backslash in the username"
    } else {
        return Ok(SaslOptions::digest_md5(user.to_owned(), password).into());
    };
    Err(Error::new(ErrorKind::InvalidConfig, message))
}
