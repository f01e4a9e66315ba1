//! The faults of a soak, drawn from its seed.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;

use super::WORKERS;
use crate::suite::Disturbance;
use crate::{Fault, LinkFault, Subject};

/// What happens between one healing and the next.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Round {
    number: usize,
    /// What happens to the servers, in order.
    pub servers: Vec<Fault>,
    /// What happens to the worker in the seat `victim`, `delay` after the round begins.
    pub client: Option<Blow>,
    pub victim: usize,
    pub delay: Duration,
    /// How long the faults last, unless they take longer to bite.
    pub length: Duration,
    /// The seed of a worker that replaces a dead one.
    pub seed: u64,
}

/// A fault on one client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Blow {
    Kill,
    Pause,
    Link(LinkFault),
}

pub(super) struct Plan {
    rng: Rng,
    lease: Duration,
    rounds: usize,
    servers: Deck<Fault>,
    clients: Deck<Blow>,
}

/// Deals every card once before any twice, so that a short soak still meets every fault.
struct Deck<T> {
    all: Vec<T>,
    left: Vec<T>,
}

impl<T: Copy> Deck<T> {
    fn new(all: Vec<T>) -> Self {
        Self { all, left: Vec::new() }
    }

    fn deal(&mut self, rng: &mut Rng) -> Option<T> {
        if self.left.is_empty() {
            self.left.clone_from(&self.all);
            rng.shuffle(&mut self.left);
        }
        self.left.pop()
    }
}

impl Plan {
    pub fn new(subject: &dyn Subject, seed: u64, lease: Duration) -> Self {
        Self::of(subject.faults(), subject.link_faults(), seed, lease)
    }

    fn of(servers: &[Fault], links: &[LinkFault], seed: u64, lease: Duration) -> Self {
        let links = links.iter().copied().map(Blow::Link);
        let clients = [Blow::Kill, Blow::Pause].repeat(2).into_iter().chain(links).collect();
        let (servers, clients) = (Deck::new(servers.to_vec()), Deck::new(clients));
        Self { rng: Rng::with_seed(seed), lease, rounds: 0, servers, clients }
    }

    pub fn seed(&mut self) -> u64 {
        self.rng.u64(..)
    }

    /// Strikes the servers, a client or both, each a third of the time.
    pub fn round(&mut self) -> Round {
        self.rounds += 1;
        let kind = self.rng.u8(..3);
        let servers = if kind == 0 { Vec::new() } else { self.server_faults() };
        let spared = kind == 1 && !servers.is_empty();
        let client = if spared { None } else { self.clients.deal(&mut self.rng) };
        Round {
            number: self.rounds,
            servers,
            client,
            victim: self.rng.usize(..WORKERS),
            delay: self.lease.mul_f64(self.rng.f64() / 2.0),
            // Some end before a lease does, some after, and some just as it does.
            length: self.lease.mul_f64(0.25 + self.rng.f64() * 1.25),
            seed: self.seed(),
        }
    }

    /// Stalled replication does harm only if the leader is then deposed.
    fn server_faults(&mut self) -> Vec<Fault> {
        let first = self.servers.deal(&mut self.rng);
        let deposing = [Fault::KillLeader, Fault::PauseLeader, Fault::IsolateLeader];
        let offered: Vec<_> =
            deposing.into_iter().filter(|it| self.servers.all.contains(it)).collect();
        let second = self.rng.choice(offered).filter(|_| first == Some(Fault::StallReplication));
        first.into_iter().chain(second).collect()
    }
}

impl From<Blow> for Disturbance {
    fn from(blow: Blow) -> Self {
        match blow {
            Blow::Kill => Self::KillClient,
            Blow::Pause => Self::PauseClient,
            Blow::Link(fault) => Self::Link(fault),
        }
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers = self.servers.iter().copied().map(Disturbance::Server);
        let faults: Vec<_> =
            servers.chain(self.client.map(Into::into)).map(|it| it.to_string()).collect();
        write!(f, "round {}: {} for {:.1?}", self.number, faults.join(" and "), self.length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVERS: [Fault; 3] = [Fault::KillLeader, Fault::Flush, Fault::StallReplication];

    fn rounds(servers: &[Fault], seed: u64) -> Vec<Round> {
        let mut plan = Plan::of(servers, &[LinkFault::Reset], seed, Duration::from_secs(2));
        (0..30).map(|_| plan.round()).collect()
    }

    #[test]
    fn a_seed_fixes_the_rounds() {
        assert_eq!(rounds(&SERVERS, 1), rounds(&SERVERS, 1));
        assert_ne!(rounds(&SERVERS, 1), rounds(&SERVERS, 2));
    }

    #[test]
    fn every_offered_fault_comes_up_and_a_stall_ends_in_a_failover() {
        let rounds = rounds(&SERVERS, 1);
        let stall = [Fault::StallReplication, Fault::KillLeader];
        for servers in [&[Fault::KillLeader][..], &[Fault::Flush], &stall] {
            assert!(rounds.iter().any(|round| round.servers == servers), "no {servers:?}");
        }
        for blow in [Blow::Kill, Blow::Pause, Blow::Link(LinkFault::Reset)] {
            assert!(rounds.iter().any(|round| round.client == Some(blow)), "no {blow:?}");
        }
    }

    #[test]
    fn without_servers_every_round_strikes_a_client() {
        assert!(rounds(&[], 1).iter().all(|round| round.client.is_some()));
    }
}
