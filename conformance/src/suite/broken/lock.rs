//! A memory lock with one flaw, each of a kind that lock libraries have shipped.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use polylock_api::{
    Capabilities, DistributedLock, ErrorKind, FencingToken, Guard, Hold, Lost, MemoryLock,
    MemoryStore, Mode, Name, Request, Result, Settings, Status, Wait,
};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::LinkFault::{DropReplies, HoldRequests, Reset, Silence};
use crate::{Link, LinkFault, Linked, Subject};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Flaw {
    None,
    /// Each client has a store to itself.
    LocalOnly,
    /// A client that holds a name is granted it again.
    ReentersByClient,
    /// A release removes whoever holds the name.
    ReleasesByName,
    /// Waiters try again after this long, in place of queueing.
    Polls(Duration),
    /// Each client counts its own tokens.
    CountsTokensLocally,
    /// The ticket goes after a lease, and the guard never knows.
    NeverRenews,
    /// The guard reads as held until it is released.
    TrustsItself,
    /// A dropped request goes on, and keeps what it gets.
    IgnoresCancelling,
    /// Only `release` frees a lock.
    IgnoresDrop,
    /// A join whose reply was lost is sent again as a new ticket.
    JoinsTwice,
    /// An outage is reported as a busy lock.
    CallsOutageBusy,
    FoldsCase,
    IgnoresNamespace,
    IgnoresPrefix,
    IgnoresClose,
    IgnoresValue,
    IgnoresWeight,
    ReadsExclusively,
    WritesShared,
}

pub struct Broken {
    flaw: Flaw,
    stores: Mutex<HashMap<Option<Name>, MemoryStore>>,
}

impl Broken {
    pub fn new(flaw: Flaw) -> Self {
        Self { flaw, stores: Mutex::default() }
    }

    fn client(&self, settings: &Settings) -> Result<Client> {
        let mut store = MemoryStore::with_settings(settings.clone())?;
        if self.flaw != Flaw::LocalOnly {
            let key = (self.flaw != Flaw::IgnoresNamespace).then(|| settings.namespace.clone());
            store = self.stores.lock().entry(key).or_insert(store).clone();
        }
        Ok(Client {
            flaw: self.flaw,
            lease: settings.lease,
            lock: store.client(),
            server: store.client(),
            fault: watch::Sender::new(None),
            state: Arc::default(),
        })
    }
}

#[async_trait]
impl Subject for Broken {
    async fn connect(&self, settings: &Settings) -> anyhow::Result<Arc<dyn DistributedLock>> {
        Ok(Arc::new(self.client(settings)?))
    }

    fn link_faults(&self) -> &[LinkFault] {
        &[Reset, Silence, DropReplies, HoldRequests]
    }

    async fn connect_linked(
        &self,
        settings: &Settings,
    ) -> anyhow::Result<Linked<Arc<dyn DistributedLock>>> {
        let client = Arc::new(self.client(settings)?);
        Ok(Linked { link: client.clone(), client })
    }
}

#[derive(Clone, Debug)]
struct Client {
    flaw: Flaw,
    lease: Duration,
    lock: MemoryLock,
    /// Never cut off: it does what reaches the server when only the reply is lost.
    server: MemoryLock,
    fault: watch::Sender<Option<LinkFault>>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    grants: u64,
    held: HashSet<Name>,
    leaked: Vec<Guard>,
}

impl Link for Client {
    fn fail(&self, fault: LinkFault) {
        self.fault.send_replace(Some(fault));
        self.lock.disconnect();
    }

    fn heal(&self) -> bool {
        self.lock.reconnect();
        self.fault.send_replace(None).is_some()
    }
}

impl Client {
    fn loses_replies(&self) -> bool {
        *self.fault.borrow() == Some(DropReplies)
    }

    fn distort(&self, request: &Request) -> Result<Request> {
        let name = match self.flaw {
            Flaw::FoldsCase => Name::new(request.name().to_lowercase())?,
            _ => request.name().clone(),
        };
        let mode = match (self.flaw, request.mode()) {
            (Flaw::IgnoresWeight, Mode::Permits { of, .. }) => Mode::Permits { take: 1, of },
            (Flaw::ReadsExclusively, Mode::Shared) => Mode::Exclusive,
            (Flaw::WritesShared, Mode::Exclusive) => Mode::Shared,
            (_, mode) => mode,
        };
        let sent = Request::new(name, mode)?.with_wait(request.wait());
        match request.value().filter(|_| self.flaw != Flaw::IgnoresValue) {
            Some(value) => sent.with_value(value),
            None => Ok(sent),
        }
    }

    async fn send(self, request: Request) -> Result<Option<Guard>> {
        let as_try = request.clone().with_wait(Wait::No);
        match self.flaw {
            Flaw::Polls(pause) if request.wait() == Wait::Forever => loop {
                if let Some(guard) = self.lock.acquire(as_try.clone()).await? {
                    return Ok(Some(guard));
                }
                sleep(pause).await;
            },
            Flaw::JoinsTwice if self.loses_replies() => {
                let first = self.server.acquire(as_try).await?;
                self.state.lock().leaked.extend(first);
            }
            _ => {}
        }
        match self.lock.acquire(request).await {
            Err(e) if self.flaw == Flaw::CallsOutageBusy && e.kind() == ErrorKind::Unavailable => {
                Ok(None)
            }
            answer => answer,
        }
    }
}

#[async_trait]
impl DistributedLock for Client {
    async fn acquire(&self, request: Request) -> Result<Option<Guard>> {
        let (name, mut sent) = (request.name().clone(), self.distort(&request)?);
        if self.flaw == Flaw::ReentersByClient && self.state.lock().held.contains(&name) {
            sent =
                Request::new(Name::new(format!("re-entry {}", fastrand::u64(..)))?, sent.mode())?;
        }
        let sending = self.clone().send(sent);
        let granted = if self.flaw == Flaw::IgnoresCancelling {
            let ((answer, answered), state) = (tokio::sync::oneshot::channel(), self.state.clone());
            tokio::spawn(async move {
                if let Err(Ok(unwanted)) = answer.send(sending.await) {
                    state.lock().leaked.extend(unwanted);
                }
            });
            answered.await.unwrap()
        } else {
            sending.await
        };
        let Some(guard) = granted? else { return Ok(None) };

        let mut state = self.state.lock();
        state.grants += 1;
        state.held.insert(name.clone());
        let local = self.flaw == Flaw::CountsTokensLocally;
        let token = if local { FencingToken::new(state.grants)? } else { guard.token() };
        if self.flaw == Flaw::NeverRenews {
            let (client, name) = (self.clone(), name.clone());
            tokio::spawn(async move {
                sleep(client.lease).await;
                client.server.force_release(&name).await
            });
        }
        let hold = Holding { client: self.clone(), name: name.clone(), guard: Some(guard) };
        Ok(Some(Guard::new(name, token, hold)))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        self.lock.status(name).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        self.lock.list(if self.flaw == Flaw::IgnoresPrefix { "" } else { prefix }).await
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        self.lock.force_release(name).await
    }

    fn capabilities(&self) -> Capabilities {
        self.lock.capabilities()
    }

    async fn close(&self) -> Result<()> {
        if self.flaw == Flaw::IgnoresClose { Ok(()) } else { self.lock.close().await }
    }
}

struct Holding {
    client: Client,
    name: Name,
    /// `None` once it is being released.
    guard: Option<Guard>,
}

#[async_trait]
impl Hold for Holding {
    fn valid_for(&self) -> Duration {
        match self.client.flaw {
            Flaw::TrustsItself | Flaw::NeverRenews => self.client.lease,
            _ => self.guard.as_ref().unwrap().valid_for(),
        }
    }

    fn lost(&self) -> Lost {
        self.guard.as_ref().unwrap().lost()
    }

    async fn release(mut self: Box<Self>) -> Result<()> {
        let (guard, client) = (self.guard.take().unwrap(), &self.client);
        if client.flaw != Flaw::ReleasesByName {
            return guard.release().await;
        }
        let was_held = guard.is_held();
        if client.loses_replies() {
            client.server.force_release(&self.name).await?;
        }
        drop(client.fault.subscribe().wait_for(Option::is_none).await);
        client.server.force_release(&self.name).await?;
        if was_held { Ok(()) } else { guard.release().await }
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        let mut state = self.client.state.lock();
        state.held.remove(&self.name);
        state.leaked.extend(self.guard.take_if(|_| self.client.flaw == Flaw::IgnoresDrop));
    }
}
