//! What a fault does to the bytes of one connection.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use crate::LinkFault;

/// How late everything is under [`LinkFault::Delay`].
const LATE: Duration = Duration::from_millis(50);

/// A proxy's present orders.
#[derive(Debug, Default)]
pub(super) struct Rules {
    pub delay: Duration,
    /// For how long a server that refuses a connection is tried again.
    pub patience: Duration,
    /// A text to replace in what a client sends first, and its replacement of the same length.
    pub greeting: Option<(String, String)>,
    failure: Option<Failure>,
    /// Counts the resets ever ordered, so that one which is healed at once still happens.
    pub resets: u64,
}

pub(super) struct Failure {
    pub fault: LinkFault,
    /// Which connections suffer it, by their source address.
    pub picks: Box<dyn Fn(SocketAddr) -> bool + Send + Sync>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Direction {
    Request,
    Reply,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Treatment {
    Pass,
    Hold,
    Swallow,
}

impl Rules {
    pub fn set(&mut self, failure: Option<Failure>) {
        self.resets += u64::from(failure.as_ref().is_some_and(|it| it.fault == LinkFault::Reset));
        self.failure = failure;
    }

    pub fn amend_greeting(&self, bytes: &mut [u8]) {
        let Some((old, new)) = &self.greeting else { return };
        if let Some(at) = bytes.windows(old.len()).position(|it| it == old.as_bytes()) {
            bytes[at..].iter_mut().zip(new.bytes()).for_each(|(byte, new)| *byte = new);
        }
    }

    pub fn fault(&self, source: SocketAddr) -> Option<LinkFault> {
        self.failure.as_ref().filter(|it| (it.picks)(source)).map(|it| it.fault)
    }

    pub fn latency(&self, source: SocketAddr) -> Duration {
        match self.fault(source) {
            Some(LinkFault::Delay) => self.delay + LATE,
            _ => self.delay,
        }
    }

    pub fn treatment(&self, source: SocketAddr, direction: Direction) -> Treatment {
        match (self.fault(source), direction) {
            (Some(LinkFault::Reset | LinkFault::Silence), _)
            | (Some(LinkFault::DropRequests), Direction::Request)
            | (Some(LinkFault::DropReplies), Direction::Reply) => Treatment::Swallow,
            (Some(LinkFault::HoldRequests), Direction::Request)
            | (Some(LinkFault::HoldReplies), Direction::Reply) => Treatment::Hold,
            _ => Treatment::Pass,
        }
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fault.fmt(f)
    }
}
