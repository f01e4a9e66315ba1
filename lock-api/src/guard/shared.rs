//! A hold that is not its guard's alone: other guards of the owner, or a timer, can reach it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::{Guard, Holding, Lost};
use crate::{Error, ErrorKind, FencingToken, Name, Result, telemetry};

/// Keeps a lock until its last guard goes, or until its limit.
pub(crate) struct Shared {
    name: Name,
    token: FencingToken,
    /// `None` once the limit has struck.
    inner: Arc<Mutex<Option<Guard>>>,
    limit: OnceLock<Limit>,
}

struct Limit {
    at: Instant,
    timer: AbortHandle,
    /// Closes when the timer ends. An inner guard's hold goes on after that, and says nothing.
    struck: watch::Receiver<()>,
}

impl Shared {
    pub fn new(guard: Guard) -> Arc<Self> {
        let (name, token) = (guard.name.clone(), guard.token);
        let inner = Arc::new(Mutex::new(Some(guard)));
        Arc::new(Self { name, token, inner, limit: OnceLock::new() })
    }

    /// One more guard of this hold.
    pub fn guard(self: Arc<Self>) -> Guard {
        let (name, token) = (self.name.clone(), self.token);
        Guard { name, token, hold: Holding::Shared(self), _meter: None }
    }

    /// Drops the hold after `limit`, even if its guards are stuck in work that never ends.
    pub fn limit(&self, limit: Duration, backend: &'static str) {
        let Some(at) = Instant::now().checked_add(limit) else { return };
        let inner = Arc::downgrade(&self.inner);
        let (striking, struck) = watch::channel(());
        let timer = self.runtime().unwrap_or_else(Handle::current).spawn(async move {
            let _striking = striking;
            tokio::time::sleep_until(at).await;
            let guard = inner.upgrade().and_then(|inner| inner.lock().take());
            if let Some(guard) = guard.filter(Guard::is_held) {
                tracing::warn!(name = ?guard.name, token = %guard.token, "lost at max_hold");
                telemetry::count(telemetry::LOCKS_LOST, backend, 1);
            }
        });
        let _ = self.limit.set(Limit { at, timer: timer.abort_handle(), struck });
    }

    pub fn valid_for(&self) -> Duration {
        let valid = self.inner.lock().as_ref().map_or(Duration::ZERO, Guard::valid_for);
        self.time_left().map_or(valid, |left| left.min(valid))
    }

    pub fn lost(&self) -> Lost {
        let Some(lost) = self.inner.lock().as_ref().map(Guard::lost) else {
            return Box::pin(async {});
        };
        let Some(mut struck) = self.limit.get().map(|limit| limit.struck.clone()) else {
            return lost;
        };
        Box::pin(async move {
            tokio::select! {
                () = lost => {}
                _ = struck.changed() => {}
            }
        })
    }

    pub fn is_limited(&self) -> bool {
        self.limit.get().is_some()
    }

    pub fn runtime(&self) -> Option<Handle> {
        self.inner.lock().as_ref()?.runtime()
    }

    /// Gives up one guard's share. The last one frees the lock.
    pub async fn release(self: Arc<Self>) -> Result<()> {
        if self.time_left() == Some(Duration::ZERO) {
            return Err(Error::new(ErrorKind::Lost, "lost at max_hold, before it was released"));
        }
        let held = !self.valid_for().is_zero();
        match Arc::into_inner(self).and_then(|last| last.inner.lock().take()) {
            Some(guard) => guard.release().await,
            None if held => Ok(()),
            None => Err(Error::lost()),
        }
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.limit.get()?.at.saturating_duration_since(Instant::now()))
    }
}

impl Drop for Limit {
    fn drop(&mut self) {
        self.timer.abort();
    }
}
