//! The scenarios as the tests of a `cargo test` binary.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context as _, Result};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use super::{Outcome, Runner, Scenario, Target, Verdict};

/// Replays the random choices of an earlier test run.
const SEED: &str = "POLYLOCK_TEST_SEED";

/// Writes the `main` of a test binary in which each scenario is a test named `<name>::<scenario>`.
///
/// It takes the backend's name and an expression for its [`Subject`](crate::Subject), which may
/// use `.await` and `?`. A scenario that the subject cannot support is shown as ignored, with the
/// reason. The test needs `harness = false` in `Cargo.toml`, and fails with that advice without it.
///
/// ```no_run
/// use std::sync::Arc;
/// use polylock_api::{DistributedLock, Settings, async_trait};
/// # async fn connect(_: &str, _: &Settings) -> anyhow::Result<polylock_api::MemoryLock> {
/// #     Ok(polylock_api::MemoryLock::new())
/// # }
///
/// struct Postgres(String);
///
/// #[async_trait]
/// impl polylock_conformance::Subject for Postgres {
///     async fn connect(&self, settings: &Settings) -> anyhow::Result<Arc<dyn DistributedLock>> {
///         Ok(Arc::new(connect(&self.0, settings).await?))
///     }
/// }
///
/// polylock_conformance::tests!("postgres", Postgres(std::env::var("DATABASE_URL")?));
/// ```
#[macro_export]
macro_rules! tests {
    ($name:expr, $subject:expr $(,)?) => {
        fn main() -> ::std::process::ExitCode {
            let start = || async { ::std::result::Result::Ok($subject) };
            let targets = [$crate::suite::Target::new($name, start)];
            let scenarios = [&$crate::suite::scenarios(), $crate::suite::SERVER_FAULTS].concat();
            $crate::suite::run_as_tests(&targets, &scenarios, None)
        }

        // Only the standard harness keeps this function, and it would never call `main`.
        #[test]
        fn the_suite_runs() {
            ::std::panic!("set `harness = false` for this test in Cargo.toml");
        }
    };
}

/// Runs each scenario on each target as a test, taking the arguments that `cargo test` passes. A
/// target starts only if one of its tests is selected. See [`Runner::worker`] for `worker`.
pub fn run_as_tests(targets: &[Target], scenarios: &[Scenario], worker: Option<&str>) -> ExitCode {
    try_run(targets, scenarios, worker).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn try_run(targets: &[Target], scenarios: &[Scenario], worker: Option<&str>) -> Result<ExitCode> {
    let mut arguments = Arguments::from_args();
    let seed = match std::env::var(SEED) {
        Ok(seed) => seed.parse().with_context(|| format!("{SEED} is not a number: {seed:?}"))?,
        Err(_) => fastrand::u32(..).into(),
    };
    let mut runner = worker.into_iter().fold(Runner::new(seed), Runner::worker);
    if let Some(jobs) = arguments.test_threads.and_then(NonZeroUsize::new) {
        runner = runner.jobs(jobs);
    }
    // The runner decides what runs when. A test only waits for its verdict, so one thread will do.
    arguments.test_threads = Some(1);

    let (mut trials, mut plan, mut mail) = (Vec::new(), Vec::new(), HashMap::new());
    for target in targets {
        let mut chosen = Vec::new();
        for scenario in scenarios {
            let (name, (send, outcome)) =
                (test_name(target.name(), &scenario.name()), mpsc::channel());
            let trial = Trial::ignorable_test(&name, move || conclude(outcome.recv()?, seed));
            if !(arguments.list
                || arguments.is_filtered_out(&trial)
                || arguments.is_ignored(&trial))
            {
                chosen.push(*scenario);
                mail.insert(name, send);
            }
            trials.push(trial);
        }
        plan.extend((!chosen.is_empty()).then(|| (target.clone(), chosen)));
    }

    let runtime = tokio::runtime::Runtime::new().context("cannot start a runtime")?;
    let deliver = move |verdict: &Verdict| {
        if let Some(test) = mail.get(&test_name(&verdict.target, &verdict.scenario)) {
            let _ = test.send(verdict.outcome.clone());
        }
    };
    Ok(std::thread::scope(|scope| {
        scope.spawn(|| runtime.block_on(runner.run_plan(&plan, deliver)));
        libtest_mimic::run(&arguments, trials).exit_code()
    }))
}

fn test_name(target: &str, scenario: &str) -> String {
    format!("{target}::{scenario}")
}

fn conclude(outcome: Outcome, seed: u64) -> Result<Completion, Failed> {
    match outcome {
        Outcome::Pass => Ok(Completion::Completed),
        Outcome::Fail(reason) => Err(format!("{reason}\nto replay it, set {SEED}={seed}").into()),
        Outcome::Unsupported(reason) => Ok(Completion::ignored_with(reason)),
    }
}
