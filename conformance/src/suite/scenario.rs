//! What a scenario is, and what it needs from a backend.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use polylock_api::Capabilities;

use super::Context;
use crate::{Fault, LinkFault, Subject};

/// The code of a scenario. An error or a panic is its failure.
pub type Body = fn(Context) -> BoxFuture<'static, Result<()>>;

/// One behaviour, written once for every backend.
///
/// ```
/// use polylock_conformance::suite::{Context, Need, Scenario};
///
/// const READERS: Scenario =
///     Scenario::new("two-readers", "Two readers hold one name.", |cx| Box::pin(readers(cx)))
///         .needs(&[Need::Shared]);
///
/// async fn readers(cx: Context) -> anyhow::Result<()> {
///     let [a, b] = cx.clients().await?;
///     let _first = a.read("catalog").await?;
///     anyhow::ensure!(b.read("catalog").try_now().await?.is_some(), "a reader was refused");
///     Ok(())
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    name: &'static str,
    shows: &'static str,
    needs: &'static [Need],
    pub(super) body: Body,
    pub(super) kind: Kind,
    pub(super) limit: Duration,
    pub(super) heavy: bool,
    reruns: bool,
}

impl Scenario {
    /// A scenario with a kebab-case `name`, and one sentence on what it `shows`.
    pub const fn new(name: &'static str, shows: &'static str, body: Body) -> Self {
        let limit = Duration::from_secs(120);
        Self {
            name,
            shows,
            needs: &[],
            body,
            kind: Kind::Mutex,
            limit,
            heavy: false,
            reruns: false,
        }
    }

    /// Says what a backend must have. One that needs a server fault has the servers to itself.
    #[must_use]
    pub const fn needs(self, needs: &'static [Need]) -> Self {
        Self { needs, ..self }
    }

    /// Fails it after `limit`, in place of two minutes.
    #[must_use]
    pub const fn limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Says that it keeps a core busy, so that too few such run at a time to starve heartbeats.
    #[must_use]
    pub const fn heavy(self) -> Self {
        Self { heavy: true, ..self }
    }

    /// Says that it is a mutex scenario, which the other kinds of lock rerun.
    pub(super) const fn on_every_kind(self) -> Self {
        Self { reruns: true, ..self }
    }

    /// The same scenario on a kind of lock, if it runs on that.
    pub(super) fn on(self, kind: Kind) -> Option<Self> {
        (self.reruns || kind == Kind::Mutex).then_some(Self { kind, ..self })
    }

    /// Its name in reports and on the command line.
    pub fn name(&self) -> String {
        match self.kind {
            Kind::Mutex => self.name.to_owned(),
            Kind::ReadWrite => format!("read-write-{}", self.name),
            Kind::Semaphore => format!("semaphore-{}", self.name),
        }
    }

    /// What a pass shows.
    pub fn shows(&self) -> String {
        match self.kind {
            Kind::Mutex => self.shows.to_owned(),
            Kind::ReadWrite => format!("Between a reader and writers: {}", self.shows),
            Kind::Semaphore => format!("On a semaphore of one permit: {}", self.shows),
        }
    }

    pub(super) fn breaks_servers(&self) -> bool {
        self.needs.iter().any(|need| matches!(need, Need::Server(_)))
    }

    /// Why it cannot run on what is offered, if it cannot.
    pub(super) fn unsupported(&self, offer: &Offer<'_>) -> Option<String> {
        let of_kind = match self.kind {
            Kind::Mutex => None,
            Kind::ReadWrite => Some(&Need::Shared),
            Kind::Semaphore => Some(&Need::Permits),
        };
        of_kind.into_iter().chain(self.needs).find_map(|need| need.unmet(offer))
    }
}

/// The kind of lock that a mutex scenario runs on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Kind {
    Mutex,
    ReadWrite,
    Semaphore,
}

/// Something that a scenario cannot run without.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Need {
    /// [`Capabilities::ordered`].
    Order,
    /// [`Capabilities::shared`].
    Shared,
    /// [`Capabilities::permits`].
    Permits,
    /// One of [`Subject::link_faults`].
    Link(LinkFault),
    /// One of [`Subject::faults`].
    Server(Fault),
    /// [`Subject::config`], and a [worker](Context::worker) to give it to.
    Processes,
}

/// All that a backend has declared.
pub(super) struct Offer<'a> {
    pub subject: &'a dyn Subject,
    pub capabilities: Capabilities,
    pub processes: bool,
}

impl Need {
    fn unmet(self, offer: &Offer<'_>) -> Option<String> {
        let (met, lack) = match self {
            Self::Order => (offer.capabilities.ordered, "has no single order of waiters".into()),
            Self::Shared => (offer.capabilities.shared, "has no read locks".into()),
            Self::Permits => (offer.capabilities.permits, "has no semaphores".into()),
            Self::Processes => (offer.processes, "offers no client in another process".into()),
            Self::Link(fault) => (
                offer.subject.link_faults().contains(&fault),
                format!("offers no link with the fault {fault:?}"),
            ),
            Self::Server(fault) => (
                offer.subject.faults().contains(&fault),
                format!("offers no server fault {fault:?}"),
            ),
        };
        (!met).then(|| format!("the target {lack}"))
    }
}
