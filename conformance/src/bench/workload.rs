//! The workloads, each as the shape of its load.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

/// What a benchmark measures. A task takes its next lock as soon as it has released the last.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// One task, which awaits each release.
    Solo,
    /// One task, which drops each guard.
    SoloDrop,
    /// 256 tasks of one client, with a name each.
    Wide,
    /// 4 clients of 16 tasks, on one name.
    Hot,
    /// 8 clients on one name, each holding it for 1 ms.
    Handoff,
    /// One task, with a new name for every lock.
    FreshSolo,
    /// 256 tasks of one client, with a new name for every lock.
    Fresh,
    /// 4 clients of 16 readers, on one name.
    Read,
    /// 4 clients of 16 tasks, on a semaphore of 8 permits.
    Permits,
    /// 4 clients of 16 tasks, each taking 2 of 1,024 names with `lock_all`.
    All,
    /// 4 clients of 16 tasks, each taking one of 16 names with `lock_any`.
    Any,
    /// One thread on the blocking interface.
    BlockingSolo,
    /// 16 threads on the blocking interface, with a name each.
    BlockingWide,
    /// One client takes 100,000 locks, has them listed, and dies.
    Hoard,
    /// 10,000 waiters on one name, from 1 client and then from 100.
    Queue,
}

impl Workload {
    /// The workloads that are measured unless others are named.
    pub const USUAL: [Self; 5] = [Self::Solo, Self::SoloDrop, Self::Wide, Self::Hot, Self::Handoff];

    /// The load, with `scale` times the usual number of tasks.
    pub(super) fn plan(self, scale: usize) -> Plan {
        let lone = Shape {
            clients: 1,
            tasks: 1,
            names: Names::Own,
            hold: Hold::Nothing,
            release: Release::Await,
            interface: Interface::Async,
        };
        let crowd = Shape { clients: 4, tasks: 16 * scale, hold: Hold::Yield, ..lone };
        let blocking = Shape { interface: Interface::Blocking, ..lone };
        Plan::Race(match self {
            Self::Solo => lone,
            Self::SoloDrop => Shape { release: Release::Drop, ..lone },
            Self::Wide => Shape { tasks: 256 * scale, ..lone },
            Self::Hot => Shape { names: Names::One, ..crowd },
            Self::Handoff => {
                Shape { clients: 8 * scale, names: Names::One, hold: Hold::Millisecond, ..lone }
            }
            Self::FreshSolo => Shape { names: Names::Fresh, ..lone },
            Self::Fresh => Shape { tasks: 256 * scale, names: Names::Fresh, ..lone },
            Self::Read => Shape { names: Names::Read, ..crowd },
            Self::Permits => Shape { names: Names::Permits(8), ..crowd },
            Self::All => Shape { names: Names::PairOf(1024), ..crowd },
            Self::Any => Shape { names: Names::AnyOf(16), ..crowd },
            Self::BlockingSolo => blocking,
            Self::BlockingWide => Shape { tasks: 16 * scale, ..blocking },
            Self::Hoard => return Plan::Hoard { locks: 100_000 * scale },
            Self::Queue => return Plan::Queue { waiters: 10_000 * scale },
        })
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

pub(super) enum Plan {
    /// Entrants take turns under a steady load.
    Race(Shape),
    Hoard {
        locks: usize,
    },
    Queue {
        waiters: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub clients: usize,
    /// For each client.
    pub tasks: usize,
    pub names: Names,
    pub hold: Hold,
    pub release: Release,
    pub interface: Interface,
}

impl Shape {
    /// Whether it asks for nothing but a mutex, which is all that the peers have.
    pub fn is_plain(&self) -> bool {
        matches!(self.names, Names::Own | Names::One | Names::Fresh)
    }

    pub fn needs_permits(&self) -> bool {
        matches!(self.names, Names::Permits(_))
    }

    /// The length of a round, and how many there are. A lone caller's speed depends on which cores
    /// it and the server land on, so it gets many short rounds. Starvation needs long ones to show.
    pub fn rounds(&self) -> (Duration, usize) {
        match (self.clients, self.tasks) {
            (1, 1) => (Duration::from_millis(100), 41),
            (1, _) => (Duration::from_millis(700), 7),
            _ => (Duration::from_secs(2), 3),
        }
    }
}

/// What a task asks for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Names {
    Own,
    Fresh,
    One,
    Read,
    Permits(u32),
    PairOf(usize),
    AnyOf(usize),
}

/// What a task does while it holds the lock.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Hold {
    Nothing,
    /// Lets other tasks run once, so that a second holder would be seen.
    Yield,
    Millisecond,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Release {
    Await,
    /// A peer that cannot release on drop awaits its release.
    Drop,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Interface {
    Async,
    Blocking,
}
