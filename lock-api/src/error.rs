//! The one error type.

use std::fmt;
use std::sync::Arc;

use crate::Name;

/// The result of every fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms that a caller acts on.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The backend answered, and the lock stayed busy for the whole wait.
    Timeout,
    /// The lock was lost before it was released, so someone else may have held it since.
    Lost,
    /// The backend cannot be reached or cannot serve. Nothing is known about the lock.
    Unavailable,
    /// The client was closed.
    Closed,
    /// A name is empty or too long.
    InvalidName,
    /// A setting is wrong, or does not suit the server.
    InvalidConfig,
    /// The request could never be granted.
    InvalidRequest,
    /// The server refused the credentials, or they lack a right.
    PermissionDenied,
    /// This backend, or this build, cannot do that.
    Unsupported,
    /// One of the [`limits`](crate::limits), or one of the server's, was passed.
    LimitExceeded,
    /// The server failed in another way, or holds state that this version cannot read.
    Backend,
}

impl ErrorKind {
    /// The kind in snake case, as metrics and JSON carry it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::Lost => "lost",
            Self::Unavailable => "unavailable",
            Self::Closed => "closed",
            Self::InvalidName => "invalid_name",
            Self::InvalidConfig => "invalid_config",
            Self::InvalidRequest => "invalid_request",
            Self::PermissionDenied => "permission_denied",
            Self::Unsupported => "unsupported",
            Self::LimitExceeded => "limit_exceeded",
            Self::Backend => "backend",
        }
    }
}

/// A failure, with the lock and the endpoint that it concerns. It never shows a secret.
///
/// ```
/// use polylock_api::{Error, ErrorKind, Name};
///
/// let error = Error::new(ErrorKind::Unavailable, "connection refused")
///     .with_name(&Name::new("stock")?)
///     .with_endpoint("redis://cache:6379");
/// assert_eq!(error.kind(), ErrorKind::Unavailable);
/// assert_eq!(error.to_string(), r#"lock "stock" at redis://cache:6379: connection refused"#);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    name: Option<Name>,
    endpoint: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error whose `message` names the cause by itself, since few callers print the source.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, name: None, endpoint: None, source: None }))
    }

    /// Says which lock the error is about.
    #[must_use]
    pub fn with_name(mut self, name: &Name) -> Self {
        self.0.name = Some(name.clone());
        self
    }

    /// Says where the error happened, unless it says so already. Leave out any credentials.
    #[must_use]
    pub fn with_endpoint(mut self, endpoint: impl Into<String>) -> Self {
        self.0.endpoint.get_or_insert_with(|| endpoint.into());
        self
    }

    /// Keeps the error that caused this one.
    #[must_use]
    pub fn with_source(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause in words, without the lock and the endpoint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The lock that the error is about.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// The server that the error is about.
    pub fn endpoint(&self) -> Option<&str> {
        self.0.endpoint.as_deref()
    }

    /// The error of a release that comes after a loss.
    pub fn lost() -> Self {
        Self::new(ErrorKind::Lost, "lost before it was released")
    }

    /// The error of any call on a closed client.
    pub fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the client is closed")
    }

    /// The error of a wait that ran out on a busy lock.
    pub fn timeout() -> Self {
        Self::new(ErrorKind::Timeout, "still busy when the wait ran out")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name(), self.endpoint()) {
            (Some(name), Some(endpoint)) => write!(f, "lock {name:?} at {endpoint}: ")?,
            (Some(name), None) => write!(f, "lock {name:?}: ")?,
            (None, Some(endpoint)) => write!(f, "{endpoint}: ")?,
            (None, None) => {}
        }
        f.write_str(self.message())
    }
}

/// One line, because `main` prints an error that it returns this way.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}
