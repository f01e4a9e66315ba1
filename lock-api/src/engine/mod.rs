//! Everything about a lock that does not depend on the store.
//!
//! A client has one [`lane`] per shard. A lane's [`ledger`] is the state machine that knows every
//! request, ticket and deadline. Callers reach it through their [`seat`], and its [`driver`] does
//! the I/O on the client's [`background`] runtime.

mod admin;
mod background;
mod clock;
mod driver;
mod lane;
mod lanes;
mod ledger;
mod retry;
mod seat;
#[cfg(test)]
mod simulation;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Semaphore;

pub(crate) use self::background::Background;
pub use self::clock::{Clock, Moment};
pub use self::lane::Notices;
use self::lanes::Lanes;
pub use self::retry::patiently;
use crate::admin::Admin;
use crate::store::Store;
use crate::{
    Capabilities, DistributedLock, Error, ErrorKind, Guard, Mode, Name, Request, Result, Settings,
    Status, limits,
};

/// How soon an observer reads a name again when its store has reported no change.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// A [`DistributedLock`] over any [`Store`]. Each backend's lock type is this one with its store.
///
/// Clones are the same client. It has one thread of its own, which ends when the last clone and the
/// last guard are gone.
pub struct Engine<S> {
    lanes: Arc<Lanes<S>>,
    waiters: Arc<Semaphore>,
}

impl<S: Store> Engine<S> {
    /// Connects and opens a session. A backend out of reach is `Unavailable` within seconds.
    pub async fn connect(options: S::Options, settings: &Settings) -> Result<Self> {
        settings.validate()?;
        let (background, own) = (Background::start()?, settings.clone());
        let store = background.run(async move { S::connect(options, &own).await }).await?;
        let engine = Self::start(store, background, settings);
        engine.lanes.open().await.map_err(|error| engine.locate(error))?;
        Ok(engine)
    }

    /// A client that opens its sessions when it first needs them.
    pub(crate) fn start(store: S, background: Background, settings: &Settings) -> Self {
        let lanes = Arc::new(Lanes::new(store, background, settings.long_hold));
        Self { lanes, waiters: Arc::new(Semaphore::new(limits::WAITERS_PER_CLIENT)) }
    }

    /// The store. Use [`call`](Self::call) for anything that does I/O.
    pub fn store(&self) -> &S {
        &self.lanes.store
    }

    /// Calls the store once, on the runtime that its connections belong to.
    pub async fn call<T, F>(&self, call: impl FnOnce(Arc<S>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let life = &self.lanes.life;
        let answer = match life.is_closed() {
            true => Err(Error::closed()),
            false => life.background.run(call(self.lanes.store.clone())).await,
        };
        answer.map_err(|error| self.locate(error))
    }

    /// Makes a call that is safe to repeat, riding out a short outage.
    async fn read<T, F>(&self, call: impl Fn(Arc<S>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        patiently(|| self.call(&call)).await
    }

    async fn take(&self, request: Request) -> Result<Option<Guard>> {
        let can = self.capabilities();
        match request.mode() {
            Mode::Shared if !can.shared => return Err(unsupported("read locks")),
            Mode::Permits { .. } if !can.permits => return Err(unsupported("semaphores")),
            _ => {}
        }
        let _waiting = self.waiters.try_acquire().map_err(|_| limits::too_many_waiters())?;
        let (name, wait) = (request.name().clone(), request.wait());
        let (seat, own) = self.lanes.seat(request)?;
        let token = seat.granted(wait, own).await?;
        Ok(token.map(|token| Guard::new(name, token, seat)))
    }

    fn locate(&self, error: Error) -> Error {
        error.with_endpoint(self.store().endpoint())
    }
}

fn unsupported(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("this backend has no {what}"))
}

#[async_trait]
impl<S: Store> DistributedLock for Engine<S> {
    async fn acquire(&self, request: Request) -> Result<Option<Guard>> {
        let name = request.name().clone();
        self.take(request).await.map_err(|error| self.locate(error).with_name(&name))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        let read = self.read(|store| {
            let name = name.clone();
            async move { store.status(&name).await }
        });
        read.await.map_err(|error| error.with_name(name))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        let read = self.read(|store| {
            let prefix = prefix.to_owned();
            async move { store.list(&prefix).await }
        });
        let mut all = read.await?;
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        let own = name.clone();
        let forced = self.call(async move |store| store.force_release(&own).await).await;
        forced.map_err(|error| error.with_name(name))
    }

    fn capabilities(&self) -> Capabilities {
        self.store().capabilities()
    }

    async fn close(&self) -> Result<()> {
        self.lanes.life.close().await.map_err(|error| self.locate(error))
    }

    async fn changed(&self, seen: &Status) -> Result<()> {
        let seen = seen.clone();
        // A watch that breaks is no outage yet: the read that follows will tell.
        let watch = async move |store: Arc<S>| {
            if let Ok(Err(_)) = tokio::time::timeout(LOOK_AGAIN, store.changed(&seen)).await {
                tokio::time::sleep(crate::lock::POLL).await;
            }
            Ok(())
        };
        self.call(watch).await
    }

    fn admin(&self) -> Option<&dyn Admin> {
        self.store().admin().and(Some(self))
    }

    fn sessions_opened(&self) -> u64 {
        self.lanes.opened.load(Ordering::SeqCst)
    }
}

impl<S> Clone for Engine<S> {
    fn clone(&self) -> Self {
        Self { lanes: self.lanes.clone(), waiters: self.waiters.clone() }
    }
}

impl<S: Store> fmt::Debug for Engine<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("endpoint", &self.store().endpoint()).finish()
    }
}
