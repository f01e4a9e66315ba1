//! Servers and clients for the tests. A test runs on its own thread and may block it, since each
//! client has a thread of its own.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use polylock_api::admin::Admin;
use polylock_api::store::SessionId;
use polylock_api::{Guard, Locks, Name, Settings};
use polylock_conformance::servers::{Etcd, Server, Setup};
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

/// Settings under which no heartbeat falls within a test.
pub fn quiet() -> Settings {
    leased(3600.0)
}

pub fn leased(seconds: f64) -> Settings {
    Settings { lease: Duration::from_secs_f64(seconds), ..settings() }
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

pub fn admin(locks: &Locks) -> &dyn Admin {
    locks.backend().admin().expect("etcd has an operator's view")
}

/// The cluster's present revision.
pub async fn revision(locks: &Locks) -> Result<u64> {
    Ok(admin(locks).frontier().await?.issued)
}

/// Waits for a heartbeat that begins after this call.
pub async fn renewed(guard: &Guard, lease: Duration) -> Result<()> {
    let start = Instant::now();
    let is_renewed = async || {
        ensure!(guard.is_held(), "the lock is lost");
        Ok(Instant::now() + guard.valid_for() > start + lease)
    };
    until("the session is renewed", is_renewed).await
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

/// How many transactions a member has answered.
pub fn transactions(server: &Server) -> Result<u64> {
    answered(server, "Txn")
}

/// How many reads a member has answered, outside transactions.
pub fn reads(server: &Server) -> Result<u64> {
    answered(server, "Range")
}

fn answered(server: &Server, method: &str) -> Result<u64> {
    let labels = r#"grpc_service="etcdserverpb.KV",grpc_type="unary""#;
    let metric =
        format!(r#"grpc_server_handled_total{{grpc_code="OK",grpc_method="{method}",{labels}}}"#);
    Ok(server.etcd_metric(&metric)? as u64)
}
