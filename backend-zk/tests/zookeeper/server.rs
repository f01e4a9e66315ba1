//! The one server that the tests share, each in a namespace of its own.
//!
//! It has a plain port and one for mutual TLS, knows two SASL users, and starts with a queue whose
//! counter has nearly run out.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use polylock_api::{Guard, Locks, Name, Settings};
use polylock_conformance::servers::{Authority, Server, Setup, Topology, ZooKeeper};
use polylock_zk::{ZkLock, ZkOptions};
use tempfile::TempDir;
use tokio::task::JoinHandle;
use zookeeper_client::Client;

use crate::sequence;

/// How long anything that must happen may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// What a client sends when it has been quiet for a while.
pub const PING_BYTES: u64 = 12;

pub const PASSWORD: &str = "sesame-7c1e";

pub struct Shared {
    zookeeper: ZooKeeper,
    pub authority: Authority,
    _folder: TempDir,
}

pub static SHARED: LazyLock<Shared> = LazyLock::new(|| start().expect("ZooKeeper starts"));

fn start() -> Result<Shared> {
    let (folder, authority) = (TempDir::new()?, Authority::new()?);
    let jaas = folder.path().join("jaas.conf");
    let module = "org.apache.zookeeper.server.auth.DigestLoginModule";
    let users = format!(r#"user_app="{PASSWORD}" user_other="{PASSWORD}""#);
    std::fs::write(&jaas, format!("Server {{ {module} required {users}; }};"))?;
    let setup = Setup::default()
        .tls(authority.server_tls(true)?)
        .config([
            "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
            "maxSessionTimeout=60000",
        ])
        .jvm([format!("-Djava.security.auth.login.config={}", jaas.display())]);
    let zookeeper = ZooKeeper::start(1, &sequence::prepare(setup)?)?;
    Ok(Shared { zookeeper, authority, _folder: folder })
}

pub fn member() -> &'static Server {
    &SHARED.zookeeper.members()[0]
}

pub fn options(addresses: impl IntoIterator<Item = SocketAddr>) -> ZkOptions {
    ZkOptions::new(addresses.into_iter().map(Into::into))
}

pub fn plain() -> ZkOptions {
    options([member().plain_address()])
}

pub fn settings(namespace: &str) -> Result<Settings> {
    let lease = Duration::from_secs(30);
    Ok(Settings { namespace: Name::new(namespace)?, lease, ..Settings::default() })
}

pub async fn connect(options: ZkOptions, settings: &Settings) -> polylock_api::Result<Locks> {
    ZkLock::connect(options, settings).await.map(Locks::new)
}

pub async fn client(namespace: &str) -> Result<Locks> {
    Ok(connect(plain(), &settings(namespace)?).await?)
}

/// A plain client, to look at the nodes and to play a foreign lock.
pub async fn outsider() -> Result<Client> {
    let address = member().plain_address().to_string();
    Ok(Client::connector().with_session_timeout(PATIENCE).connect(&address).await?)
}

/// Starts to wait for a name, and returns once that ticket is in the queue.
pub async fn queue(locks: &Locks, name: &str) -> Result<JoinHandle<polylock_api::Result<Guard>>> {
    let before = locks.status(name).await?.waiters.len();
    let waiter = tokio::spawn(locks.lock(name).timeout(PATIENCE).into_future());
    until("it is queued", async || Ok(locks.status(name).await?.waiters.len() > before)).await?;
    Ok(waiter)
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds().await.with_context(|| format!("waiting until {what}"))? {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(())
}
