//! A TCP proxy that breaks connections on command.
//!
//! Proxies run on a thread of their own, so they go on while a test blocks its runtime.
//!
//! ```
//! use polylock_conformance::proxy::Proxy;
//! use polylock_conformance::{Link, LinkFault};
//!
//! let server = std::net::TcpListener::bind("127.0.0.1:0")?;
//! let proxy = Proxy::to(server.local_addr()?)?;
//! println!("connect to {}", proxy.address());
//!
//! proxy.fail(LinkFault::Silence);
//! assert!(!proxy.heal(), "nobody sent anything");
//! # anyhow::Ok(())
//! ```

mod relay;
mod rules;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use self::rules::{Failure, Rules};
use crate::{Link, LinkFault};

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("proxy").enable_all().build()
});

/// A loopback port that leads to one server. Dropping it resets its connections.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    upstream: SocketAddr,
    rules: watch::Sender<Rules>,
    counters: Arc<Counters>,
    listener: JoinHandle<()>,
}

/// What has gone through a [`Proxy`].
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Traffic {
    /// Connections accepted so far.
    pub connections: u64,
    /// Connections that are open now.
    pub open: u64,
    /// Bytes that clients sent, delivered or not.
    pub request_bytes: u64,
    /// Bytes that the server sent, delivered or not.
    pub reply_bytes: u64,
}

#[derive(Debug, Default)]
struct Counters {
    connections: AtomicU64,
    open: AtomicU64,
    request_bytes: AtomicU64,
    reply_bytes: AtomicU64,
    touched: AtomicBool,
}

impl Proxy {
    /// Listens on a free port, and passes connections on to `upstream`.
    pub fn to(upstream: SocketAddr) -> Result<Self> {
        Self::between((Ipv4Addr::LOCALHOST, 0).into(), upstream)
    }

    pub(crate) fn between(address: SocketAddr, upstream: SocketAddr) -> Result<Self> {
        let runtime = RUNTIME.as_ref().context("cannot start the proxies' thread")?;
        let _entered = runtime.enter();
        let listener = std::net::TcpListener::bind(address)
            .with_context(|| format!("a proxy cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (rules, watched) = watch::channel(Rules::default());
        let counters = Arc::<Counters>::default();
        let listener = TcpListener::from_std(listener)?;
        let listener = runtime.spawn(relay::serve(listener, upstream, watched, counters.clone()));
        Ok(Self { address, upstream, rules, counters, listener })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The server behind it.
    pub fn upstream(&self) -> SocketAddr {
        self.upstream
    }

    /// Adds `delay` in each direction, so twice that to a round trip. Healing leaves it in place.
    pub fn set_delay(&self, delay: Duration) {
        self.rules.send_modify(|rules| rules.delay = delay);
    }

    /// The counts so far.
    pub fn traffic(&self) -> Traffic {
        Traffic {
            connections: self.counters.connections.load(SeqCst),
            open: self.counters.open.load(SeqCst),
            request_bytes: self.counters.request_bytes.load(SeqCst),
            reply_bytes: self.counters.reply_bytes.load(SeqCst),
        }
    }

    /// Whether a fault has touched any traffic since the last healing.
    pub fn touched(&self) -> bool {
        self.counters.touched.load(SeqCst)
    }

    /// Keeps trying the upstream for so long, as a client would that saw the refusal itself.
    pub fn set_patience(&self, patience: Duration) {
        self.rules.send_modify(|rules| rules.patience = patience);
    }

    /// Where a client's first message names the upstream's host, has it name this proxy's instead.
    /// The two must be as long as each other.
    pub fn amend_greetings(&self) {
        let host = |address: SocketAddr| format!("{}:", address.ip());
        let hosts = (host(self.upstream), host(self.address));
        self.rules.send_modify(|rules| rules.greeting = Some(hosts));
    }

    /// Starts a fault on just the connections whose source address `picks` accepts.
    pub(crate) fn fail_from(
        &self,
        fault: LinkFault,
        picks: impl Fn(SocketAddr) -> bool + Send + Sync + 'static,
    ) {
        self.rules.send_modify(|rules| rules.set(Some(Failure { fault, picks: Box::new(picks) })));
    }
}

impl Link for Proxy {
    fn fail(&self, fault: LinkFault) {
        if fault == LinkFault::Reset && self.traffic().open > 0 {
            self.counters.touched.store(true, SeqCst);
        }
        self.fail_from(fault, |_| true);
    }

    /// A connection that lost bytes is reset, since what follows the gap would be garbage.
    fn heal(&self) -> bool {
        self.rules.send_modify(|rules| rules.set(None));
        self.counters.touched.swap(false, SeqCst)
    }

    fn bytes(&self) -> u64 {
        let Traffic { request_bytes, reply_bytes, .. } = self.traffic();
        request_bytes + reply_bytes
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

/// One proxy for each of several servers: the whole network of one client.
#[derive(Debug)]
pub struct Proxies(Vec<Proxy>);

impl Proxies {
    /// Starts a proxy for each of `upstreams`.
    pub fn to(upstreams: &[SocketAddr]) -> Result<Self> {
        upstreams.iter().copied().map(Proxy::to).collect::<Result<_>>().map(Self)
    }

    /// The proxies, in the order of their servers.
    pub fn each(&self) -> &[Proxy] {
        &self.0
    }

    /// Where clients connect, in the order of the servers.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.0.iter().map(Proxy::address).collect()
    }

    /// [`Proxy::set_delay`] on each.
    pub fn set_delay(&self, delay: Duration) {
        self.0.iter().for_each(|proxy| proxy.set_delay(delay));
    }

    /// The sum of their counts.
    pub fn traffic(&self) -> Traffic {
        self.0.iter().map(Proxy::traffic).fold(Traffic::default(), |sum, one| Traffic {
            connections: sum.connections + one.connections,
            open: sum.open + one.open,
            request_bytes: sum.request_bytes + one.request_bytes,
            reply_bytes: sum.reply_bytes + one.reply_bytes,
        })
    }
}

impl Link for Proxies {
    fn fail(&self, fault: LinkFault) {
        self.0.iter().for_each(|proxy| proxy.fail(fault));
    }

    fn heal(&self) -> bool {
        self.0.iter().fold(false, |touched, proxy| proxy.heal() | touched)
    }

    fn bytes(&self) -> u64 {
        self.0.iter().map(Proxy::bytes).sum()
    }
}
