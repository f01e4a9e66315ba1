//! How long the engine keeps trying, and how fast.

use std::time::Duration;

use tokio::time::Instant;

use crate::{ErrorKind, Result};

/// How long a caller who is not waiting for a lock rides out an outage.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

/// Pauses that double up to a bound that is small beside any lease.
pub(super) struct Backoff(Duration);

impl Backoff {
    const FIRST: Duration = Duration::from_millis(4);
    const LONGEST: Duration = Duration::from_millis(200);

    pub fn new() -> Self {
        Self(Self::FIRST)
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = Self::LONGEST.min(self.0 * 2);
    }
}

/// Calls again while the answer is `Unavailable`, for the few seconds that `connect` may take.
pub async fn patiently<T, F: Future<Output = Result<T>>>(call: impl FnMut() -> F) -> Result<T> {
    retry(PATIENCE, call).await
}

/// Calls again while the answer is `Unavailable`, starting no attempt after `patience`.
pub(super) async fn retry<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    mut call: impl FnMut() -> F,
) -> Result<T> {
    let (start, mut backoff) = (Instant::now(), Backoff::new());
    loop {
        match call().await {
            Err(e) if e.kind() == ErrorKind::Unavailable && start.elapsed() < patience => {}
            answer => return answer,
        }
        backoff.pause().await;
    }
}
