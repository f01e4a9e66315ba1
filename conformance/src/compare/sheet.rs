//! The side-by-side tables, as both the terminal and the page show them.

use super::{Check, Comparison, Kind, Speed, Standing};
use crate::report::{Rate, Time};

/// A table with a row for each backend.
pub(crate) struct Sheet {
    pub title: &'static str,
    pub columns: &'static [Column],
    pub notes: Vec<String>,
}

pub(crate) struct Column {
    /// Two short lines.
    pub head: [&'static str; 2],
    pub cell: fn(&Standing) -> (String, Tone),
}

/// How a cell reads at a glance.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Tone {
    Good,
    Bad,
    /// A cost, which is no failure.
    Costly,
    Figure,
    Absent,
}

const GUARANTEES: &[Column] = &[
    Column { head: ["mutual", "exclusion"], cell: |it| check(it.exclusion, "-") },
    Column { head: ["in server", "faults"], cell: |it| check(it.server_faults, "-") },
    Column { head: ["", "re-entry"], cell: |it| check(it.reentrancy, "none") },
    Column { head: ["waiters", "in order"], cell: |it| check(it.order, "no") },
    Column { head: ["crash", "takeover"], cell: |it| figure(it.takeover.map(Time)) },
    Column { head: ["failover", "stall"], cell: |it| figure(it.stall.map(Time)) },
    Column { head: ["lock in a", "failover"], cell: survival },
];

const SPEED: &[Column] = &[
    Column { head: ["one caller:", "p50"], cell: |it| speed(it, |it| Time(it.solo.p50)) },
    Column { head: ["one caller:", "p99"], cell: |it| speed(it, |it| Time(it.solo.p99)) },
    Column { head: ["256 names:", "locks/s"], cell: |it| speed(it, |it| Rate(it.wide.rate)) },
    Column { head: ["256 names:", "p99"], cell: |it| speed(it, |it| Time(it.wide.p99)) },
    Column { head: ["one name:", "locks/s"], cell: |it| speed(it, |it| Rate(it.hot.rate)) },
    Column { head: ["one name:", "p99"], cell: |it| speed(it, |it| Time(it.hot.p99)) },
];

impl Comparison {
    pub(crate) fn sheets(&self) -> [Sheet; 2] {
        let any = |holds: fn(&Standing) -> bool| self.backends.iter().any(holds);
        let notes = |notes: &[(bool, &str)]| {
            notes.iter().filter(|(applies, _)| *applies).map(|(_, it)| it.to_string()).collect()
        };
        let leases = self.backends.iter().filter(|it| it.takeover.is_some()).map(|it| it.lease);
        let takeover = format!(
            "Takeover runs from killing a holder to the next grant. On a server it grows with the \
             lease, which was {} here and is 10 s by default.",
            Time(leases.fold(0.0, f64::max))
        );
        let guarantees = [
            (any(|it| it.server_faults != Check::Unsupported), FAULTS),
            (any(|it| it.takeover.is_some() && it.kind != Kind::Host), &takeover),
            (any(|it| it.stall.is_some()), STALL),
            (any(|it| it.kind == Kind::Naive), NAIVE),
            (true, "A dash means that this cannot happen to the backend, or was not tried on it."),
        ];
        let speed = [
            (true, LOADS),
            (any(|it| it.kind == Kind::Network), LOOPBACK),
            (self.machine.debug_build, "This is a debug build, which is many times slower."),
        ];
        [
            Sheet { title: "Guarantees", columns: GUARANTEES, notes: notes(&guarantees) },
            Sheet { title: "Speed", columns: SPEED, notes: notes(&speed) },
        ]
    }
}

const FAULTS: &str = "Server faults, each where it can happen: the leader is killed, is cut off, \
                      dies with writes that no replica has, or loses its data.";
const STALL: &str = "Stall is the longest time without a grant when the leader is killed. Sentinel \
                     and Cluster take it for dead after 1.5 s here, and polylock then waits one \
                     more lease there, until every old holder has stopped. etcd and ZooKeeper \
                     ran their faults on the default lease, which covers an election.";
const NAIVE: &str = "naive-redis is not polylock. It is the common SET NX PX lock, with renewal \
                     and a checked release, on Sentinel.";
const LOADS: &str = "The loads: one caller alone, 256 tasks with a name each, and 64 tasks of 4 \
                     clients on one name. p50 and p99 are waits for a grant.";
const LOOPBACK: &str = "Servers that were started here keep their stock durability, and share \
                        this machine's cores with the clients.";

fn check(check: Check, unsupported: &str) -> (String, Tone) {
    let (text, tone) = match check {
        Check::Unsupported => (unsupported, Tone::Absent),
        Check::Pass => ("pass", Tone::Good),
        Check::Fail => ("FAIL", Tone::Bad),
        Check::TwoHolders => ("TWO HOLDERS", Tone::Bad),
    };
    (text.into(), tone)
}

fn survival(backend: &Standing) -> (String, Tone) {
    match backend.survives {
        Some(true) => ("kept".into(), Tone::Good),
        Some(false) => ("lost".into(), Tone::Costly),
        None => figure(None::<Time>),
    }
}

fn speed<T: ToString>(backend: &Standing, pick: fn(Speed) -> T) -> (String, Tone) {
    backend.speed.map_or_else(|| check(Check::Fail, ""), |speed| figure(Some(pick(speed))))
}

fn figure(value: Option<impl ToString>) -> (String, Tone) {
    value.map_or(("-".into(), Tone::Absent), |value| (value.to_string(), Tone::Figure))
}
