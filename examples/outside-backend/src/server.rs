//! The server's side: a table of sessions and a table of tickets. Each call is one transaction.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use polylock_api::store::{Batch, Claim, Outcome, Serial, SessionId, granted};
use polylock_api::{Client, Entry, Error, ErrorKind, Name, Result, Status};
use tokio::sync::watch;

/// Tables for each namespace.
#[derive(Clone, Debug, Default)]
pub struct Server {
    namespaces: Arc<Mutex<HashMap<Name, Tables>>>,
    down: Arc<AtomicBool>,
}

impl Server {
    /// A connection for one client.
    pub fn connect(&self) -> Connection {
        Connection { server: self.clone(), cut: Arc::default() }
    }

    /// Stops or resumes answering.
    pub fn set_down(&self, down: bool) {
        self.down.store(down, SeqCst);
    }
}

/// One client's way to the server, which a test can cut.
#[derive(Clone, Debug)]
pub struct Connection {
    server: Server,
    cut: Arc<AtomicBool>,
}

impl Connection {
    /// Cuts or mends the connection, and says whether it was cut.
    pub fn set_cut(&self, cut: bool) -> bool {
        self.cut.swap(cut, SeqCst)
    }

    pub(crate) fn call<T>(
        &self,
        namespace: &Name,
        call: impl FnOnce(&mut Tables) -> T,
    ) -> Result<T> {
        if self.cut.load(SeqCst) || self.server.down.load(SeqCst) {
            return Err(Error::new(ErrorKind::Unavailable, "the connection is cut"));
        }
        let mut namespaces = self.server.namespaces.lock().expect("no transaction panics");
        let tables = namespaces.entry(namespace.clone()).or_default();
        tables.expire();
        Ok(call(tables))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tables {
    sessions: HashMap<SessionId, SessionRow>,
    queues: BTreeMap<Name, Vec<TicketRow>>,
    /// Rises with each batch and never falls, even when every queue is empty. Tokens come from it.
    position: u64,
    /// Rings when a ticket leaves, which is when another may be granted.
    pub bell: watch::Sender<()>,
}

#[derive(Debug)]
struct SessionRow {
    deadline: Instant,
    /// The last batch and its answer, so that a batch that is sent again takes effect once.
    last: (u64, Vec<Outcome>),
    /// Tickets that were removed by force, until the session has heard of it.
    removed: Vec<Serial>,
}

#[derive(Debug)]
struct TicketRow {
    session: SessionId,
    serial: Serial,
    entry: Entry,
}

/// What a session must hear of its tickets.
pub(crate) struct News {
    pub granted: Vec<Serial>,
    pub removed: Vec<Serial>,
}

impl Tables {
    pub fn open(&mut self, id: SessionId, lease: Duration) {
        let deadline = Instant::now() + lease;
        self.sessions
            .insert(id, SessionRow { deadline, last: (0, Vec::new()), removed: Vec::new() });
    }

    pub fn renew(&mut self, id: SessionId, lease: Duration) -> Result<()> {
        self.session(id).map(|session| session.deadline = Instant::now() + lease)
    }

    pub fn close(&mut self, id: SessionId) {
        self.sessions.remove(&id);
        for name in self.queues.keys().cloned().collect::<Vec<_>>() {
            self.remove(&name, |ticket| ticket.session == id);
        }
    }

    pub fn apply(&mut self, id: SessionId, batch: &Batch, client: &Client) -> Result<Vec<Outcome>> {
        let (sequence, outcomes) = &self.session(id)?.last;
        if batch.sequence <= *sequence {
            return Ok(outcomes.clone());
        }
        for leave in &batch.leaves {
            self.remove(&leave.name, |ticket| {
                (ticket.session, ticket.serial) == (id, leave.serial)
            });
        }
        self.position += 1;
        let (position, mut outcomes) = (self.position, Vec::new());
        for join in &batch.joins {
            let queue = self.queues.entry(join.name.clone()).or_default();
            let entry = Claim::new(batch, join, client).into_entry(position);
            queue.push(TicketRow { session: id, serial: join.serial, entry });
            outcomes.push(if holders(queue).len() == queue.len() {
                Outcome::Granted { position }
            } else if join.waits {
                Outcome::Queued { position, behind: None }
            } else {
                queue.pop();
                Outcome::Busy
            });
        }
        self.session(id)?.last = (batch.sequence, outcomes.clone());
        Ok(outcomes)
    }

    pub fn news(&mut self, id: SessionId) -> Result<News> {
        let removed = std::mem::take(&mut self.session(id)?.removed);
        let all = self.queues.values().flat_map(|queue| holders(queue));
        let granted = all.filter(|it| it.session == id).map(|it| it.serial).collect();
        Ok(News { granted, removed })
    }

    pub fn force_release(&mut self, name: &Name) -> usize {
        let queue = self.queues.get(name).map_or(&[][..], |queue| holders(queue));
        let forced: Vec<_> = queue.iter().map(|it| (it.session, it.serial)).collect();
        for &(id, serial) in &forced {
            self.sessions.entry(id).and_modify(|session| session.removed.push(serial));
        }
        self.remove(name, |ticket| forced.contains(&(ticket.session, ticket.serial)));
        forced.len()
    }

    pub fn status(&self, name: &Name) -> Status {
        let queue = self.queues.get(name).into_iter().flatten();
        Status::new(name.clone(), queue.map(|ticket| ticket.entry.clone()).collect())
    }

    pub fn list(&self, prefix: &str) -> Vec<Status> {
        let names = self.queues.keys().filter(|name| name.starts_with(prefix));
        names.map(|name| self.status(name)).collect()
    }

    fn expire(&mut self) {
        let now = Instant::now();
        while let Some((&id, _)) = self.sessions.iter().find(|(_, it)| it.deadline <= now) {
            self.close(id);
        }
    }

    fn remove(&mut self, name: &Name, leaves: impl Fn(&TicketRow) -> bool) {
        let Some(queue) = self.queues.get_mut(name) else { return };
        queue.retain(|ticket| !leaves(ticket));
        if queue.is_empty() {
            self.queues.remove(name);
        }
        self.bell.send_replace(());
    }

    fn session(&mut self, id: SessionId) -> Result<&mut SessionRow> {
        let expired = || Error::new(ErrorKind::Lost, "the session has expired");
        self.sessions.get_mut(&id).ok_or_else(expired)
    }
}

fn holders(queue: &[TicketRow]) -> &[TicketRow] {
    &queue[..granted(queue.iter().map(|ticket| ticket.entry.mode))]
}
