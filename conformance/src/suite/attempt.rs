//! One scenario on one subject, on a runtime of its own.
//!
//! So a scenario that blocks its threads stalls no other, and no task that it spawned outlives it.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinError;
use tokio::time::timeout;

use super::{Context, Evidence, Scenario};

/// Runs `scenario`, then heals what it broke.
pub(super) async fn attempt(scenario: Scenario, cx: Context) -> (Result<()>, Duration, Evidence) {
    let runtime = match Stage::new() {
        Ok(runtime) => runtime,
        Err(error) => return (Err(error), Duration::ZERO, Evidence::default()),
    };
    let mut result = runtime.run(scenario.limit, (scenario.body)(cx.clone())).await;
    let time = cx.now();
    if scenario.breaks_servers() {
        result = result.and(cx.heal().await);
    }
    (result, time, cx.finish().await)
}

/// A runtime that may be dropped inside another, whatever its tasks are doing.
struct Stage(Option<Runtime>);

impl Stage {
    fn new() -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build();
        Ok(Self(Some(runtime.context("cannot start the scenario's threads")?)))
    }

    async fn run(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<()> {
        let mut task = self.0.as_ref().context("the runtime is gone")?.spawn(work);
        let ended = timeout(limit, &mut task).await;
        task.abort();
        ended.map_err(|_| anyhow!("it did not end within {limit:?}"))?.map_err(panicked)?
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

pub(super) fn panicked(error: JoinError) -> anyhow::Error {
    let Ok(panic) = error.try_into_panic() else { return anyhow!("it was cancelled") };
    let text = panic.downcast_ref::<String>().map(String::as_str);
    anyhow!("it panicked: {}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("?"))
}
