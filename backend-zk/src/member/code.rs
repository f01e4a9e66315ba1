//! The client's errors, and what each means to the engine.

use std::time::Duration;

use polylock_api::{Error, ErrorKind};
pub(crate) use zookeeper_client::Error as Code;

/// A result, or why the server turned the request down, which then had no effect.
pub(crate) type Read<T> = Result<T, Code>;

/// The server's codes for a lost connection, a timeout and an unknown session, which the client
/// has no names for.
const LEADERLESS: [i32; 3] = [-4, -7, -12];
const EPHEMERAL_ON_LOCAL_SESSION: i32 = -120;

/// Whether it concerns only what was asked for. Anything else leaves the outcome unknown.
pub(super) fn is_refusal(code: &Code) -> bool {
    match code {
        Code::UnexpectedErrorCode(number) => !LEADERLESS.contains(number),
        Code::BadArguments(_)
        | Code::BadVersion
        | Code::InvalidAcl
        | Code::MarshallingError
        | Code::NoAuth
        | Code::NoChildrenForEphemerals
        | Code::NoNode
        | Code::NodeExists
        | Code::NotEmpty
        | Code::QuotaExceeded
        | Code::Unimplemented => true,
        _ => false,
    }
}

/// The error for a request about `path`.
pub(crate) fn refused(code: &Code, path: &str) -> Error {
    let error = explain(code.clone());
    Error::new(error.kind(), format!("{path:?}: {}", error.message()))
}

pub(crate) fn explain(code: Code) -> Error {
    use ErrorKind::{Backend, LimitExceeded, Lost, PermissionDenied, Unavailable, Unsupported};
    let (kind, message) = match code {
        Code::AuthFailed => {
            (PermissionDenied, "the server refused the user name or password, or wants SASL")
        }
        Code::BadVersion => (Unavailable, "the node changed under the request"),
        Code::ConnectionLoss => (Unavailable, "the connection to the member was lost"),
        Code::InvalidAcl => (PermissionDenied, "the server knows no user to give the node to"),
        Code::NoAuth => {
            (PermissionDenied, "the ACL does not allow it: check the user and password")
        }
        Code::NoChildrenForEphemerals => {
            (Backend, "an ephemeral node stands where a folder should")
        }
        Code::NoNode => (Backend, "no such node"),
        Code::QuotaExceeded => (LimitExceeded, "the node's quota is used up"),
        Code::SessionExpired => (Lost, "the session has expired"),
        Code::SessionMoved => (Unavailable, "the session has moved to another member"),
        Code::Unimplemented => (Unsupported, "the server is older than ZooKeeper 3.6"),
        Code::UnexpectedErrorCode(EPHEMERAL_ON_LOCAL_SESSION) => {
            (Unsupported, "the server needs localSessionsUpgradingEnabled=true")
        }
        Code::UnexpectedErrorCode(number) if LEADERLESS.contains(&number) => {
            (Unavailable, "the member cannot reach its leader")
        }
        _ => {
            let kind = if is_refusal(&code) { Backend } else { Unavailable };
            return Error::new(kind, code.to_string()).with_source(code);
        }
    };
    Error::new(kind, message)
}

/// What stands for a panic of the client, which takes the length of some replies on trust.
pub(super) fn malformed() -> Code {
    Code::UnexpectedError("the reply is not in ZooKeeper's protocol".into())
}

pub(super) fn silent(limit: Duration) -> Error {
    Error::new(ErrorKind::Unavailable, format!("no reply from the member in {limit:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_expiry_ends_the_session_and_no_unknown_outcome_passes_for_a_refusal() {
        let unknown = [
            Code::ClientClosed,
            Code::ConnectionLoss,
            Code::SessionMoved,
            Code::Throttled,
            Code::Timeout,
            Code::UnexpectedErrorCode(-7),
            malformed(),
        ];
        for code in unknown {
            assert!(!is_refusal(&code), "{code}");
            assert_eq!(explain(code).kind(), ErrorKind::Unavailable);
        }
        assert!(!is_refusal(&Code::SessionExpired));
        assert_eq!(explain(Code::SessionExpired).kind(), ErrorKind::Lost);
    }
}
