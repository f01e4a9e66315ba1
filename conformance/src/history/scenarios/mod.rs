//! The scenarios that need client processes.

mod clients;
mod drill;
mod servers;
mod storage;

use std::time::Duration;

use polylock_api::Mode::{Exclusive, Permits, Shared};

use super::{Demands, Fleet};
use crate::Fault::*;
use crate::LinkFault::{DropReplies, Reset};
use crate::suite::Need::{self, Link, Processes, Server};
use crate::suite::Scenario;

/// A scenario whose `body` drives a fleet, and whose history must have so many holds and faults.
macro_rules! scenario {
    ($name:literal, $shows:literal, [$($need:expr),*], $demands:expr, $body:path $(, $arg:expr)*) => {
        Scenario::new($name, $shows, |cx| {
            Box::pin(async move {
                let fleet = Fleet::new(&cx)?;
                let ran = $body(&cx, &fleet $(, $arg)*).await;
                fleet.judge(ran, $demands).await.map(drop)
            })
        })
        .needs(&[Processes $(, $need)*])
        .limit(LIMIT)
    };
}

/// A scenario of one fault on the servers.
macro_rules! fault {
    ($name:literal, $shows:literal, $fault:expr, $body:path) => {
        scenario!($name, $shows, [Server($fault)], UNDER_LOAD, $body, $fault)
    };
}

const LIMIT: Duration = Duration::from_secs(180);
const UNDER_LOAD: Demands = Demands::at_least(12, 1);
const TAKEOVER: Demands = Demands::at_least(2, 1);

/// The scenarios that need client processes. Each has its history [checked](super::check), and
/// reports those of these figures that it has:
///
/// | Figure | Meaning |
/// |---|---|
/// | `holds` | how many guards were granted |
/// | `holder-kept` | 1 if a lock that was held when the fault began was still held after it, else 0 |
/// | `takeover` | from the fault to the next grant of a lock that it cost its holder |
/// | `stall` | the longest time in which a busy name was not granted |
/// | `recovery` | from healing until every process and busy name had a grant |
/// | `hand-off-before`, `hand-off-after` | the median time from a release to the waiter's grant |
/// | `requests-before`, `requests-during` | requests to the servers in one lease |
pub const SCENARIOS: &[Scenario] = &[
    scenario!(
        "process-exclusion",
        "Writers, readers and permit holders in four processes never conflict, and lose no update.",
        [],
        Demands::at_least(clients::GRANTS, 0),
        clients::exclusion
    ),
    LIVE_HOLDER,
    scenario!(
        "crashed-holder",
        "The lock of a process that is killed passes on within the lease and two seconds.",
        [],
        TAKEOVER,
        clients::crashed_holder,
        Exclusive,
        Exclusive
    ),
    scenario!(
        "crashed-reader",
        "A writer gets in within the lease and two seconds of a reader's death.",
        [Need::Shared],
        TAKEOVER,
        clients::crashed_holder,
        Shared,
        Exclusive
    ),
    scenario!(
        "crashed-permit-holder",
        "The permits of a process that is killed come back within the lease and two seconds.",
        [Need::Permits],
        TAKEOVER,
        clients::crashed_holder,
        Permits { take: 2, of: 3 },
        Permits { take: 3, of: 3 }
    ),
    CRASHED_ACQUIRER,
    PAUSED_HOLDER,
    fault!(
        "leader-killed",
        "The leader dies under load: there is no second holder, and every client moves on.",
        KillLeader,
        servers::lose_member
    ),
    fault!(
        "leader-paused",
        "The leader freezes, is replaced and wakes up again: there is no second holder.",
        PauseLeader,
        servers::lose_member
    ),
    fault!(
        "leader-isolated",
        "A deposed leader that clients can still reach keeps no holder alive beside the new one's.",
        IsolateLeader,
        servers::lose_member
    ),
    fault!(
        "switchover",
        "The leader steps down and stays up: clients move, and hand-offs are as quick as before.",
        Switchover,
        servers::switchover
    ),
    fault!(
        "follower-killed",
        "Locks go on being granted while a follower is dead.",
        KillFollower,
        servers::lose_member
    ),
    fault!(
        "follower-paused",
        "Locks go on being granted while a follower is frozen.",
        PauseFollower,
        servers::lose_member
    ),
    fault!(
        "follower-isolated",
        "Clients of a member that is cut off from the majority move, and are granted.",
        IsolateFollower,
        servers::lose_member
    ),
    fault!(
        "rolling-restart",
        "Every server restarts in turn: there is no second holder, and renewal goes on afterwards.",
        RollingRestart,
        servers::rolling_restart
    ),
    fault!(
        "outage",
        "With the servers down, a holder is lost, a timed call ends on time and a waiter waits on.",
        Outage,
        servers::outage
    ),
    UNREPLICATED_FAILOVER,
    FLUSH,
    fault!(
        "eviction-volatile",
        "A server that evicts keys with a TTL takes no lock away.",
        EvictVolatile,
        storage::memory_pressure
    ),
    fault!(
        "eviction-all",
        "A server that evicts any key lets in no second holder.",
        EvictAll,
        storage::memory_pressure
    ),
    fault!(
        "memory-full",
        "A server that is out of memory still renews and releases a lock.",
        MemoryFull,
        storage::memory_pressure
    ),
    fault!(
        "slot-migration",
        "A contended lock's slot moves, with a halt half-way: one holder, and no storm of requests.",
        MigrateSlot,
        storage::slot_migration
    ),
    scenario!(
        "compaction",
        "A waiter is granted although the release that it waits for was compacted away.",
        [Server(Compact), Link(Reset)],
        UNDER_LOAD,
        storage::compaction
    ),
];

pub(crate) const LIVE_HOLDER: Scenario = scenario!(
    "live-holder",
    "A process keeps its lock for three leases, while another waits for it.",
    [],
    Demands::at_least(2, 0),
    clients::live_holder
);

pub(crate) const CRASHED_ACQUIRER: Scenario = scenario!(
    "crashed-acquirer",
    "A process that dies before it has the answer to its request leaves no lock behind.",
    [Link(DropReplies)],
    Demands::at_least(2, 2),
    clients::crashed_acquirer
);

pub(crate) const PAUSED_HOLDER: Scenario = scenario!(
    "paused-holder",
    "A holder that froze past its lease has its write fenced off, and cannot free its successor.",
    [],
    TAKEOVER,
    clients::paused_holder
);

pub(crate) const UNREPLICATED_FAILOVER: Scenario = scenario!(
    "unreplicated-failover",
    "The primary dies with a lock that no replica has: there is no second holder, and tokens rise.",
    [Server(StallReplication), Server(KillLeader)],
    Demands::at_least(UNDER_LOAD.holds, 2),
    servers::unreplicated_failover
);

pub(crate) const FLUSH: Scenario = fault!(
    "flush",
    "The server forgets all its data under load: there is no second holder, and tokens rise.",
    Flush,
    servers::lose_member
);
