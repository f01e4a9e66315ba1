//! What a session does unasked: it listens for notices, and clears away after dead sessions.

use std::time::{Duration, Instant};

use polylock_api::{Error, ErrorKind, Result};
use tokio::time::sleep;

use super::RedisSession;
use crate::layout::queue_field;
use crate::reply::bytes;
use crate::scripts::SESSIONS;

const RETRY: Duration = Duration::from_millis(50);
/// How many queues one call unblocks.
const QUEUES: usize = 128;
/// How often a long sweep is broken off for the queues that this session waits in.
const UNBLOCK_EVERY: Duration = Duration::from_millis(500);

impl RedisSession {
    /// Passes on published notices until the session is lost.
    pub(super) async fn receive(&self) -> Error {
        loop {
            match self.place.subscribe(&self.field).await {
                Ok(mut messages) => {
                    // What was published before now is in the mail.
                    self.inbox.patrol_within(Duration::ZERO);
                    while let Some(message) = messages.recv().await {
                        self.inbox.deliver(&message);
                    }
                }
                Err(error) if error.kind() == ErrorKind::Lost => return error,
                Err(_) => sleep(RETRY).await,
            }
        }
    }

    /// Calls the shard whenever some session may have run out, until this one is lost. Redis has no
    /// timer that could do it.
    pub(super) async fn patrol(&self) -> Error {
        loop {
            self.inbox.patrol_is_due().await;
            match self.clear_away().await {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Lost => return error,
                Err(_) => self.inbox.patrol_within(RETRY * 4),
            }
        }
    }

    async fn clear_away(&self) -> Result<()> {
        let mut unblocked = None::<Instant>;
        while self.visit(&[]).await? {
            if unblocked.is_none_or(|at| at.elapsed() > UNBLOCK_EVERY) {
                let queues: Vec<_> = self.inbox.awaited_names().iter().map(queue_field).collect();
                for some in queues.chunks(QUEUES) {
                    self.visit(some).await?;
                }
                unblocked = Some(Instant::now());
            }
        }
        Ok(())
    }

    /// Unblocks `queues`, or with none sweeps a slice. Returns whether dead tickets are left.
    async fn visit(&self, queues: &[Vec<u8>]) -> Result<bool> {
        let arguments = ("patrol", &self.field, self.inbox.heard(), queues);
        let reply = self.place.call(&SESSIONS, arguments).await?;
        Ok(self.inbox.take_in(bytes(&reply).unwrap_or_default())?.littered)
    }
}
