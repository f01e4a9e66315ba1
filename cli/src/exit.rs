//! Exit codes. Those from 69 to 78 are the ones in `sysexits.h`.

use std::io;
use std::process::ExitCode;

use nix::sys::signal::Signal;
use polylock::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Exit(pub u8);

impl Exit {
    pub const SUCCESS: Self = Self(0);
    pub const USAGE: Self = Self(2);
    pub const UNAVAILABLE: Self = Self(69);
    pub const LOST: Self = Self(70);
    pub const BUSY: Self = Self(75);
    pub const DENIED: Self = Self(77);
    pub const CONFIG: Self = Self(78);
    pub const NOT_EXECUTABLE: Self = Self(126);
    pub const NOT_FOUND: Self = Self(127);

    /// What a shell reports of a process that the signal with this number has ended.
    pub fn signalled(number: i32) -> Self {
        Self((128 + number) as u8)
    }
}

impl From<Signal> for Exit {
    fn from(signal: Signal) -> Self {
        Self::signalled(signal as i32)
    }
}

impl From<ErrorKind> for Exit {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Timeout => Self::BUSY,
            ErrorKind::Lost => Self::LOST,
            ErrorKind::PermissionDenied => Self::DENIED,
            ErrorKind::InvalidConfig | ErrorKind::Unsupported => Self::CONFIG,
            ErrorKind::InvalidName | ErrorKind::InvalidRequest => Self::USAGE,
            _ => Self::UNAVAILABLE,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit.0)
    }
}

/// Describes a failure of this host, such as running out of processes, while trying to do `what`.
pub fn system(what: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(ErrorKind::Backend, format!("cannot {what}: {error}"))
}
