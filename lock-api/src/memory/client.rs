//! The client's side of the memory store: a connection that a test can cut.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, mpsc, watch};

use super::MemoryStore;
use super::queues::{Notice, Queues, expired};
use crate::admin::{Admin, Frontier, Inspection};
use crate::store::{Batch, Clock, Moment, Notices, Outcome, Session, SessionId, Store};
use crate::{Capabilities, Client, Error, ErrorKind, Name, Result, Settings, Status};

/// The [`Store`] under a [`MemoryLock`](super::MemoryLock).
#[derive(Clone)]
pub struct MemoryClient {
    store: MemoryStore,
    lease: Duration,
    client: Client,
    connected: watch::Sender<bool>,
    latest: Arc<Mutex<Option<(SessionId, Notices)>>>,
}

impl MemoryClient {
    pub(super) fn new(store: MemoryStore, settings: &Settings) -> Self {
        let (lease, client) = (settings.lease, settings.client.clone());
        Self { store, lease, client, connected: watch::Sender::new(true), latest: Arc::default() }
    }

    pub(super) fn set_connected(&self, connected: bool) {
        self.connected.send_replace(connected);
    }

    pub(super) fn expire(&self) {
        if let Some((id, notices)) = self.latest.lock().take() {
            // In this order, so that even here the holder learns first.
            notices.ended(expired());
            self.store.with(|queues| queues.close(id));
        }
    }

    fn call<T>(&self, call: impl FnOnce(&mut Queues) -> T) -> Result<T> {
        if !*self.connected.borrow() {
            return Err(Error::new(ErrorKind::Unavailable, "the client is disconnected"));
        }
        Ok(self.store.with(call))
    }
}

#[async_trait]
impl Store for MemoryClient {
    type Options = MemoryStore;

    async fn connect(store: MemoryStore, settings: &Settings) -> Result<Self> {
        Ok(Self::new(store, settings))
    }

    fn endpoint(&self) -> &str {
        "memory://"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::all("memory")
    }

    async fn open(&self, _: usize, id: SessionId, notices: Notices) -> Result<Arc<dyn Session>> {
        let inbox = self.call(|queues| queues.open(id, self.client.clone(), self.lease))?.into();
        *self.latest.lock() = Some((id, notices.clone()));
        Ok(Arc::new(MemorySession { client: self.clone(), id, notices, inbox }))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        self.call(|queues| queues.status(name))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        self.call(|queues| queues.list(prefix))
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        self.call(|queues| queues.force_release(name))
    }

    async fn changed(&self, seen: &Status) -> Result<()> {
        let changed = self.store.0.changed.notified();
        if self.status(&seen.name).await?.holders == seen.holders {
            changed.await;
        }
        Ok(())
    }

    fn clock(&self) -> Clock {
        self.store.0.clock.clone()
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(self)
    }
}

#[async_trait]
impl Admin for MemoryClient {
    async fn inspect(&self) -> Result<Inspection> {
        self.call(|_| Inspection { server: "memory".into(), ..Inspection::default() })
    }

    async fn clients(&self) -> Result<Vec<Client>> {
        self.call(|queues| queues.clients())
    }

    async fn frontier(&self) -> Result<Frontier> {
        self.call(|queues| Frontier::durable(queues.position()))
    }

    async fn record(&self) -> Result<Option<String>> {
        self.call(|queues| queues.record.clone())
    }

    async fn swap_record(&self, old: Option<&str>, new: &str) -> Result<bool> {
        self.call(|queues| {
            let unchanged = queues.record.as_deref() == old;
            if unchanged {
                queues.record = Some(new.to_owned());
            }
            unchanged
        })
    }
}

impl fmt::Debug for MemoryClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryClient").field("connected", &*self.connected.borrow()).finish()
    }
}

struct MemorySession {
    client: MemoryClient,
    id: SessionId,
    notices: Notices,
    inbox: AsyncMutex<mpsc::UnboundedReceiver<Notice>>,
}

#[async_trait]
impl Session for MemorySession {
    fn lease(&self) -> Duration {
        self.client.lease
    }

    async fn renew(&self, sent: Moment) -> Result<Moment> {
        self.client.call(|queues| queues.renew(self.id))?.map(|()| sent)
    }

    async fn apply(&self, batch: &Batch, _resent: bool) -> Result<Vec<Outcome>> {
        self.client.call(|queues| queues.apply(self.id, batch))?
    }

    async fn listen(&self) -> Error {
        let (mut inbox, mut link) = (self.inbox.lock().await, self.client.connected.subscribe());
        loop {
            let notice = inbox.recv().await;
            drop(link.wait_for(|&connected| connected).await);
            match notice {
                Some(Notice::Granted(ticket)) => self.notices.granted(ticket),
                Some(Notice::Removed(ticket)) => self.notices.removed(ticket),
                None => return expired(),
            }
        }
    }

    async fn close(&self) -> Result<()> {
        self.client.call(|queues| queues.close(self.id))
    }
}
