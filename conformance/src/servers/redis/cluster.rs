//! Redis Cluster.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};

use super::node;
use crate::servers::server::Ports;
use crate::servers::topology::list;
use crate::servers::{Server, Setup, Topology, eventually};

const PRIMARIES: usize = 3;
const SLOTS: usize = 16_384;

/// Three primaries with a replica each. Members `n` and `n + 3` serve the same slots, and the
/// [`leader`](Topology::leader) is the primary of slot 0.
#[derive(Debug)]
pub struct Cluster {
    members: Vec<Server>,
    ids: Vec<String>,
}

/// What one node believes of a member.
#[derive(Debug, Default, PartialEq)]
struct Belief {
    sound: bool,
    slots: Vec<RangeInclusive<u16>>,
    follows: Option<usize>,
}

impl Cluster {
    /// Starts the nodes, joins them, and waits until they agree.
    pub fn start(setup: &Setup) -> Result<Self> {
        let members = (0..PRIMARIES * 2).map(|_| start_node(setup)).collect::<Result<Vec<_>>>()?;
        let id = |node: &Server| Ok(node.redis(&["CLUSTER", "MYID"])?.text().to_owned());
        let cluster = Self { ids: members.iter().map(id).collect::<Result<_>>()?, members };
        cluster.join()?;
        cluster.settle()?;
        Ok(cluster)
    }

    /// The member that most of the nodes name as the primary of `slot`, if it is up.
    pub fn primary_of(&self, slot: u16) -> Result<usize> {
        let serves = |belief: &Belief| belief.slots.iter().any(|slots| slots.contains(&slot));
        let views = self.members.iter().flat_map(|node| self.view(node));
        let votes: Vec<_> = views.filter_map(|view| view.iter().position(serves)).collect();
        let has_majority = |node: &usize| votes.iter().filter(|&it| it == node).count() > PRIMARIES;
        let primary = (0..self.members.len()).find(has_majority).context("the nodes disagree")?;
        ensure!(node::is_primary(&self.members[primary])?, "the nodes name a replica");
        Ok(primary)
    }

    /// The other member that serves the same slots.
    pub fn partner_of(&self, member: usize) -> usize {
        (member + PRIMARIES) % self.members.len()
    }

    /// Whichever of `member` and its partner is the primary.
    pub fn primary_among(&self, member: usize) -> Result<usize> {
        let leads = |&member: &usize| node::is_primary(&self.members[member]).unwrap_or(false);
        [member, self.partner_of(member)].into_iter().find(leads).context("a pair has no primary")
    }

    /// Whether a silent node is taken for dead after 1.5 s, as at the start, or after a minute.
    pub fn set_alert(&self, alert: bool) -> Result<()> {
        let command = ["CONFIG", "SET", "cluster-node-timeout", node::suspicion(alert)];
        let mut up = self.members.iter().filter(|node| node.is_up());
        up.try_for_each(|node| node.redis(&command).map(drop))
    }

    /// The slot of a key.
    pub fn slot_of(&self, key: &str) -> Result<u16> {
        let node = self.members.iter().find(|node| node.is_up()).context("every node is down")?;
        let slot = node.redis(&["CLUSTER", "KEYSLOT", key])?.int().context("no slot was given")?;
        Ok(slot.try_into()?)
    }

    /// Marks `slot` as moving between two primaries, and moves its keys. The slot stays with
    /// `from`, which redirects with `ASK`, until [`finish_migration`](Self::finish_migration).
    pub fn begin_migration(&self, slot: u16, from: usize, to: usize) -> Result<()> {
        let number = slot.to_string();
        self.members[to].redis(&["CLUSTER", "SETSLOT", &number, "IMPORTING", &self.ids[from]])?;
        self.members[from].redis(&["CLUSTER", "SETSLOT", &number, "MIGRATING", &self.ids[to]])?;
        self.move_keys(&number, from, to)
    }

    /// Gives `slot` to the primary to which it was moving.
    pub fn finish_migration(&self, slot: u16, from: usize, to: usize) -> Result<()> {
        let number = slot.to_string();
        self.move_keys(&number, from, to)?;
        for node in [to, from] {
            self.members[node].redis(&["CLUSTER", "SETSLOT", &number, "NODE", &self.ids[to]])?;
        }
        Ok(())
    }

    fn move_keys(&self, slot: &str, from: usize, to: usize) -> Result<()> {
        let (from, port) = (&self.members[from], self.members[to].address().port().to_string());
        loop {
            let keys = from.redis(&["CLUSTER", "GETKEYSINSLOT", slot, "100"])?;
            if keys.list().is_empty() {
                return Ok(());
            }
            let mut command = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "5000", "REPLACE"];
            if let Some((user, password)) = &from.login {
                command.extend(["AUTH2", user, password]);
            }
            command.push("KEYS");
            command.extend(keys.list().iter().map(|key| key.text()));
            from.redis(&command)?;
        }
    }

    fn join(&self) -> Result<()> {
        for (index, node) in self.members.iter().enumerate() {
            node.redis(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()])?;
            if index < PRIMARIES {
                let (first, next) = (index * SLOTS / PRIMARIES, (index + 1) * SLOTS / PRIMARIES);
                node.redis(&[
                    "CLUSTER",
                    "ADDSLOTSRANGE",
                    &first.to_string(),
                    &(next - 1).to_string(),
                ])?;
            }
        }
        for (index, node) in self.members.iter().enumerate() {
            for Server { ports, .. } in &self.members[..index] {
                let (port, bus) = (ports.client().number(), ports.peers[0].number());
                let host = ports.host.to_string();
                node.redis(&["CLUSTER", "MEET", &host, &port.to_string(), &bus.to_string()])?;
            }
        }
        for (replica, primary) in self.members[PRIMARIES..].iter().zip(&self.ids) {
            eventually("a replica knows its primary", || {
                replica.redis(&["CLUSTER", "REPLICATE", primary])
            })?;
        }
        Ok(())
    }

    /// What `node` believes of each member.
    fn view(&self, node: &Server) -> Result<Vec<Belief>> {
        let index_of = |id: &str| self.ids.iter().position(|known| known == id);
        let range = |text: &&str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        let mut view: Vec<_> = self.ids.iter().map(|_| Belief::default()).collect();
        for line in node.redis(&["CLUSTER", "NODES"])?.text().lines() {
            let fields: Vec<_> = line.split(' ').collect();
            if let [id, _, flags, primary, _, _, _, link, ref slots @ ..] = fields[..]
                && let Some(index) = index_of(id)
            {
                view[index] = Belief {
                    sound: link == "connected" && !flags.contains("fail"),
                    slots: slots.iter().filter_map(range).collect(),
                    follows: index_of(primary),
                };
            }
        }
        Ok(view)
    }
}

impl Topology for Cluster {
    fn members(&self) -> &[Server] {
        &self.members
    }

    fn url_via(&self, addresses: &[SocketAddr]) -> String {
        format!("redis+cluster://{}", list(addresses))
    }

    fn version(&self) -> Result<String> {
        node::version(&self.members[self.leader()?])
    }

    fn leader_now(&self) -> Result<usize> {
        self.primary_of(0)
    }

    fn check(&self) -> Result<()> {
        let view = self.view(&self.members[0])?;
        for (index, node) in self.members.iter().enumerate() {
            let (address, partner) = (node.address(), self.partner_of(index));
            ensure!(view[index].sound, "{address} is thought to have failed");
            if view[partner].follows != Some(index) {
                ensure!(view[index].follows == Some(partner), "{address} has no partner");
                node::check_follows(node, &self.members[partner])?;
            }
            ensure!(self.view(node)? == view, "{address} sees the cluster differently");
            let info = node.redis(&["CLUSTER", "INFO"])?;
            ensure!(info.text().contains("cluster_state:ok"), "{address} says the cluster is down");
        }
        Ok(())
    }
}

fn start_node(setup: &Setup) -> Result<Server> {
    let ports = Ports::reserve(1, setup)?;
    let role = [
        "cluster-enabled yes".into(),
        format!("cluster-node-timeout {}", node::suspicion(true)),
        // However stale a replica is, it may take over.
        "cluster-replica-validity-factor 0".into(),
        "cluster-allow-replica-migration no".into(),
        format!("cluster-port {}", ports.peers[0].number()),
        format!("cluster-announce-ip {}", ports.host),
    ];
    node::start(ports, &role, setup)
}
