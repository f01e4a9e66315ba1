//! The settings that every backend takes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Client, Error, ErrorKind, Name, Result, limits};

/// What a backend needs beside its addresses. `polylock::Config` fills this in from a file.
///
/// ```
/// use std::time::Duration;
/// use polylock_api::Settings;
///
/// let settings = Settings { lease: Duration::from_secs(30), ..Settings::default() };
/// assert!(settings.validate().is_ok());
/// ```
#[derive(Clone, Debug)]
pub struct Settings {
    /// Keeps these locks apart from others on the same server.
    pub namespace: Name,
    /// How long locks outlive a client that has gone silent. A server may round or clamp it.
    pub lease: Duration,
    /// A hold that lasts longer logs one warning.
    pub long_hold: Duration,
    /// The user on the server.
    pub username: Option<String>,
    /// That user's password.
    pub password: Option<Secret>,
    /// Set to connect over TLS.
    pub tls: Option<Tls>,
    /// How this process appears in a [`Status`](crate::Status).
    pub client: Client,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: Name::default_namespace(),
            lease: Duration::from_secs(10),
            long_hold: Duration::from_secs(300),
            username: None,
            password: None,
            tls: None,
            client: Client::current(),
        }
    }
}

impl Settings {
    /// Refuses a lease outside [`limits::LEASE`].
    pub fn validate(&self) -> Result<()> {
        if limits::LEASE.contains(&self.lease) {
            return Ok(());
        }
        let (least, most) = limits::LEASE.into_inner();
        let message = format!("lease must be from {least:?} to {most:?}, not {:?}", self.lease);
        Err(Error::new(ErrorKind::InvalidConfig, message))
    }

    /// How long a store waits for one reply before it gives up on that server. Several attempts
    /// fit in a lease, so one silent server does not cost a holder its lock.
    pub fn patience(&self) -> Duration {
        (self.lease / 5).clamp(Duration::from_millis(250), Duration::from_secs(2))
    }
}

/// A password, or the file that holds one. `Debug` never shows it.
///
/// ```
/// use polylock_api::Secret;
///
/// let secret = Secret::Text("007".into());
/// assert_eq!(secret.reveal()?, "007");
/// assert!(!format!("{secret:?}").contains("007"));
/// # Ok::<(), polylock_api::Error>(())
/// ```
#[derive(Clone, Eq, PartialEq)]
pub enum Secret {
    /// The password itself.
    Text(String),
    /// A file, read anew for each connection so that it can be rotated.
    File(PathBuf),
}

impl Secret {
    /// The password as it is now. The line ending of a file is not part of it.
    pub fn reveal(&self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::File(path) => {
                Ok(read("the password file", path)?.trim_end_matches(['\r', '\n']).to_owned())
            }
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(_) => f.write_str("Text(..)"),
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
        }
    }
}

/// Where the PEM files for TLS are. The server's certificate is always verified.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Tls {
    /// The authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// This client's certificate chain, for mutual TLS.
    pub cert: Option<PathBuf>,
    /// The key of `cert`.
    pub key: Option<PathBuf>,
    /// The name that the server's certificate must carry, if not the host in the URL.
    pub server_name: Option<String>,
}

impl Tls {
    /// Reads the files as they are now. A store calls this for each connection.
    pub fn read(&self) -> Result<TlsFiles> {
        let identity = match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => Some((read("tls.cert", cert)?, read("tls.key", key)?)),
            (None, None) => None,
            _ => {
                let message = "tls.cert and tls.key go together, and only one is set";
                return Err(Error::new(ErrorKind::InvalidConfig, message));
            }
        };
        let ca = self.ca.as_deref().map(|ca| read("tls.ca", ca)).transpose()?;
        Ok(TlsFiles { ca, identity })
    }
}

/// The text of the files that [`Tls`] names.
#[derive(Clone)]
pub struct TlsFiles {
    /// The authorities to trust.
    pub ca: Option<String>,
    /// This client's certificate chain and its key.
    pub identity: Option<(String, String)>,
}

impl fmt::Debug for TlsFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsFiles").finish_non_exhaustive()
    }
}

fn read(what: &str, path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).map_err(|error| {
        let message = format!("cannot read {what} {path:?}: {error}");
        Error::new(ErrorKind::InvalidConfig, message).with_source(error)
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
