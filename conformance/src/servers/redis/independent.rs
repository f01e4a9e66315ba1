//! Nodes that know nothing of each other, for Redlock.

use std::net::SocketAddr;

use anyhow::{Context, Result};

use super::node;
use crate::servers::server::Ports;
use crate::servers::topology::list;
use crate::servers::{Server, Setup, Topology};

/// Independent Redis nodes. The first that is up counts as the leader.
#[derive(Debug)]
pub struct Independent {
    members: Vec<Server>,
}

impl Independent {
    /// Starts `count` nodes.
    pub fn start(count: usize, setup: &Setup) -> Result<Self> {
        let start = |_| node::start(Ports::reserve(0, setup)?, &[], setup);
        let nodes = Self { members: (0..count).map(start).collect::<Result<_>>()? };
        nodes.settle()?;
        Ok(nodes)
    }
}

impl Topology for Independent {
    fn members(&self) -> &[Server] {
        &self.members
    }

    fn url_via(&self, addresses: &[SocketAddr]) -> String {
        format!("redlock://{}", list(addresses))
    }

    fn version(&self) -> Result<String> {
        node::version(&self.members[self.leader()?])
    }

    fn leader_now(&self) -> Result<usize> {
        self.members.iter().position(Server::is_up).context("every node is down")
    }

    fn check(&self) -> Result<()> {
        self.members.iter().try_for_each(node::check_serves)
    }
}
