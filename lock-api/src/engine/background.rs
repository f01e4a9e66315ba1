//! The runtime that a client has to itself, so that heartbeats go on when the application's blocks.

use std::sync::Arc;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::{Error, ErrorKind, Result};

/// A runtime, which stops with every task and socket on it when the last clone of this is dropped.
#[derive(Clone)]
pub(crate) struct Background {
    handle: Handle,
    _running: Option<Arc<oneshot::Sender<()>>>,
}

impl Background {
    /// Starts one on a new thread.
    pub fn start() -> Result<Self> {
        let (running, stopped) = oneshot::channel();
        let spawn = || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            // A runtime may not be dropped inside another, as it would be if the thread failed.
            let runtime = Detached(Some(runtime));
            std::thread::Builder::new().name("polylock".into()).spawn(|| runtime.run(stopped))?;
            Ok(handle)
        };
        let handle = spawn().map_err(|error: std::io::Error| {
            let message = format!("cannot start the client's thread: {error}");
            Error::new(ErrorKind::LimitExceeded, message).with_source(error)
        })?;
        Ok(Self { handle, _running: Some(Arc::new(running)) })
    }

    /// Borrows a runtime that somebody else runs.
    pub fn on(handle: Handle) -> Self {
        Self { handle, _running: None }
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Runs `call` there. Dropping the future drops the call.
    pub async fn run<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let mut task = Aborting(self.handle.spawn(call));
        (&mut task.0).await.unwrap_or_else(|error| match error.try_into_panic() {
            Ok(_) => Err(Error::new(ErrorKind::Backend, "the store panicked")),
            Err(_) => Err(Error::closed()),
        })
    }
}

/// A runtime that does not wait for its blocking tasks, such as a stuck name lookup, when dropped.
struct Detached(Option<tokio::runtime::Runtime>);

impl Detached {
    fn run(self, until: impl Future) {
        self.0.as_ref().map(|runtime| runtime.block_on(until));
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

struct Aborting<T>(JoinHandle<T>);

impl<T> Drop for Aborting<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
