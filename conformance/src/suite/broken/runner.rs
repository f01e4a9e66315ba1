//! What the runner makes of scenarios and targets that go wrong.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use async_trait::async_trait;
use polylock_api::{DistributedLock, MemoryLock, Settings};

use super::lock::{Broken, Flaw};
use crate::suite::{Context, Need, Outcome, Results, Runner, Scenario, Tally, Target};
use crate::{Fault, Subject};

const PASSES: Scenario = Scenario::new("passes", "It <passes>.", |cx| {
    cx.measure("holds", 3);
    Box::pin(async { Ok(()) })
});

async fn mixed() -> Results {
    let scenarios = [
        PASSES,
        Scenario::new("fails", "", |_| Box::pin(async { bail!("two \u{1b}[2J<holders>") })),
        Scenario::new("panics", "", |_| Box::pin(async { panic!("on purpose") })),
        Scenario::new("hangs", "", |_| Box::pin(std::future::pending())).limit(Duration::ZERO),
        Scenario::new("needs", "", |_| unreachable!()).needs(&[Need::Server(Fault::Flush)]),
    ];
    let targets = [
        Target::new("sound", || async { Ok(Broken::new(Flaw::None)) }),
        Target::new("missing", || async { Err::<Broken, _>(anyhow!("no such server")) }),
    ];
    Runner::new(7).run(&targets, &scenarios, |_| ()).await
}

#[tokio::test]
async fn only_a_scenario_that_ran_and_held_passes() {
    let results = mixed().await;
    let outcomes = |target| results.on(target).map(|it| it.outcome.clone()).collect::<Vec<_>>();
    let fail = |reason: &str| Outcome::Fail(reason.into());
    let sound = [
        Outcome::Pass,
        fail("two \u{1b}[2J<holders>"),
        fail("it panicked: on purpose"),
        fail("it did not end within 0ns"),
        Outcome::Unsupported("the target offers no server fault Flush".into()),
    ];
    assert_eq!(outcomes("sound"), sound);
    assert_eq!(outcomes("missing"), vec![fail("the target did not start: no such server"); 5]);
    assert_eq!(results.tally(), Tally { passed: 1, failed: 8, unsupported: 1 });
}

#[tokio::test]
async fn json_has_outcomes_reasons_and_evidence() {
    let json = serde_json::to_value(mixed().await).unwrap();
    let (pass, unsupported) = (&json["results"][0], &json["results"][4]);
    assert_eq!((&json["seed"], &json["targets"][0]["server"]), (&7.into(), &().into()));
    assert_eq!([&pass["target"], &pass["scenario"], &pass["outcome"]], ["sound", "passes", "pass"]);
    assert_eq!(pass["shows"], "It <passes>.");
    assert_eq!(pass["measurements"]["holds"]["count"], 3);
    assert_eq!(unsupported["outcome"], "unsupported");
    assert_eq!(unsupported["reason"], "the target offers no server fault Flush");
}

#[cfg(feature = "tool")]
#[tokio::test]
async fn the_table_and_junit_give_every_reason_as_plain_text() {
    let results = mixed().await;
    let (table, junit) = (results.to_string(), results.to_junit().unwrap());
    for line in ["(1) Unsupported: the target offers no server", "FAIL missing: 5", "with seed 7"] {
        assert!(table.contains(line), "{table}");
    }
    for part in [r#"tests="10" skipped="1" failures="8""#, "&lt;holders&gt;", "server fault Flush"]
    {
        assert!(junit.contains(part), "{junit}");
    }
    assert!(!table.contains('\u{1b}') && !junit.contains('\u{1b}'));
}

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static STARTED: AtomicUsize = AtomicUsize::new(0);
static HEALED: AtomicUsize = AtomicUsize::new(0);

struct Fragile;

#[async_trait]
impl Subject for Fragile {
    async fn connect(&self, _: &Settings) -> Result<Arc<dyn DistributedLock>> {
        Ok(Arc::new(MemoryLock::new()))
    }

    fn faults(&self) -> &[Fault] {
        &[Fault::Outage]
    }

    async fn heal(&self) -> Result<()> {
        HEALED.fetch_add(1, SeqCst);
        Ok(())
    }
}

/// Fails if it had company.
async fn wants_to_be_alone(_: Context) -> Result<()> {
    let (before, number) = (RUNNING.fetch_add(1, SeqCst), STARTED.fetch_add(1, SeqCst));
    tokio::time::sleep(Duration::from_millis(500)).await;
    RUNNING.fetch_sub(1, SeqCst);
    ensure!(before == 0 && STARTED.load(SeqCst) == number + 1, "it had company");
    Ok(())
}

#[tokio::test]
async fn those_that_break_servers_run_alone_and_are_healed_after() {
    let shares = Scenario::new("shares", "", |cx| Box::pin(wants_to_be_alone(cx)));
    let breaks = shares.needs(&[Need::Server(Fault::Outage)]);
    let target = Target::new("fragile", || async { Ok(Fragile) });
    let results = Runner::new(7).run(&[target], &[breaks, shares, breaks, shares], |_| ()).await;
    let outcomes: Vec<_> = results.results.iter().map(|it| it.outcome.as_str()).collect();
    assert_eq!(outcomes, ["pass", "fail", "pass", "fail"]);
    assert_eq!(HEALED.load(SeqCst), 2);
}
