//! One connection to one member. Requests go out in the order of the calls, without waiting for
//! replies, and the server carries them out in that order.
//!
//! A client's task outlives its handles while it is disconnected. It would take the session back
//! from its successor, and then send what had been left with it. So the task is not spawned, but
//! taken through the client's hook for runtimes and polled here. Dropping it hangs up and leaves the
//! session open. Polling it after the last handle has gone closes the session.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use parking_lot::Mutex;
use polylock_api::{Error, ErrorKind, Result};
use spawns_core::{Spawn, Task};
use tokio::sync::{SetOnce, oneshot};
use zookeeper_client::{Client, SessionInfo, SessionState};

use super::code::{Code, Read, explain, is_refusal, malformed};

/// A reply to come. The outer error is the connection's, and leaves the outcome unknown.
pub(crate) type Pending<'a, T> = BoxFuture<'a, Result<Read<T>>>;

/// Dropping it hangs up, and leaves the session open.
pub(crate) struct Connection {
    pub(super) client: Client,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Why no more may be sent.
    failure: SetOnce<Error>,
    /// Whoever wants the session closed, and waits to hear how that went.
    closer: Mutex<Option<oneshot::Sender<SessionState>>>,
}

/// Receives the task that a client spawns once it has connected.
#[derive(Default)]
struct Spawned(Mutex<Option<Task>>);

impl Spawn for Spawned {
    fn spawn(&self, task: Task) {
        *self.0.lock() = Some(task);
    }
}

impl Connection {
    /// Takes over the client that `connect` makes.
    pub(super) async fn start(connect: impl Future<Output = Read<Client>>) -> Read<Self> {
        let (spawned, mut connect) = (Spawned::default(), pin!(contain(connect)));
        let connected = poll_fn(|context| {
            let _scope = spawns_core::enter(&spawned);
            connect.as_mut().poll(context)
        });
        let client = connected.await?;
        let untamed = || Code::UnexpectedError("the client has spawned its task elsewhere".into());
        let (task, shared) = (spawned.0.into_inner().ok_or_else(untamed)?, Arc::default());
        tokio::spawn(drive(task, client.clone(), Arc::clone(&shared)));
        Ok(Self { client, shared })
    }

    /// What resumes the session on another connection.
    pub fn session(&self) -> &SessionInfo {
        self.client.session()
    }

    /// The negotiated session timeout.
    pub fn lease(&self) -> Duration {
        self.client.session_timeout()
    }

    /// Queues the request now, whether or not the reply is ever awaited.
    pub fn send<'a, T, F>(&'a self, request: impl FnOnce(&'a Client) -> F) -> Pending<'a, T>
    where
        T: Send + 'a,
        F: Future<Output = Read<T>> + Send + 'a,
    {
        if let Some(failure) = self.failure() {
            return ready(Err(failure)).boxed();
        }
        let sort = |reply| match reply {
            Err(code) if !is_refusal(&code) => Err(self.fail(code)),
            reply => Ok(reply),
        };
        contain(request(&self.client)).map(sort).boxed()
    }

    /// Waits for a watch to fire, unless the connection ends first.
    ///
    /// A watcher panics if it is polled after its client's task has gone. The failure is set by
    /// then, as both run on the engine's one thread, so every watcher is awaited through this.
    pub async fn watch<T>(&self, fired: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            failure = self.shared.failure.wait() => Err(failure.clone()),
            event = fired => Ok(event),
        }
    }

    pub fn failure(&self) -> Option<Error> {
        self.shared.failure.get().cloned()
    }

    /// Gives the connection up, so that the session moves to another member.
    pub fn abandon(&self, cause: Error) {
        let _ = self.shared.failure.set(cause);
    }

    /// Ends the session, once those who share the connection have let go of it. Their calls fail.
    pub async fn close(self: Arc<Self>) -> Result<()> {
        let (closer, closed) = oneshot::channel();
        *self.shared.closer.lock() = Some(closer);
        self.abandon(Error::new(ErrorKind::Unavailable, "the session is closing"));
        drop(self);
        match closed.await {
            Ok(SessionState::Closed | SessionState::Expired) => Ok(()),
            _ => Err(explain(Code::ConnectionLoss)),
        }
    }

    /// Gives the connection up over a request that failed, and returns the most telling cause.
    fn fail(&self, code: Code) -> Error {
        // Only requests hear how the socket failed. Other errors may just follow from a hang-up.
        let (is_original, error) = (matches!(code, Code::Custom(_)), explain(code));
        self.abandon(error.clone());
        self.failure().filter(|_| !is_original).unwrap_or(error)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.abandon(explain(Code::ConnectionLoss));
    }
}

/// Runs the client's task for one connection. While `handle` lives, it cannot close the session.
async fn drive(task: Task, handle: Client, shared: Arc<Shared>) {
    let mut states = handle.state_watcher();
    let mut served = pin!(async {
        tokio::select! {
            biased;
            () = Box::into_pin(task.future) => states.peek_state(),
            state = states.changed() => state,
        }
    });
    tokio::select! {
        biased;
        _ = shared.failure.wait() => {}
        state = &mut served => {
            let _ = shared.failure.set(explain(match state {
                SessionState::Expired => Code::SessionExpired,
                SessionState::AuthFailed => Code::AuthFailed,
                _ => Code::ConnectionLoss,
            }));
            return;
        }
    }
    let Some(closer) = shared.closer.lock().take() else { return };
    drop(handle);
    let _ = closer.send(served.await);
}

/// Keeps a panic of the client over a reply from the engine's task.
async fn contain<T>(call: impl Future<Output = Read<T>>) -> Read<T> {
    AssertUnwindSafe(call).catch_unwind().await.unwrap_or_else(|_| Err(malformed()))
}
