//! One member of a topology.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::process::{Process, Program};
use super::{Port, Setup, eventually};
use crate::proxy::Proxy;

/// How long a server that is up may take over one raw command.
const REPLY_TIME: Duration = Duration::from_secs(5);
/// The host on which proxies stand in front of a partitionable server, at its own port numbers.
const FRONT: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// One server process, with its folder and ports. Both survive a restart.
#[derive(Debug)]
pub struct Server {
    pub(super) process: Process,
    pub(super) fronts: Vec<Proxy>,
    pub(super) ports: Ports,
    pub(super) login: Option<(String, String)>,
}

/// The ports of one server, chosen before any member's configuration is written.
#[derive(Debug)]
pub(super) struct Ports {
    pub plain: Port,
    pub tls: Option<Port>,
    /// Those on which it hears only from other members.
    pub peers: Vec<Port>,
    /// The host at which other members reach it.
    pub host: Ipv4Addr,
}

impl Ports {
    pub fn reserve(peers: usize, setup: &Setup) -> Result<Self> {
        Ok(Self {
            plain: Port::reserve()?,
            tls: setup.tls.as_ref().map(|_| Port::reserve()).transpose()?,
            peers: (0..peers).map(|_| Port::reserve()).collect::<Result<_>>()?,
            host: if setup.partitionable { FRONT } else { Ipv4Addr::LOCALHOST },
        })
    }

    pub fn client(&self) -> &Port {
        self.tls.as_ref().unwrap_or(&self.plain)
    }
}

impl Server {
    /// Writes `files` into a new folder and runs `program` there, without waiting for it.
    pub(super) fn spawn(
        program: Program,
        files: &[(&str, String)],
        ports: Ports,
        setup: &Setup,
    ) -> Result<Self> {
        let process = Process::new(program)?;
        for (name, text) in files {
            let path = process.folder().join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(process.folder()))?;
            std::fs::write(path, text)?;
        }
        let fronts = std::iter::once(ports.client())
            .chain(&ports.peers)
            .filter(|_| ports.host == FRONT)
            .map(|port| Proxy::between((FRONT, port.number()).into(), port.address()))
            .collect::<Result<_>>()?;
        process.spawn()?;
        Ok(Self { process, fronts, ports, login: setup.login.clone() })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.ports.client().address()
    }

    /// The same as [`address`](Self::address), unless that speaks TLS.
    pub fn plain_address(&self) -> SocketAddr {
        self.ports.plain.address()
    }

    /// The address that Sentinel or Cluster gives to clients. It differs from
    /// [`address`](Self::address) only on a partitionable server.
    pub fn announced(&self) -> SocketAddr {
        (self.ports.host, self.address().port()).into()
    }

    /// The folder in which it runs and keeps its data.
    pub fn folder(&self) -> &Path {
        self.process.folder()
    }

    /// Its process id, unless it has been killed.
    pub fn pid(&self) -> Option<u32> {
        Some(self.process.id.load(std::sync::atomic::Ordering::SeqCst)).filter(|&id| id != 0)
    }

    /// Whether it is neither killed nor paused.
    pub fn is_up(&self) -> bool {
        self.process.is_up()
    }

    /// Kills it with no chance to tidy up, and returns once it is dead.
    pub fn kill(&self) {
        self.process.kill();
    }

    /// Kills it if it is alive, starts it, and returns once it listens. It serves once
    /// [`Topology::settle`](super::Topology::settle) returns.
    pub fn restart(&self) -> Result<()> {
        self.kill();
        self.process.spawn()?;
        self.await_port()
    }

    /// Freezes it. Its connections stay open.
    pub fn pause(&self) -> Result<()> {
        self.process.set_paused(true)
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self) -> Result<()> {
        self.process.set_paused(false)
    }

    pub(super) fn await_port(&self) -> Result<()> {
        eventually("the server listens", || match self.process.check() {
            Ok(()) => self.dial().map(|_| Ok(())),
            ended => Ok(ended),
        })
        .with_context(|| format!("the server's log ends:\n{}", self.process.tail()))?
    }

    /// A connection to the plain port.
    pub(super) fn dial(&self) -> Result<TcpStream> {
        let address = self.plain_address();
        ensure!(self.is_up(), "{address} is down");
        let stream = TcpStream::connect_timeout(&address, REPLY_TIME)
            .with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(REPLY_TIME))?;
        Ok(stream)
    }

    /// Sends `request` to the plain port, and reads until the server hangs up.
    pub(super) fn exchange(&self, request: &str) -> Result<String> {
        let mut stream = self.dial()?;
        stream.write_all(request.as_bytes())?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).with_context(|| format!("{} is silent", self.address()))?;
        Ok(String::from_utf8_lossy(&reply).into())
    }
}

/// The rest of the line of `text` that starts with `key`.
pub(super) fn value_of<'a>(text: &'a str, key: &str) -> Result<&'a str> {
    let value = text.lines().find_map(|line| line.strip_prefix(key));
    value.map(str::trim).with_context(|| format!("the server did not report {key:?}"))
}
