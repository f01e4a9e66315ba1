//! An etcd cluster.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::process::{Program, locate};
use super::server::{Ports, value_of};
use super::topology::{list, sole_leader};
use super::{Server, Setup, Topology};

const VARIABLE: &str = "POLYLOCK_TEST_ETCD";
const INSTALL: &str =
    "install etcd (Debian: etcd-server and etcd-client), or set POLYLOCK_TEST_ETCD";

/// etcd, with one member or several.
#[derive(Debug)]
pub struct Etcd {
    members: Vec<Server>,
}

impl Etcd {
    /// Starts `count` members, and waits until they serve.
    pub fn start(count: usize, setup: &Setup) -> Result<Self> {
        let ports = (0..count).map(|_| Ports::reserve(1, setup)).collect::<Result<Vec<_>>>()?;
        let cluster: Vec<_> = (ports.iter().enumerate())
            .map(|(index, ports)| format!("m{index}={}", peer_url(ports)))
            .collect();
        let spawn = |(index, ports)| {
            let args = flags(index, &ports, &cluster.join(","), setup);
            let program = Program { path: locate(VARIABLE, "etcd"), args, install: INSTALL };
            Server::spawn(program, &[], ports, setup)
        };
        let etcd =
            Self { members: ports.into_iter().enumerate().map(spawn).collect::<Result<_>>()? };
        etcd.settle()?;
        Ok(etcd)
    }

    /// Runs `etcdctl` against the members that are up, and returns what it printed.
    pub fn etcdctl(&self, args: &[&str]) -> Result<String> {
        let output = self.etcdctl_command().args(args).output();
        let output = output.with_context(|| format!("cannot run etcdctl: {INSTALL}"))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "etcdctl failed: {complaint}");
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// An `etcdctl` that is aimed at the plain ports of the members that are up.
    pub fn etcdctl_command(&self) -> Command {
        let beside = Path::new(&locate(VARIABLE, "etcd")).with_file_name("etcdctl");
        let mut command = Command::new(if beside.exists() { beside } else { "etcdctl".into() });
        let up = self.members.iter().filter(|member| member.is_up());
        let endpoints = list(&up.map(Server::plain_address).collect::<Vec<_>>());
        command.args(["--dial-timeout=20s", "--command-timeout=20s", "--endpoints", &endpoints]);
        command
    }
}

impl Topology for Etcd {
    fn members(&self) -> &[Server] {
        &self.members
    }

    fn url_via(&self, addresses: &[SocketAddr]) -> String {
        format!("etcd://{}", list(addresses))
    }

    fn version(&self) -> Result<String> {
        let versions: Value = serde_json::from_str(&self.members[self.leader()?].get("/version")?)?;
        Ok(format!("etcd {}", versions["etcdserver"].as_str().context("etcd gave no version")?))
    }

    fn leader_now(&self) -> Result<usize> {
        sole_leader(&self.members, |member| Ok(member.etcd_metric("etcd_server_is_leader")? > 0.0))
    }

    fn check(&self) -> Result<()> {
        // A member is healthy once it has applied a read that went through the leader.
        self.members.iter().try_for_each(|member| member.get("/health").map(drop))?;
        self.leader_now().map(drop)
    }
}

impl Server {
    /// The value of one of an etcd member's metrics, by its name and any labels.
    pub fn etcd_metric(&self, name: &str) -> Result<f64> {
        Ok(value_of(&self.get("/metrics")?, &format!("{name} "))?.parse()?)
    }

    /// Calls an etcd member's JSON gateway, such as `/v3/maintenance/status`.
    pub fn etcd_call(&self, path: &str, body: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.http("POST", path, &body.to_string())?)?)
    }

    fn get(&self, path: &str) -> Result<String> {
        self.http("GET", path, "")
    }

    fn http(&self, method: &str, path: &str, body: &str) -> Result<String> {
        let (host, length) = (self.plain_address(), body.len());
        let reply = self.exchange(&format!(
            "{method} {path} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {length}\r\n\r\n{body}"
        ))?;
        let (head, body) = reply.split_once("\r\n\r\n").context("the reply is not HTTP")?;
        ensure!(head.split(' ').nth(1) == Some("200"), "{host}{path} answered {body}");
        Ok(body.to_owned())
    }
}

fn peer_url(ports: &Ports) -> String {
    format!("http://{}:{}", ports.host, ports.peers[0].number())
}

fn flags(index: usize, ports: &Ports, cluster: &str, setup: &Setup) -> Vec<String> {
    let plain = format!("http://{}", ports.plain.address());
    let secure = ports.tls.iter().map(|port| format!("https://{}", port.address()));
    let clients = secure.chain([plain]).collect::<Vec<_>>().join(",");
    let mut flags = vec![
        format!("--name=m{index}"),
        format!("--listen-client-urls={clients}"),
        format!("--advertise-client-urls={clients}"),
        format!("--listen-peer-urls=http://{}", ports.peers[0].address()),
        format!("--initial-advertise-peer-urls={}", peer_url(ports)),
        format!("--initial-cluster={cluster}"),
        "--data-dir=data".into(),
        "--logger=zap".into(),
        "--pre-vote=true".into(),
        // The shortest lease is one and a half of these, rounded up to seconds.
        "--election-timeout=1300".into(),
    ];
    if !setup.stock {
        flags.push("--unsafe-no-fsync".into());
    }
    if let Some(tls) = &setup.tls {
        flags.push(format!("--cert-file={}", tls.identity.cert.display()));
        flags.push(format!("--key-file={}", tls.identity.key.display()));
        if tls.mutual {
            flags.push(format!("--trusted-ca-file={}", tls.ca.display()));
            flags.push("--client-cert-auth".into());
        }
    }
    flags.extend_from_slice(&setup.config);
    flags
}
