//! Partitions between servers.
//!
//! A partitionable server announces proxies in place of its own ports. No server lets us choose
//! the source address of all its connections, so the proxies ask the system who is calling.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::{Server, caller, eventually};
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
            front: front.address(),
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
    front: SocketAddr,
    known: Mutex<HashMap<SocketAddr, bool>>,
}

impl Callers {
    fn own(&self, source: SocketAddr) -> bool {
        *self.known.lock().entry(source).or_insert_with(|| {
            caller::socket(source, self.front).is_some_and(|socket| {
                self.pids.iter().any(|pid| caller::holds(pid.load(SeqCst), socket))
            })
        })
    }
}
