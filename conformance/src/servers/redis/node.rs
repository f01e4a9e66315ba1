//! What the Redis topologies share: starting a node, and asking how it is.

use anyhow::{Result, ensure};

use crate::servers::process::{Program, locate};
use crate::servers::server::Ports;
use crate::servers::{Server, Setup, partition};

const INSTALL: &str = "install Redis 7 or later (Debian: redis-server), or set \
                       POLYLOCK_TEST_REDIS_SERVER";

/// After how many milliseconds of silence Sentinel or Cluster takes a node for dead.
pub(super) fn suspicion(alert: bool) -> &'static str {
    if alert { "1500" } else { "60000" }
}

/// Starts a node that holds data. `role` is what its topology adds to its configuration.
pub(super) fn start(ports: Ports, role: &[String], setup: &Setup) -> Result<Server> {
    let mut lines = vec![
        format!("replica-announce-ip {}", ports.host),
        "repl-diskless-sync-delay 0".into(),
        "repl-ping-replica-period 1".into(),
    ];
    if !setup.stock {
        lines.push("save \"\"".into());
    }
    launch(ports, &[&lines, role, &setup.config].concat(), &[], setup)
}

/// Starts a node that follows `primary`.
pub(super) fn start_replica(primary: &Server, setup: &Setup) -> Result<Server> {
    let primary = primary.announced();
    let role = format!("replicaof {} {}", primary.ip(), primary.port());
    start(Ports::reserve(0, setup)?, &[role], setup)
}

/// Runs `redis-server`, and waits until it listens.
pub(super) fn launch(
    ports: Ports,
    lines: &[String],
    flags: &[&str],
    setup: &Setup,
) -> Result<Server> {
    let mut network = vec![format!("bind 127.0.0.1\nport {}", ports.plain.number())];
    if let Some(tls) = &setup.tls {
        network.extend([
            format!("tls-port {}", ports.client().number()),
            format!("tls-cert-file {:?}", tls.identity.cert),
            format!("tls-key-file {:?}", tls.identity.key),
            format!("tls-ca-cert-file {:?}", tls.ca),
            format!("tls-auth-clients {}", if tls.mutual { "yes" } else { "no" }),
            "tls-replication yes\ntls-cluster yes".into(),
        ]);
    }
    let program = Program {
        path: locate("POLYLOCK_TEST_REDIS_SERVER", "redis-server"),
        args: ["redis.conf"].iter().chain(flags).map(|&arg| arg.to_owned()).collect(),
        install: INSTALL,
    };
    let config = [&network, lines].concat().join("\n") + "\n";
    let server = Server::spawn(program, &[("redis.conf", config)], ports, setup)?;
    server.await_port()?;
    Ok(server)
}

pub(super) fn version(node: &Server) -> Result<String> {
    let valkey = node.redis_info("valkey_version").map(|version| format!("Valkey {version}"));
    valkey.or_else(|_| Ok(format!("Redis {}", node.redis_info("redis_version")?)))
}

/// A node that refuses to talk to strangers is serving too.
pub(super) fn check_serves(node: &Server) -> Result<()> {
    match node.redis(&["PING"]) {
        Err(error) if !["NOAUTH", "NOPERM"].iter().any(|it| error.to_string().starts_with(it)) => {
            Err(error)
        }
        _ => Ok(()),
    }
}

pub(super) fn is_primary(node: &Server) -> Result<bool> {
    Ok(node.redis_info("role")? == "master")
}

pub(super) fn check_follows(replica: &Server, primary: &Server) -> Result<()> {
    // A link that has only just been cut still reads as up, so the offsets must agree too.
    let written = primary.replication_offset()?;
    let in_step = replica.redis_info("master_port")? == primary.address().port().to_string()
        && replica.redis_info("master_link_status")? == "up"
        && replica.redis_info("master_replid")? == primary.redis_info("master_replid")?
        && replica.replication_offset()? >= written;
    ensure!(in_step, "{} is not in step with {}", replica.address(), primary.address());
    Ok(())
}

impl Server {
    /// How far this Redis node has come in the stream of writes.
    pub fn replication_offset(&self) -> Result<u64> {
        Ok(self.redis_info("master_repl_offset")?.parse()?)
    }

    /// Keeps this Redis primary's writes from `replicas`, which go on believing that they are in
    /// step. [`Topology::heal`](crate::servers::Topology::heal) ends it.
    pub fn stall_replication(&self, replicas: &[&Server]) -> Result<()> {
        let cut = self.fronts.first().map(|front| (front, replicas.to_vec()));
        partition::silence(cut.as_slice())
    }
}
