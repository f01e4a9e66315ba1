//! One primary behind a plain address.

use std::net::SocketAddr;

use anyhow::Result;

use super::{Reply, node};
use crate::servers::server::Ports;
use crate::servers::topology::sole_leader;
use crate::servers::{Server, Setup, Topology};

/// A Redis primary, which is member 0, and any replicas. Nothing fails over by itself.
#[derive(Debug)]
pub struct Redis {
    members: Vec<Server>,
}

impl Redis {
    /// Starts a single node.
    pub fn start(setup: &Setup) -> Result<Self> {
        Self::with_replicas(0, setup)
    }

    /// Starts a primary and `count` replicas, and waits until they are in step.
    pub fn with_replicas(count: usize, setup: &Setup) -> Result<Self> {
        let mut members = vec![node::start(Ports::reserve(0, setup)?, &[], setup)?];
        for _ in 0..count {
            members.push(node::start_replica(&members[0], setup)?);
        }
        let redis = Self { members };
        redis.settle()?;
        Ok(redis)
    }

    /// The node that started as the primary.
    pub fn primary(&self) -> &Server {
        &self.members[0]
    }

    /// Runs one command on the [`primary`](Self::primary).
    pub fn command(&self, command: &[&str]) -> Result<Reply> {
        self.primary().redis(command)
    }
}

impl Topology for Redis {
    fn members(&self) -> &[Server] {
        &self.members
    }

    fn url_via(&self, addresses: &[SocketAddr]) -> String {
        format!("redis://{}", addresses[0])
    }

    fn version(&self) -> Result<String> {
        node::version(self.primary())
    }

    fn leader_now(&self) -> Result<usize> {
        sole_leader(&self.members, node::is_primary)
    }

    fn check(&self) -> Result<()> {
        node::check_serves(self.primary())?;
        self.members[1..].iter().try_for_each(|it| node::check_follows(it, self.primary()))
    }
}
