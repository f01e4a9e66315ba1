//! A primary and its replicas, watched by sentinels.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};

use super::node;
use crate::servers::server::Ports;
use crate::servers::topology::list;
use crate::servers::{Server, Setup, Topology};

const NODES: usize = 3;
const SENTINELS: usize = 3;

/// Timers, in milliseconds, that only a command can set. As they come, a sentinel takes 10 s to
/// find a replica, 8 s to demote an old primary and 30 s to recover from being held up.
const TIMERS: &str =
    "SENTINEL DEBUG info-period 700 ping-period 500 publish-period 400 tilt-period 1000";

/// Three Redis nodes, which are members 0 to 2, and three sentinels, which are members 3 to 5.
#[derive(Debug)]
pub struct Sentinel {
    members: Vec<Server>,
}

impl Sentinel {
    /// The name under which the sentinels know the primary.
    pub const SERVICE: &str = "locks";

    /// Starts them all, and waits until they know each other.
    pub fn start(setup: &Setup) -> Result<Self> {
        let mut members = vec![node::start(Ports::reserve(0, setup)?, &[], setup)?];
        for _ in 1..NODES {
            members.push(node::start_replica(&members[0], setup)?);
        }
        let (service, primary) = (Self::SERVICE, members[0].announced());
        let lines = [
            format!("sentinel monitor {service} {} {} 2", primary.ip(), primary.port()),
            format!("sentinel down-after-milliseconds {service} {}", node::suspicion(true)),
            format!("sentinel failover-timeout {service} 3000"),
            format!("sentinel parallel-syncs {service} {NODES}"),
        ];
        let lines = [&lines[..], &setup.sentinel_config].concat();
        // No node ever calls a sentinel, so sentinels need no proxies.
        let direct = Setup { partitionable: false, ..setup.clone() };
        for _ in 0..SENTINELS {
            members.push(node::launch(
                Ports::reserve(0, &direct)?,
                &lines,
                &["--sentinel"],
                &direct,
            )?);
        }
        let sentinel = Self { members };
        sentinel.settle()?;
        Ok(sentinel)
    }

    /// The members that hold data.
    pub fn nodes(&self) -> &[Server] {
        &self.members[..NODES]
    }

    /// The sentinels.
    pub fn sentinels(&self) -> &[Server] {
        &self.members[NODES..]
    }

    /// Whether a silent node is taken for dead after 1.5 s, as at the start, or after a minute.
    ///
    /// On alert only one sentinel stands for election, since a split vote would cost 6 s. The
    /// others, whose quorum is out of reach, still agree and vote.
    pub fn set_alert(&self, alert: bool) -> Result<()> {
        let time = ["down-after-milliseconds", node::suspicion(alert)];
        for (index, sentinel) in self.sentinels().iter().filter(|it| it.is_up()).enumerate() {
            let quorum = ["quorum", if alert && index > 0 { "4" } else { "2" }];
            sentinel.redis(&[&["SENTINEL", "SET", Self::SERVICE], &time[..], &quorum].concat())?;
        }
        Ok(())
    }

    fn named_by(&self, sentinel: &Server) -> Result<usize> {
        let address = sentinel.redis(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::SERVICE])?;
        let port: u16 = address.list().get(1).context("no primary is known")?.text().parse()?;
        let named = self.nodes().iter().position(|node| node.address().port() == port);
        named.context("a sentinel names a stranger")
    }

    /// Whether a sentinel is ready to fail over from `primary`.
    fn check_view(&self, sentinel: &Server, primary: usize) -> Result<()> {
        ensure!(self.named_by(sentinel)? == primary, "the sentinels disagree");
        let ask = |what| sentinel.redis(&["SENTINEL", what, Self::SERVICE]);
        let (master, replicas, others) = (ask("MASTER")?, ask("REPLICAS")?, ask("SENTINELS")?);
        ensure!(master.field("flags") == "master", "the primary is {}", master.field("flags"));
        let replicas = (replicas.list().iter())
            .filter(|it| it.field("flags") == "slave" && it.field("master-link-status") == "ok");
        ensure!(replicas.count() == NODES - 1, "a sentinel misses a replica");
        // Valkey keeps a peer's old word that the primary is down, even after a failover.
        let is_well = |flags| matches!(flags, "sentinel" | "sentinel,master_down");
        let others = others.list().iter().filter(|it| is_well(it.field("flags")));
        ensure!(others.count() == SENTINELS - 1, "a sentinel misses another");
        ensure!(sentinel.redis_info("sentinel_tilt")? == "0", "a sentinel was held up");
        Ok(())
    }
}

impl Topology for Sentinel {
    fn members(&self) -> &[Server] {
        &self.members
    }

    fn url_via(&self, addresses: &[SocketAddr]) -> String {
        format!("redis+sentinel://{}/{}", list(&addresses[NODES..]), Self::SERVICE)
    }

    fn version(&self) -> Result<String> {
        node::version(&self.members[self.leader()?])
    }

    fn leader_now(&self) -> Result<usize> {
        let votes: Vec<_> = self.sentinels().iter().flat_map(|it| self.named_by(it)).collect();
        let has_majority =
            |node: &usize| votes.iter().filter(|&it| it == node).count() > SENTINELS / 2;
        let leader = (0..NODES).find(has_majority).context("no majority names one primary")?;
        ensure!(node::is_primary(&self.members[leader])?, "the sentinels name a replica");
        Ok(leader)
    }

    fn check(&self) -> Result<()> {
        // A sentinel forgets its timers when it restarts.
        let timers: Vec<_> = TIMERS.split(' ').collect();
        self.sentinels().iter().try_for_each(|it| it.redis(&timers).map(drop))?;
        let primary = self.leader_now()?;
        for replica in (0..NODES).filter(|&node| node != primary) {
            node::check_follows(&self.members[replica], &self.members[primary])?;
        }
        self.sentinels().iter().try_for_each(|sentinel| self.check_view(sentinel, primary))
    }
}
