//! Made-up figures for the tests of reports.

use std::time::Duration;

use polylock_api::{FencingToken, Mode};

use super::standing::{FAILOVER, Pace};
use super::{Comparison, Kind, Speed, Standing, advice};
use crate::Fault;
use crate::report::Machine;
use crate::suite::{
    Disturbance, Evidence, FaultSpan, HoldEnd, HoldSpan, Outcome, Results, Tested, Timeline,
    Verdict,
};

pub fn hold(name: &str, mode: Mode, from: u64, to: u64) -> HoldSpan {
    HoldSpan {
        holder: format!("{name}{from}"),
        name: name.into(),
        mode,
        token: FencingToken::new(from + 1).expect("this is a small token"),
        from: Duration::from_secs(from),
        to: Duration::from_secs(to),
        end: HoldEnd::Lost,
    }
}

/// A backend on which nothing has failed.
pub fn standing(name: &str, kind: Kind, rate: f64) -> Standing {
    Standing::new(kind, &tested(name), &results(Vec::new()), Ok(speed(rate)))
}

/// One of ours and the naive lock in a failover, with `text` wherever text comes from outside.
pub fn comparison(text: &str) -> Comparison {
    let verdict = |target: &str, outcome, second| {
        let holds = vec![hold(text, Mode::Exclusive, 0, 5), hold(text, Mode::Exclusive, second, 9)];
        let fault = Disturbance::Server(Fault::KillLeader);
        let faults = vec![FaultSpan { fault, from: Duration::from_secs(1), to: None }];
        Verdict {
            target: format!("{target}{text}"),
            scenario: FAILOVER.into(),
            shows: text.into(),
            outcome,
            time: Duration::from_secs(9),
            evidence: Evidence { timeline: Timeline { holds, faults }, ..Evidence::default() },
        }
    };
    let results = results(vec![
        verdict("ours", Outcome::Pass, 5),
        verdict("naive", Outcome::Fail(text.into()), 3),
        verdict("idle", Outcome::Unsupported(text.into()), 5),
    ]);
    let kinds = [Kind::Network, Kind::Naive, Kind::Remote];
    let speeds = [Ok(speed(1e4)), Ok(speed(0.0)), Err(anyhow::anyhow!("{text}"))];
    let backends: Vec<_> = (results.targets.iter().zip(kinds).zip(speeds))
        .map(|((tested, kind), speed)| Standing::new(kind, tested, &results, speed))
        .collect();
    let machine = Machine { cpu: text.into(), system: text.into(), ..Machine::this() };
    Comparison { machine, advice: advice::from(&backends), backends, results }
}

fn speed(rate: f64) -> Speed {
    let pace = Pace { rate, p50: rate / 1e7, p99: rate / 1e6 };
    Speed { solo: pace, wide: pace, hot: pace }
}

fn tested(name: &str) -> Tested {
    Tested { name: name.into(), server: Some(name.into()), lease: Duration::from_secs(2) }
}

fn results(results: Vec<Verdict>) -> Results {
    let targets = results.iter().map(|verdict| tested(&verdict.target)).collect();
    Results { seed: 7, time: Duration::from_secs(9), targets, results }
}
