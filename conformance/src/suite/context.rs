//! What a running scenario is given.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use polylock_api::{Locks, Name, Settings};
use tokio::time::Instant;

use super::scenario::Kind;
use super::{Disturbance, Evidence, FaultSpan, HoldSpan, Measure, Wire};
use crate::{Fault, Link, Linked, Subject};

/// One run of one scenario: a namespace of its own, its clients, and what it has seen.
///
/// When the scenario ends, however it ends, its links and servers are healed and its clients closed.
#[derive(Clone)]
pub struct Context(Arc<Run>);

struct Run {
    subject: Arc<dyn Subject>,
    settings: Settings,
    seed: u64,
    worker: Option<PathBuf>,
    kind: Kind,
    start: Instant,
    clients: Mutex<Vec<Locks>>,
    links: Mutex<Vec<Arc<dyn Link>>>,
    evidence: Mutex<Evidence>,
}

impl Context {
    /// A run on `subject` in a new namespace.
    pub fn new(subject: Arc<dyn Subject>, seed: u64, worker: Option<PathBuf>) -> Self {
        Self::on(Kind::Mutex, new_settings(&*subject), subject, seed, worker)
    }

    pub(super) fn on(
        kind: Kind,
        settings: Settings,
        subject: Arc<dyn Subject>,
        seed: u64,
        worker: Option<PathBuf>,
    ) -> Self {
        let (clients, links, evidence) = Default::default();
        let start = Instant::now();
        Self(Arc::new(Run {
            subject,
            settings,
            seed,
            worker,
            kind,
            start,
            clients,
            links,
            evidence,
        }))
    }

    /// The backend under test.
    pub fn subject(&self) -> &Arc<dyn Subject> {
        &self.0.subject
    }

    /// The settings of this run's clients.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Their lease.
    pub fn lease(&self) -> Duration {
        self.0.settings.lease
    }

    /// The seed of every random choice.
    pub fn seed(&self) -> u64 {
        self.0.seed
    }

    /// The `polylock-conformance` binary, whose `worker` command is a client process.
    pub fn worker(&self) -> Result<&Path> {
        self.0.worker.as_deref().context("this run has no worker binary")
    }

    pub(super) fn kind(&self) -> Kind {
        self.0.kind
    }

    /// A new client.
    pub async fn client(&self) -> Result<Locks> {
        self.client_with(self.settings()).await
    }

    /// A new client with other settings.
    pub async fn client_with(&self, settings: &Settings) -> Result<Locks> {
        let locks = Locks::from(self.subject().connect(settings).await.context("cannot connect")?);
        self.0.clients.lock().push(locks.clone());
        Ok(locks)
    }

    /// Several new clients.
    pub async fn clients<const N: usize>(&self) -> Result<[Locks; N]> {
        let clients = try_join_all([(); N].map(|()| self.client())).await?;
        Ok(std::array::from_fn(|index| clients[index].clone()))
    }

    /// A new client whose network can be broken.
    pub async fn linked(&self) -> Result<(Locks, Wire)> {
        let Linked { client, link } =
            self.subject().connect_linked(self.settings()).await.context("cannot connect")?;
        let locks = Locks::from(client);
        self.0.clients.lock().push(locks.clone());
        Ok((locks, self.wire(link)))
    }

    /// Keeps a link until the run ends, and puts its faults on the timeline.
    pub fn wire(&self, link: Arc<dyn Link>) -> Wire {
        self.0.links.lock().push(link.clone());
        Wire::new(self.clone(), link)
    }

    /// [`Subject::inject`], marked on the timeline.
    pub async fn inject(&self, fault: Fault, name: &str) -> Result<()> {
        self.begin_fault(Disturbance::Server(fault));
        let injected = self.subject().inject(fault, self.settings(), &Name::new(name)?).await;
        injected.with_context(|| format!("cannot inject {fault:?}"))
    }

    /// [`Subject::heal`], marked on the timeline.
    pub async fn heal(&self) -> Result<()> {
        self.subject().heal().await.context("cannot heal the servers")?;
        self.end_faults(|fault| matches!(fault, Disturbance::Server(_)));
        Ok(())
    }

    /// The time on the timeline: how long ago the run began.
    pub fn now(&self) -> Duration {
        self.0.start.elapsed()
    }

    /// Reports a figure under a kebab-case name, such as `takeover`.
    pub fn measure(&self, name: &'static str, value: impl Into<Measure>) {
        self.0.evidence.lock().measurements.insert(name, value.into());
    }

    /// Puts a hold on the timeline.
    pub fn record_hold(&self, hold: HoldSpan) {
        self.0.evidence.lock().timeline.holds.push(hold);
    }

    /// Puts on the timeline a fault that did not go through this context or a [`Wire`].
    pub fn record_fault(&self, fault: FaultSpan) {
        self.0.evidence.lock().timeline.faults.push(fault);
    }

    pub(super) fn begin_fault(&self, fault: Disturbance) {
        self.record_fault(FaultSpan { fault, from: self.now(), to: None });
    }

    pub(super) fn end_faults(&self, ended: impl Fn(Disturbance) -> bool) {
        for span in &mut self.0.evidence.lock().timeline.faults {
            if ended(span.fault) {
                span.to.get_or_insert(self.now());
            }
        }
    }

    /// Heals the links, closes the clients, and hands over what was seen.
    pub async fn finish(self) -> Evidence {
        let links = std::mem::take(&mut *self.0.links.lock());
        for link in &links {
            link.heal();
        }
        let clients = std::mem::take(&mut *self.0.clients.lock());
        // Closing has scenarios of its own. Here it only spares the servers a lease of waiting.
        let _ =
            tokio::time::timeout(self.lease(), join_all(clients.iter().map(Locks::close))).await;
        std::mem::take(&mut *self.0.evidence.lock())
    }
}

/// Settings with a new namespace. It is not drawn from the seed, so that a replay never meets what
/// its first run left on a server.
pub(super) fn new_settings(subject: &dyn Subject) -> Settings {
    let namespace = format!("conformance-{:016x}", fastrand::u64(..));
    let namespace = Name::new(namespace).expect("28 bytes make a name");
    Settings { namespace, lease: subject.lease(), ..Settings::default() }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = &self.settings().namespace;
        f.debug_struct("Context").field("namespace", namespace).finish_non_exhaustive()
    }
}
