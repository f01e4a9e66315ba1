//! Clients of the test servers, and what they log.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use polylock_api::{Error, Guard, Locks, Name, Secret, Settings};
use polylock_conformance::servers::{Redis, Setup};
use polylock_redis::{RedisLock, RedisOptions, Topology};
use tokio::task::JoinHandle;

/// The lease of a test that waits one out, and of one that does not.
pub const SHORT: Duration = Duration::from_secs(3);
pub const LONG: Duration = Duration::from_secs(120);
/// How long anything that must happen may take on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// For tests that do it no harm.
pub static SHARED: LazyLock<Redis> =
    LazyLock::new(|| Redis::start(&Setup::default()).expect("Redis starts"));

#[derive(Clone)]
pub struct Client {
    pub options: RedisOptions,
    pub settings: Settings,
}

impl Client {
    /// A client of a new namespace, with a short lease and a grace as long.
    pub fn new(topology: Topology) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let namespace = format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let namespace = Name::new(namespace).expect("it is short");
        Self {
            options: RedisOptions { grace: Some(SHORT), ..RedisOptions::new(topology) },
            settings: Settings { namespace, lease: SHORT, ..Settings::default() },
        }
    }

    pub fn of(server: SocketAddr) -> Self {
        Self::new(Topology::Single(server.into()))
    }

    /// With no grace, and a lease that no test outlasts.
    pub fn eager(mut self) -> Self {
        (self.options.grace, self.settings.lease) = (Some(Duration::ZERO), LONG);
        self
    }

    pub fn login(mut self, user: &str, password: &str) -> Self {
        self.settings.username = Some(user.into());
        self.settings.password = Some(Secret::Text(password.into()));
        self
    }

    pub fn key(&self) -> String {
        format!("{}:{{0}}", self.settings.namespace)
    }

    pub async fn engine(&self) -> polylock_api::Result<RedisLock> {
        LazyLock::force(&LOG);
        RedisLock::connect(self.options.clone(), &self.settings).await
    }

    pub async fn connect(&self) -> polylock_api::Result<Locks> {
        self.engine().await.map(Locks::new)
    }

    pub async fn refusal(&self) -> Error {
        self.engine().await.expect_err("it is refused")
    }
}

/// The rights that a table of `docs/backends/redis.md` gives in its row for `whom`.
pub fn documented_rights(whom: &str, namespace: &str) -> Result<String> {
    let page = std::fs::read_to_string("../docs/backends/redis.md")?;
    let row = page.lines().find_map(|line| line.strip_prefix(&format!("| {whom} | `")));
    let rights = row.and_then(|row| row.strip_suffix("` |")).context("the page has no such row")?;
    Ok(rights.replace("\\|", "|").replace("polylock", namespace))
}

pub async fn soon<T>(what: &str, future: impl IntoFuture<Output = T>) -> Result<T> {
    tokio::time::timeout(PATIENCE, future).await.with_context(|| format!("never {what}"))
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let poll = async {
        while !holds().await? {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    };
    soon(what, poll).await?
}

/// A request that is in the queue of `name`.
pub async fn waiter(locks: &Locks, name: &str) -> Result<JoinHandle<polylock_api::Result<Guard>>> {
    let ahead = locks.status(name).await?.waiters.len();
    let task = tokio::spawn(locks.lock(name).into_future());
    until("queued", async || Ok(locks.status(name).await?.waiters.len() > ahead)).await?;
    Ok(task)
}

/// Everything that any client has logged, at any level.
pub fn log() -> String {
    String::from_utf8_lossy(&LOG.0.lock()).into()
}

#[derive(Default)]
struct Log(Mutex<Vec<u8>>);

static LOG: LazyLock<Arc<Log>> = LazyLock::new(|| {
    let log = Arc::<Log>::default();
    let all = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_ansi(false);
    all.with_writer(log.clone()).init();
    log
});

impl std::io::Write for &Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
