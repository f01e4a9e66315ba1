//! Proof that a lock is held.

mod held;
mod quorum;
mod set;
mod shared;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::runtime::Handle;

pub use self::held::{Held, finish};
pub use self::quorum::Quorum;
pub use self::set::{Guards, Tokens};
pub(crate) use self::shared::Shared;
use crate::telemetry::HoldMeter;
use crate::{FencingToken, Name, Result};

/// The future of [`Guard::lost`].
pub type Lost = Pin<Box<dyn Future<Output = ()> + Send + 'static>>;

/// A backend's side of a [`Guard`]. Dropping it must free the lock without blocking or panicking,
/// on any thread, inside a runtime or not.
#[async_trait]
pub trait Hold: Send + Sync + 'static {
    /// How much longer nobody else can be granted. Once zero, always zero. Does no I/O.
    ///
    /// An answer stands until the hold is given up, even if a later one is zero before its time.
    fn valid_for(&self) -> Duration;

    /// Resolves when the hold is over, whether lost, released or dropped.
    fn lost(&self) -> Lost;

    /// Frees the lock, and fails with `Lost` if it was lost first. If the future is dropped, the
    /// lock is freed all the same.
    async fn release(self: Box<Self>) -> Result<()>;

    /// A runtime that goes on when the application's is blocked, to time `max_hold` on.
    fn runtime(&self) -> Option<Handle> {
        None
    }
}

/// A held lock. It is renewed until it is released or dropped, and keeps its client alive.
///
/// A lock can be lost while its guard exists: when the backend stays out of reach for a lease, or
/// at `max_hold`. Either way the guard knows before anyone else can be granted.
///
/// ```
/// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
/// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
/// # async fn rebuild(_: polylock_api::FencingToken) {}
/// let guard = locks.lock("index").await?;
/// assert!(guard.is_held() && !guard.valid_for().is_zero());
/// tokio::select! {
///     () = rebuild(guard.token()) => {}
///     () = guard.lost() => eprintln!("lost {}, so stopped half-way", guard.name()),
/// }
/// guard.release().await
/// # }
/// ```
#[must_use = "dropping a guard releases its lock"]
pub struct Guard {
    name: Name,
    token: FencingToken,
    hold: Holding,
    _meter: Option<HoldMeter>,
}

enum Holding {
    Alone(Box<dyn Hold>),
    Shared(Arc<Shared>),
}

impl Guard {
    /// Wraps a backend's hold.
    pub fn new(name: Name, token: FencingToken, hold: impl Hold) -> Self {
        Self { name, token, hold: Holding::Alone(Box::new(hold)), _meter: None }
    }

    /// The same hold under another token, for a backend that wraps others.
    pub fn with_token(self, token: FencingToken) -> Self {
        Self { token, ..self }
    }

    /// The lock.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of this grant, to send with each write that the lock protects.
    pub fn token(&self) -> FencingToken {
        self.token
    }

    /// Whether the lock is still held, by the local clock and with no I/O. Lost is final.
    pub fn is_held(&self) -> bool {
        !self.valid_for().is_zero()
    }

    /// How long the lock is safe if no more heartbeats get through. Zero once it is lost.
    pub fn valid_for(&self) -> Duration {
        match &self.hold {
            Holding::Alone(hold) => hold.valid_for(),
            Holding::Shared(shared) => shared.valid_for(),
        }
    }

    /// Resolves when the lock is lost or given up. The future does not borrow the guard, and
    /// dropping it does nothing.
    pub fn lost(&self) -> Lost {
        match &self.hold {
            Holding::Alone(hold) => hold.lost(),
            Holding::Shared(shared) => shared.lost(),
        }
    }

    /// Frees the lock, and waits for the backend to confirm. Dropping the guard frees it too, but
    /// in the background, which a process that exits at once cuts short.
    ///
    /// `Lost` means that the lock was lost first. `Unavailable` means that the backend has not
    /// confirmed yet: the release is sent until it does, or until the lease runs out.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future is the same as dropping the guard.
    pub async fn release(self) -> Result<()> {
        let released = match self.hold {
            Holding::Alone(hold) => hold.release().await,
            Holding::Shared(shared) => Box::pin(shared.release()).await,
        };
        tracing::debug!(name = ?self.name, token = %self.token, ok = released.is_ok(), "released");
        released.map_err(|error| error.with_name(&self.name))
    }

    /// Steps down as leader: [`release`](Self::release) by an election's name for it.
    pub async fn resign(self) -> Result<()> {
        self.release().await
    }

    /// See [`Hold::runtime`].
    pub fn runtime(&self) -> Option<Handle> {
        match &self.hold {
            Holding::Alone(hold) => hold.runtime(),
            Holding::Shared(shared) => shared.runtime(),
        }
    }

    pub(crate) fn lock_name(&self) -> &Name {
        &self.name
    }

    pub(crate) fn metered(self, backend: &'static str) -> Self {
        Self { _meter: Some(HoldMeter::start(backend)), ..self }
    }

    /// Loses the lock after `limit`. On an owner's outermost guard, that ends the inner ones too.
    pub(crate) fn limited(self, limit: Duration, backend: &'static str) -> Self {
        let shared = match self.hold {
            Holding::Shared(shared) if Arc::strong_count(&shared) == 1 && !shared.is_limited() => {
                shared
            }
            _ => Shared::new(self),
        };
        shared.limit(limit, backend);
        shared.guard()
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard")
            .field("name", &self.name)
            .field("token", &self.token.get())
            .field("held", &self.is_held())
            .finish()
    }
}
