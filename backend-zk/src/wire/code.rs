//! The server's error codes, and what each means to the engine.

use polylock_api::{Error, ErrorKind};

/// Why the server turned a request down. The request had no effect.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Code(pub(super) i32);

impl Code {
    pub const NO_NODE: Self = Self(-101);
    pub const BAD_VERSION: Self = Self(-103);
    pub const NODE_EXISTS: Self = Self(-110);
    pub const SESSION_EXPIRED: Self = Self(-112);

    /// Whether it concerns the session or its connection, and not the node that was asked for.
    pub fn is_fatal(self) -> bool {
        matches!(self.0, -4 | -7 | -12 | -112 | -115 | -118 | -119 | -124 | -127)
    }

    /// The error for a request about `path`.
    pub fn at(self, path: &str) -> Error {
        let error = Error::from(self);
        match self.is_fatal() {
            true => error,
            false => Error::new(error.kind(), format!("{path:?}: {}", error.message())),
        }
    }
}

impl From<Code> for Error {
    fn from(Code(code): Code) -> Self {
        use ErrorKind::{Backend, LimitExceeded, Lost, PermissionDenied, Unavailable, Unsupported};
        let (kind, message) = match code {
            -4 | -7 | -12 => (Unavailable, "the member cannot reach its leader"),
            -6 => (Unsupported, "the server is older than ZooKeeper 3.6"),
            -101 => (Backend, "no such node"),
            -102 => (PermissionDenied, "the ACL does not allow it: check the user and password"),
            -103 => (Unavailable, "the node changed under the request"),
            -108 => (Backend, "an ephemeral node stands where a folder should"),
            -110 => (Backend, "the node exists already"),
            -112 => (Lost, "the session has expired"),
            -114 => (PermissionDenied, "the server knows no user to give the node to"),
            -115 => (PermissionDenied, "the server refused the user name or password"),
            -118 => (Unavailable, "the session has moved to another member"),
            -119 => (Unavailable, "the member is read-only"),
            -120 => (Unsupported, "the server needs localSessionsUpgradingEnabled=true"),
            -124 => (PermissionDenied, "the server wants a login that it can verify, such as SASL"),
            -125 => (LimitExceeded, "the node's quota is used up"),
            -127 => (Unavailable, "the member is overloaded"),
            _ => return Self::new(Backend, format!("ZooKeeper error {code}")),
        };
        Self::new(kind, message)
    }
}
