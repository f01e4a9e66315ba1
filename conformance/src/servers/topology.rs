//! What every group of servers can do.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::{Server, partition};
use crate::Link;

/// How long anything that must happen may take on a busy machine.
const PATIENCE: Duration = Duration::from_secs(90);

/// Servers that together are one backend.
pub trait Topology: Debug + Send + Sync {
    /// Every server. Other methods name one by its index here.
    fn members(&self) -> &[Server];

    /// The URL of a client that reaches each of the [`members`](Self::members) at the address with
    /// the same index.
    fn url_via(&self, addresses: &[SocketAddr]) -> String;

    /// The product and its version, such as `etcd 3.4.23`.
    fn version(&self) -> Result<String>;

    /// The member that leads at this moment. It is an error if that is in doubt.
    fn leader_now(&self) -> Result<usize>;

    /// Says what is amiss, unless every member serves and is in step with the rest.
    fn check(&self) -> Result<()>;

    /// Where clients reach each member.
    fn addresses(&self) -> Vec<SocketAddr> {
        self.members().iter().map(Server::address).collect()
    }

    /// The URL with which a client connects.
    fn url(&self) -> String {
        self.url_via(&self.addresses())
    }

    /// Waits until a member that is up leads.
    fn leader(&self) -> Result<usize> {
        eventually("a member leads", || self.leader_now())
    }

    /// Waits until [`check`](Self::check) passes.
    fn settle(&self) -> Result<()> {
        let members = self.members();
        eventually("the servers are whole", || {
            match members.iter().try_for_each(|member| member.process.check()) {
                Ok(()) => self.check().map(Ok),
                ended => Ok(ended),
            }
        })
        .map_err(|error| {
            let log = |it: &Server| format!("\n--- {}\n{}", it.address(), it.process.tail());
            anyhow::anyhow!("{error:#}{}", members.iter().map(log).collect::<String>())
        })?
    }

    /// Silences all traffic between one member and the others, but not its clients', and returns
    /// once some has been lost. It needs [`Setup::partitionable`](super::Setup::partitionable).
    fn isolate(&self, member: usize) -> Result<()> {
        partition::isolate(self.members(), member)
    }

    /// Mends partitions, resumes or starts each member that is down, and waits until all is whole.
    fn heal(&self) -> Result<()> {
        for member in self.members() {
            member.fronts.iter().for_each(|front| _ = front.heal());
            member.process.spawn()?;
            member.resume()?;
        }
        self.settle()
    }
}

/// Repeats `attempt` until it succeeds. After 90 s, fails with its last error.
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < PATIENCE => {}
            result => return result.with_context(|| format!("gave up waiting until {what}")),
        }
        let (least, most) = (Duration::from_millis(5), Duration::from_millis(200));
        std::thread::sleep((start.elapsed() / 8).clamp(least, most));
    }
}

/// The one member for which `leads` holds.
pub(super) fn sole_leader(
    members: &[Server],
    leads: impl Fn(&Server) -> Result<bool>,
) -> Result<usize> {
    let leaders: Vec<_> =
        (0..members.len()).filter(|&index| leads(&members[index]).unwrap_or(false)).collect();
    match leaders[..] {
        [leader] => Ok(leader),
        _ => bail!("{} members claim to lead", leaders.len()),
    }
}

/// The addresses as a URL lists them.
pub(super) fn list(addresses: &[SocketAddr]) -> String {
    addresses.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",")
}
