//! The reference store: queues in this process, with faults at the test's command.

mod client;
mod clock;
mod queues;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;

pub use self::client::MemoryClient;
use self::queues::Queues;
use crate::engine::Background;
use crate::store::Clock;
use crate::{Client, Engine, Result, Settings};

/// A lock for tests, with handles to make it fail. It excludes nobody outside this process.
///
/// It runs on the runtime that it was made in and follows tokio's paused clock, so a test of what
/// happens after a lease takes no real time.
///
/// ```
/// use polylock_api::{Locks, MemoryStore};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> polylock_api::Result<()> {
/// let store = MemoryStore::new();
/// let (ours, theirs) = (store.client(), store.client());
/// let guard = Locks::new(ours.clone()).lock("job").await?;
///
/// ours.disconnect();
/// let next = Locks::new(theirs).lock("job").await?;
/// assert!(!guard.is_held() && next.token() > guard.token());
/// # Ok(()) }
/// ```
pub type MemoryLock = Engine<MemoryClient>;

impl MemoryLock {
    /// The first client of a new store with the default settings.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn new() -> Self {
        MemoryStore::new().client()
    }

    /// Cuts this client off. Its guards are lost within a lease, and then its locks pass on.
    pub fn disconnect(&self) {
        self.store().set_connected(false);
    }

    /// Undoes [`disconnect`](Self::disconnect). Within a lease, nothing has been lost.
    pub fn reconnect(&self) {
        self.store().set_connected(true);
    }

    /// Ends this client's session now: its guards are lost, its locks pass on, its waiters join
    /// again at the back.
    pub fn expire(&self) {
        self.store().expire();
    }
}

impl Default for MemoryLock {
    fn default() -> Self {
        Self::new()
    }
}

/// One namespace of queues, which hands out clients. See [`MemoryLock`] for an example.
#[derive(Clone)]
pub struct MemoryStore(Arc<Server>);

struct Server {
    queues: Mutex<Queues>,
    /// Wakes observers after each change to the queues.
    changed: Notify,
    clock: Clock,
    runtime: Handle,
    settings: Settings,
}

impl MemoryStore {
    /// An empty store whose clients have the default settings.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn new() -> Self {
        Self::start(Settings::default())
    }

    /// An empty store whose clients have the lease, and the rest, of `settings`.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn with_settings(settings: Settings) -> Result<Self> {
        settings.validate()?;
        Ok(Self::start(settings))
    }

    /// One more client, with a session of its own.
    pub fn client(&self) -> MemoryLock {
        self.client_as(self.0.settings.client.clone())
    }

    /// Like [`client`](Self::client), for one that stands for another process.
    pub fn client_as(&self, client: Client) -> MemoryLock {
        let settings = Settings { client, ..self.0.settings.clone() };
        let client = MemoryClient::new(self.clone(), &settings);
        Engine::start(client, Background::on(self.0.runtime.clone()), &settings)
    }

    fn start(settings: Settings) -> Self {
        let tick = settings.lease / 20;
        let store = Self(Arc::new(Server {
            queues: Mutex::default(),
            changed: Notify::new(),
            clock: clock::steady(tick * 2),
            runtime: Handle::current(),
            settings,
        }));
        tokio::spawn(Self::reap(Arc::downgrade(&store.0), tick));
        store
    }

    /// Looks for expired sessions, which also keeps the clock going.
    async fn reap(server: std::sync::Weak<Server>, tick: Duration) {
        while let Some(server) = server.upgrade() {
            Self(server).with(|_| ());
            tokio::time::sleep(tick).await;
        }
    }

    /// Works on the queues as they are now.
    fn with<T>(&self, work: impl FnOnce(&mut Queues) -> T) -> T {
        let mut queues = self.0.queues.lock();
        let before = queues.position();
        queues.advance(self.0.clock.now());
        let result = work(&mut queues);
        if queues.position() != before {
            self.0.changed.notify_waiters();
        }
        result
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
