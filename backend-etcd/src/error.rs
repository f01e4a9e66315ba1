//! Classes whatever etcd, gRPC and TLS report.

use std::error::Error as StdError;

use polylock_api::{Error, ErrorKind};
use tonic::{Code, Status};

/// An error, and what the connection that met it should do.
#[derive(Debug)]
pub(crate) struct Failure {
    pub error: Error,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Remedy {
    /// The member has answered, and any other would answer the same.
    Stay,
    /// The member may be dead or cut off.
    Move,
    /// The call had no effect, and may succeed with a new auth token.
    LogIn,
}

impl Failure {
    /// A member that cannot serve.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self { error: Error::new(ErrorKind::Unavailable, message), remedy: Remedy::Move }
    }
}

/// Adds to the failure of a first call, if that is how it looks when only one side speaks TLS.
pub(crate) fn suspect_tls(failure: Failure) -> Failure {
    const SIGNS: [&str; 6] =
        ["broken pipe", "reset", "closed", "corrupt message", "handshake eof", "invalid size"];
    let said = failure.error.message().to_lowercase();
    if !SIGNS.iter().any(|sign| said.contains(sign)) {
        return failure;
    }
    let Failure { error, remedy } = failure;
    let message = format!("{} (do both sides use TLS, or neither?)", error.message());
    Failure { error: Error::new(error.kind(), message), remedy }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, remedy: Remedy::Stay }
    }
}

impl From<etcd_client::Error> for Failure {
    fn from(source: etcd_client::Error) -> Self {
        use etcd_client::Error::{GRpcStatus, LeaseKeepAliveError, TransportError};
        let Self { error, remedy } = match &source {
            GRpcStatus(status) if status.source().is_some() => transport(status),
            GRpcStatus(status) => answer(status),
            LeaseKeepAliveError(message) if message == "lease not found" => expired().into(),
            // Channels connect on first use, so this is about how one was set up.
            TransportError(error) => {
                let message = format!("cannot use the TLS settings: {}", root_cause(error));
                Error::new(ErrorKind::InvalidConfig, message).into()
            }
            other => Self::unavailable(other.to_string()),
        };
        Self { error: error.with_source(source), remedy }
    }
}

pub(crate) fn expired() -> Error {
    Error::new(ErrorKind::Lost, "the session's lease has ended")
}

pub(crate) fn malformed() -> Error {
    Error::new(ErrorKind::Backend, "the server's answer does not fit the request")
}

/// Whether etcd has answered with this text. It gives many causes one code, and its own client also
/// tells them apart by their text.
pub(crate) fn says(error: &etcd_client::Error, text: &str) -> bool {
    matches!(error, etcd_client::Error::GRpcStatus(status) if status.message().ends_with(text))
}

pub(crate) const COMPACTED: &str = "required revision has been compacted";
pub(crate) const AUTH_DISABLED: &str = "authentication is not enabled";

/// Classes a status that the server sent.
fn answer(status: &Status) -> Failure {
    use ErrorKind::{Backend, LimitExceeded, PermissionDenied, Unavailable};
    use Remedy::{LogIn, Move, Stay};
    let said = status.message().trim_start_matches("etcdserver: ").trim_start_matches("mvcc: ");
    let (kind, remedy, advice) = match (status.code(), said) {
        (_, "requested lease not found") => return expired().into(),
        (_, "user name is empty") => (PermissionDenied, LogIn, ": set username and password"),
        (Code::Unauthenticated, _)
        | (_, "invalid auth token" | "revision of auth store is old")
        | (_, "auth: revision in header is old") => (Unavailable, LogIn, ""),
        (_, "authentication failed, invalid user ID or password") => (PermissionDenied, Stay, ""),
        (_, said) if said.contains("no password user") => (PermissionDenied, Stay, ""),
        (Code::PermissionDenied, _) => {
            (PermissionDenied, Stay, ": the user needs readwrite on the prefix `<namespace>/`")
        }
        (_, "database space exceeded") => {
            (LimitExceeded, Stay, ": compact and defragment etcd, then disarm its NOSPACE alarm")
        }
        (_, "too many operations in txn request" | "request is too large") => {
            (LimitExceeded, Stay, ": keep --max-txn-ops and --max-request-bytes at their defaults")
        }
        (_, COMPACTED | "too many requests") => (Unavailable, Stay, ""),
        (Code::InvalidArgument | Code::DataLoss, _) => (Backend, Stay, ""),
        (Code::Unimplemented, _) => (Backend, Move, ": the server does not speak etcd's v3 API"),
        _ => (Unavailable, Move, ""),
    };
    Failure { error: Error::new(kind, format!("{}{advice}", said.escape_debug())), remedy }
}

/// Classes a failure on the way to the server. HTTP/2 passes on only the text of a TLS error.
fn transport(status: &Status) -> Failure {
    let cause = root_cause(status);
    let (kind, what) = if cause.contains("invalid peer certificate") {
        (ErrorKind::InvalidConfig, "the server's certificate fails tls.ca or tls.server_name")
    } else if cause.contains("fatal alert") && (cause.contains("Cert") || cause.contains("CA")) {
        (ErrorKind::PermissionDenied, "the server wants a tls.cert that it trusts")
    } else {
        (ErrorKind::Unavailable, "the connection failed")
    };
    Failure { error: Error::new(kind, format!("{what}: {cause}")), remedy: Remedy::Move }
}

fn root_cause(error: &(dyn StdError + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_unknown_answer_stays_text_and_ends_no_session(
            code in 1..20, said in "\\p{Any}{0,20}",
        ) {
            let status = Status::new(Code::from_i32(code), said);
            let Failure { error, .. } = etcd_client::Error::GRpcStatus(status).into();
            prop_assert!(!error.message().contains(char::is_control));
            prop_assert_ne!(error.kind(), ErrorKind::Lost);
        }
    }
}
