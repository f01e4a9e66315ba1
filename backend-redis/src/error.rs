//! What each failure means to the engine. They are all classed here.

use std::io;

use polylock_api::store::check_format;
use polylock_api::{Address, Error, ErrorKind};
use redis::{RedisError, ServerError};

pub(crate) fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidConfig, message)
}

pub(crate) fn unreadable(what: &str) -> Error {
    Error::new(ErrorKind::Backend, format!("the server sent {what} that cannot be read"))
}

pub(crate) fn silent(server: &Address) -> Error {
    unavailable(format!("{server} does not answer"))
}

/// What would end a session is only an outage to a call that has none.
pub(crate) fn without_session(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Lost => unavailable(error.message()),
        _ => error,
    }
}

/// A failure of the socket or of TLS.
pub(crate) fn network(server: &Address, error: io::Error) -> Error {
    let (kind, advice) = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            (ErrorKind::InvalidConfig, " (check tls.ca and tls.server_name)")
        }
        Some(rustls::Error::AlertReceived(_)) => {
            (ErrorKind::PermissionDenied, " (check tls.cert and tls.key)")
        }
        Some(_) => (ErrorKind::InvalidConfig, " (check that this port speaks TLS)"),
        None => (ErrorKind::Unavailable, ""),
    };
    Error::new(kind, format!("cannot talk to {server}: {error}{advice}")).with_source(error)
}

/// A failure that the client library reports.
pub(crate) fn client(server: &Address, error: RedisError) -> Error {
    match (error.code(), error.kind()) {
        (Some(code), _) => refusal(code, error.detail().unwrap_or_default()),
        (_, redis::ErrorKind::AuthenticationFailed) => refusal("NOAUTH", ""),
        (_, redis::ErrorKind::RESP3NotSupported) => too_old(),
        _ => unavailable(format!("cannot talk to {server}: {error}")).with_source(error),
    }
}

pub(crate) fn too_old() -> Error {
    Error::new(ErrorKind::Unsupported, "the server is older than Redis 7")
}

pub(crate) fn server(error: &ServerError) -> Error {
    refusal(error.code(), error.details().unwrap_or_default())
}

/// An error reply, of the server or of one of our scripts.
pub(crate) fn refusal(code: &str, detail: &str) -> Error {
    // The server adds where a script failed, and repeats the arguments of an unknown command.
    let end = detail.find(", with args").or(detail.rfind(" script: ")).unwrap_or(detail.len());
    let detail = &detail[..end].replace(char::is_control, " ");
    let says = |words| detail.contains(words);
    let kind = match code {
        "LOST" => return Error::new(ErrorKind::Lost, detail),
        "READONLY" => return Error::new(ErrorKind::Lost, "the server is a replica"),
        "MOVED" | "ASK" => {
            return Error::new(ErrorKind::Lost, "the slot has moved to another node");
        }
        "NOAUTH" => return Error::new(ErrorKind::PermissionDenied, "the server wants a password"),
        "FORMAT" => {
            let newer = detail.parse().ok().and_then(|format| check_format(format).err());
            return newer.unwrap_or_else(|| unreadable("a format"));
        }
        "WRONGPASS" | "NOPERM" | "DENIED" => ErrorKind::PermissionDenied,
        "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "MISCONF" | "NOREPLICAS"
        | "TRYAGAIN" | "UNBLOCKED" => ErrorKind::Unavailable,
        "UNSUPPORTED" => ErrorKind::Unsupported,
        "WRONGTYPE" => {
            return invalid("another application has the key of this namespace: choose another");
        }
        _ if says("executing the script") || says("ACL failure") => ErrorKind::PermissionDenied,
        _ if says("non local key") || says("cluster is down") || says("max number of clients") => {
            ErrorKind::Unavailable
        }
        _ if says("No such master")
            || says("cluster support disabled")
            || says("DB index")
            || says("SELECT is not allowed")
            || says("without any password configured")
            || says("unknown command") =>
        {
            ErrorKind::InvalidConfig
        }
        _ => ErrorKind::Backend,
    };
    Error::new(kind, format!("{} {detail}", code.escape_debug()))
}
