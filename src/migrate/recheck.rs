//! When a client must read the records again, and how long a caller waits for that.

use std::time::Duration;

use parking_lot::RwLock;
use polylock_api::{Error, ErrorKind, Result, Wait};
use tokio::time::Instant;

/// The pause between attempts during an outage.
const RETRY: Duration = Duration::from_millis(200);

/// A read that has taken this long when the wait ends is put down to an outage.
const OVERDUE: Duration = Duration::from_millis(250);

/// What the records said, good until the client opens another session. A cut-over refuses while it
/// sees the client, so it can only get past one that has lost its session.
#[derive(Debug)]
pub(super) struct Known<T>(RwLock<Option<(u64, T)>>);

impl<T: Copy> Known<T> {
    pub fn new() -> Self {
        Self(RwLock::new(None))
    }

    pub fn get(&self, sessions: u64) -> Option<T> {
        self.0.read().filter(|&(then, _)| then == sessions).map(|(_, known)| known)
    }

    /// `sessions` must have been counted before the records were read.
    pub fn set(&self, sessions: u64, known: T) {
        *self.0.write() = Some((sessions, known));
    }
}

/// Reads as part of an acquisition, which rides out an outage for as long as it may wait.
pub(super) async fn within<T, F>(wait: Wait, read: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (start, mut outage) = (Instant::now(), None);
    let insist = async {
        loop {
            match read().await {
                Err(e) if e.kind() == ErrorKind::Unavailable && wait != Wait::No => {
                    outage = Some(e)
                }
                answer => return answer,
            }
            tokio::time::sleep(RETRY).await;
        }
    };
    let Wait::Until(end) = wait else { return insist.await };
    let answer = tokio::time::timeout_at(end, insist).await;
    answer.unwrap_or_else(|_| {
        let kind =
            if start.elapsed() < OVERDUE { ErrorKind::Timeout } else { ErrorKind::Unavailable };
        let message = "the wait ran out before the migration record was read";
        Err(outage.unwrap_or_else(|| Error::new(kind, message)))
    })
}
