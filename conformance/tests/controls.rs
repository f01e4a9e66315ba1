//! The suite fails locks that are known to be wrong, and each for its own reason.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use polylock_conformance::Subject;
use polylock_conformance::controls::{Control, Flaw, NaiveSubject};
use polylock_conformance::history::Violation;
use polylock_conformance::soak::Soak;
use polylock_conformance::suite::{Context, Outcome, Runner, Scenario, Verdict};
use polylock_conformance::targets::Target;

fn binary() -> PathBuf {
    std::env::var_os("CARGO_BIN_EXE_polylock-conformance").expect("cargo runs this").into()
}

async fn run(subject: Arc<dyn Subject>, scenario: Scenario) -> Verdict {
    Runner::new(1).worker(binary()).run_one("control", subject, scenario).await
}

/// Checks the reason, and removes the history that it names.
fn assert_fails(verdict: &Verdict, start: &str) -> Result<()> {
    let Outcome::Fail(reason) = &verdict.outcome else { panic!("it did not fail: {verdict}") };
    assert!(reason.starts_with(start), "it failed for another reason: {reason}");
    let (_, history) = reason.rsplit_once("the history is in ").context("no history was saved")?;
    Ok(std::fs::remove_file(history)?)
}

/// The same lock without the flaw passes, so the flaw is what the scenario sees.
async fn flaw_is_caught(flaw: Flaw, reason: &str) -> Result<()> {
    let control = Control::Flawed(flaw);
    let testbed = control.target().start().await?;
    let (flawed, sound) = tokio::join!(
        run(control.subject(testbed.clone()), control.scenario()),
        run(Arc::new(NaiveSubject::new(testbed, None)), control.scenario()),
    );
    assert_eq!(sound.outcome, Outcome::Pass);
    assert_fails(&flawed, reason)
}

async fn failover_gives_two_holders(control: Control) -> Result<()> {
    let verdict = run(control.subject(control.target().start().await?), control.scenario()).await;
    assert_fails(&verdict, "two holders")?;
    let holds = &verdict.evidence.timeline.holds;
    let stock = || holds.iter().filter(|hold| hold.name == "stock");
    let first = stock().min_by_key(|hold| hold.from).context("the timeline has no holder")?;
    let beside = stock().any(|hold| hold.holder != first.holder && hold.from < first.to);
    assert!(beside, "the timeline shows no second holder beside {first:?}");
    Ok(())
}

#[tokio::test]
async fn setnx_then_expire_leaves_an_orphan() -> Result<()> {
    flaw_is_caught(Flaw::SeparateExpire, "a dead process still had the lock").await
}

#[tokio::test]
async fn release_by_del_frees_the_successors_lock() -> Result<()> {
    flaw_is_caught(Flaw::PlainDelete, "two holders on \"stock\": successor").await
}

#[tokio::test]
async fn without_renewal_a_live_holder_loses_its_lock() -> Result<()> {
    flaw_is_caught(Flaw::NoRenewal, "a live holder lost the lock").await
}

#[tokio::test]
async fn the_naive_lock_has_two_holders_after_a_failover() -> Result<()> {
    failover_gives_two_holders(Control::NaiveFailover).await
}

#[tokio::test]
async fn our_lock_without_a_grace_has_two_holders_after_a_failover() -> Result<()> {
    failover_gives_two_holders(Control::NoGrace).await
}

#[tokio::test]
async fn a_soak_of_the_naive_lock_fails_and_saves_its_history() -> Result<()> {
    let subject = Arc::new(NaiveSubject::new(Target::Redis.start().await?, None));
    let cx = Context::new(subject, 1, Some(binary()));
    let soak = Soak { duration: Duration::from_secs(60), faults: 8, lease: Duration::from_secs(1) };
    let failure = soak.run(&cx, |_| ()).await?.failure.context("the soak passed")?;

    let fell = |it: &Violation| matches!(it, Violation::TokenOrder { .. });
    assert!(failure.findings.violations.iter().any(fell), "{failure}");
    let history = std::fs::read_to_string(&failure.history)?;
    assert!(history.contains(r#""event":"granted""#) && history.contains(r#""event":"injected""#));
    Ok(std::fs::remove_file(&failure.history)?)
}

#[test]
fn a_soak_of_a_sound_lock_passes_and_prints_its_counts() -> Result<()> {
    let arguments = ["soak", "--target", "file", "--seed", "1", "--faults", "4"];
    let output = std::process::Command::new(binary()).args(arguments).output()?;
    let printed = String::from_utf8(output.stdout)?;
    assert!(output.status.success(), "{printed}");
    for line in ["2  kill-client", "2  pause-client", "4  faults in", "0  violations"] {
        assert!(printed.contains(line), "no {line:?} in {printed}");
    }
    Ok(())
}
