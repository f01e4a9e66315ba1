//! What a failed file operation means to the engine.

use std::io::{self, ErrorKind as Io};

use polylock_api::{Error, ErrorKind};

/// Classes an error as the table in [`polylock_api::store`] asks.
pub(crate) fn classify(error: io::Error) -> Error {
    let error = match error.downcast::<Error>() {
        Ok(classified) => return classified,
        Err(error) => error,
    };
    let kind = match error.kind() {
        Io::PermissionDenied | Io::ReadOnlyFilesystem => ErrorKind::PermissionDenied,
        Io::NotADirectory | Io::AlreadyExists | Io::InvalidFilename | Io::InvalidInput => {
            ErrorKind::InvalidConfig
        }
        Io::StorageFull | Io::QuotaExceeded => ErrorKind::LimitExceeded,
        _ => ErrorKind::Backend,
    };
    Error::new(kind, format!("cannot use the directory: {error}")).with_source(error)
}

/// An error whose kind is known already, in a form that [`classify`] unwraps.
pub(crate) fn failure(kind: ErrorKind, message: &str) -> io::Error {
    io::Error::other(Error::new(kind, message))
}

/// `None` if the file is not there.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == Io::NotFound => Ok(None),
        result => result.map(Some),
    }
}
