//! Waiting for the lock.

use std::io::{self, IsTerminal};
use std::time::Duration;

use polylock::{Guard, Locks, Result};

use super::nesting;
use crate::args::Run;
use crate::output::say;
use crate::status::describe;

/// A shorter wait is not worth a line, nor the round trip that finds out whom it is for.
const NOTICEABLE: Duration = Duration::from_millis(300);

/// The grant, or `Timeout` if the lock stayed busy.
pub async fn wait(locks: &Locks, run: &Run) -> Result<Guard> {
    nesting::refuse_own(locks, &run.name).await?;
    let mut acquire = locks.acquire(&run.name, run.mode());
    if let Some(patience) = run.patience() {
        acquire = acquire.timeout(patience);
    }
    let mut acquire = acquire.into_future();
    if io::stderr().is_terminal() && run.patience() != Some(Duration::ZERO) {
        tokio::select! {
            biased;
            guard = &mut acquire => return guard,
            () = announce(locks, &run.name) => {}
        }
    }
    acquire.await
}

async fn announce(locks: &Locks, name: &str) {
    tokio::time::sleep(NOTICEABLE).await;
    let holders = locks.status(name).await.map(|status| status.holders).unwrap_or_default();
    let whom = match &holders[..] {
        [] => String::new(),
        [only] => format!(", held by {}", describe(only)),
        [first, rest @ ..] => format!(", held by {} and {} more", describe(first), rest.len()),
    };
    say(format_args!("waiting for {name:?}{whom}"));
}
