//! Servers and clients for the tests. A test runs on its own thread and may block it, since each
//! client has a thread of its own.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use polylock_api::store::SessionId;
use polylock_api::{Guard, Locks, Name, Settings};
use polylock_conformance::servers::{Etcd, Setup};
use polylock_etcd::{EtcdLock, EtcdOptions};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

/// How long anything that must happen may take on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// One member, for the tests that neither break it nor count what it does.
pub fn shared() -> &'static Etcd {
    static SHARED: LazyLock<Etcd> =
        LazyLock::new(|| Etcd::start(1, &Setup::default()).expect("etcd starts"));
    &SHARED
}

/// The default settings, in a new namespace.
pub fn settings() -> Settings {
    let namespace = Name::new(SessionId::random().to_string()).expect("hex digits are a name");
    Settings { namespace, ..Settings::default() }
}

/// The whole key for `rest` in the namespace.
pub fn key(settings: &Settings, rest: &str) -> String {
    format!("{}/{rest}", settings.namespace.encoded())
}

pub async fn connect(members: &[SocketAddr], settings: &Settings) -> polylock_api::Result<Locks> {
    let options = EtcdOptions::new(members.iter().map(|&member| member.into()).collect());
    EtcdLock::connect(options, settings).await.map(Locks::new)
}

/// The keys under `prefix` in the namespace.
pub fn keys(etcd: &Etcd, settings: &Settings, prefix: &str) -> Result<Vec<String>> {
    let listed = etcd.etcdctl(&["get", "--prefix", "--keys-only", &key(settings, prefix)])?;
    Ok(listed.split_whitespace().map(str::to_owned).collect())
}

pub async fn soon<T>(what: &str, future: impl IntoFuture<Output = T>) -> Result<T> {
    timeout(PATIENCE, future).await.with_context(|| format!("gave up waiting until {what}"))
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let poll = async {
        while !holds().await? {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    };
    soon(what, poll).await?
}

/// Waits until the queue of `name` has this many tickets.
pub async fn queued(locks: &Locks, name: &str, tickets: usize) -> Result<()> {
    let is_queued = async || {
        let status = locks.status(name).await?;
        Ok(status.holders.len() + status.waiters.len() == tickets)
    };
    until("the tickets are queued", is_queued).await
}

/// A request that waits in the background.
pub struct Waiter(JoinHandle<polylock_api::Result<Guard>>);

impl Waiter {
    /// Returns once it is queued behind the one holder.
    pub async fn behind_holder(locks: &Locks, name: &str) -> Result<Self> {
        let waiter = Self(tokio::spawn(locks.lock(name).into_future()));
        queued(locks, name, 2).await?;
        Ok(waiter)
    }

    pub fn is_waiting(&self) -> bool {
        !self.0.is_finished()
    }

    pub async fn granted(self) -> Result<Guard> {
        Ok(soon("the waiter is granted", self.0).await???)
    }
}
