//! The runtime that blocking calls wait on.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use polylock_api::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Handle};
use tokio::task::coop;

/// It has no thread: whoever is blocked in a call drives it. Heartbeats do not depend on it.
#[derive(Clone, Debug)]
pub(super) struct Runtime(Arc<Owned>);

#[derive(Debug)]
struct Owned(Option<tokio::runtime::Runtime>);

impl Runtime {
    pub fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| {
            Error::new(ErrorKind::LimitExceeded, format!("cannot start a runtime: {error}"))
        })?;
        Ok(Self(Arc::new(Owned(Some(runtime)))))
    }

    pub fn block_on<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        match &self.0.0 {
            Some(runtime) if !in_async_code() => runtime.block_on(call),
            _ => {
                let message = "polylock::blocking was called from async code: use polylock::Locks \
                               there, or move the call into spawn_blocking";
                Err(Error::new(ErrorKind::InvalidRequest, message))
            }
        }
    }
}

/// A plain drop would panic if the last handle went inside async code.
impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// A thread of `spawn_blocking` has a runtime handle too. What tells them apart is that tokio gives
/// async code a budget of steps, below 256, and blocking code none.
fn in_async_code() -> bool {
    fn runs_out(steps: u8, cx: &mut Context<'_>) -> bool {
        match coop::poll_proceed(cx) {
            Poll::Pending => true,
            Poll::Ready(_given_back_on_drop) => steps > 0 && runs_out(steps - 1, cx),
        }
    }
    Handle::try_current().is_ok() && runs_out(u8::MAX, &mut Context::from_waker(Waker::noop()))
}
