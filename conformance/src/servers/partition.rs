//! Partitions between servers.
//!
//! A partitionable server announces proxies in place of its own ports. No server lets us choose
//! the source address of all its connections, so the proxies learn who is calling from `/proc`.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};

use super::{Server, eventually};
use crate::LinkFault;
use crate::proxy::Proxy;

pub(super) fn isolate(members: &[Server], member: usize) -> Result<()> {
    let mut cuts = Vec::new();
    for (index, server) in members.iter().enumerate() {
        let callers: Vec<_> = (0..members.len())
            .filter(|&caller| (caller == member) != (index == member))
            .map(|caller| &members[caller])
            .collect();
        cuts.extend(server.fronts.iter().map(|front| (front, callers.clone())));
    }
    silence(&cuts)
}

/// Silences the connections that the given servers make to each proxy, and waits for that to bite.
pub(super) fn silence(cuts: &[(&Proxy, Vec<&Server>)]) -> Result<()> {
    ensure!(!cuts.is_empty(), "these servers were not set up as partitionable");
    for (front, callers) in cuts {
        let callers = Callers {
            pids: callers.iter().map(|caller| caller.process.id.clone()).collect(),
            front: front.address().port(),
            known: Mutex::default(),
        };
        front.fail_from(LinkFault::Silence, move |source| callers.own(source));
    }
    eventually("the partition bites", || {
        ensure!(cuts.iter().any(|(front, _)| front.touched()), "no traffic was lost");
        Ok(())
    })
}

/// Some processes, and which connections to one proxy are theirs.
struct Callers {
    pids: Vec<Arc<AtomicU32>>,
    front: u16,
    /// By source port.
    known: Mutex<HashMap<u16, bool>>,
}

impl Callers {
    fn own(&self, source: SocketAddr) -> bool {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(&source.port()) {
            let connections = connections_to(self.front);
            let sockets: HashSet<_> =
                self.pids.iter().flat_map(|pid| sockets_of(pid.load(SeqCst))).collect();
            for (port, socket) in connections {
                known.entry(port).or_insert(sockets.contains(&socket));
            }
        }
        *known.entry(source.port()).or_default()
    }
}

/// The source port and the inode of each socket that is connected to `port`.
fn connections_to(port: u16) -> Vec<(u16, u64)> {
    let port_of = |address: &str| u16::from_str_radix(address.rsplit(':').next()?, 16).ok();
    let connection = |line: &str| {
        let mut fields = line.split_whitespace();
        let (local, remote) = (fields.nth(1)?, fields.next()?);
        (port_of(remote)? == port).then_some(())?;
        // A socket that has been closed has no inode, and its port may come up again.
        Some((port_of(local)?, fields.nth(6)?.parse().ok().filter(|&inode| inode != 0)?))
    };
    std::fs::read_to_string("/proc/net/tcp")
        .unwrap_or_default()
        .lines()
        .filter_map(connection)
        .collect()
}

/// The inodes of a process's sockets.
fn sockets_of(pid: u32) -> impl Iterator<Item = u64> {
    std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().filter_map(|entry| {
        let target = std::fs::read_link(entry.ok()?.path()).ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    })
}
