//! The server's side of the memory store: sessions and queues, with no I/O and no timers.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::store::{Batch, Claim, Holders, Join, Moment, Outcome, Serial, SessionId};
use crate::{Client, Entry, Error, ErrorKind, Name, Result, Status};

/// What the server tells a session without being asked.
#[derive(Clone, Copy, Debug)]
pub(super) enum Notice {
    Granted(Serial),
    Removed(Serial),
}

#[derive(Default)]
pub(super) struct Queues {
    now: Moment,
    /// Rises with every change to a queue.
    position: u64,
    sessions: BTreeMap<SessionId, Member>,
    queues: BTreeMap<Name, Queue>,
    pub record: Option<String>,
}

struct Member {
    client: Client,
    lease: Duration,
    deadline: Moment,
    sequence: u64,
    /// The answer to batch `sequence`, for when it is sent again.
    outcomes: Vec<Outcome>,
    tickets: BTreeMap<Serial, Name>,
    notices: tokio::sync::mpsc::UnboundedSender<Notice>,
}

#[derive(Default)]
struct Queue {
    tickets: VecDeque<Ticket>,
    /// How many at the front are granted.
    granted: usize,
}

struct Ticket {
    session: SessionId,
    serial: Serial,
    entry: Entry,
}

impl Queues {
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Moves the clock on, and ends the sessions that it passes.
    pub fn advance(&mut self, now: Moment) {
        self.now = now;
        while let Some((&id, _)) = self.sessions.iter().find(|(_, member)| member.deadline <= now) {
            self.close(id);
        }
    }

    pub fn open(
        &mut self,
        id: SessionId,
        client: Client,
        lease: Duration,
    ) -> tokio::sync::mpsc::UnboundedReceiver<Notice> {
        let (notices, inbox) = tokio::sync::mpsc::unbounded_channel();
        let (deadline, outcomes, tickets) = (self.now + lease, Vec::new(), BTreeMap::new());
        let member = Member { client, lease, deadline, sequence: 0, outcomes, tickets, notices };
        self.sessions.insert(id, member);
        inbox
    }

    pub fn renew(&mut self, id: SessionId) -> Result<()> {
        let now = self.now;
        self.member(id).map(|member| member.deadline = now + member.lease)
    }

    pub fn close(&mut self, id: SessionId) {
        for (serial, name) in self.sessions.remove(&id).into_iter().flat_map(|gone| gone.tickets) {
            self.remove(&name, id, serial);
        }
    }

    pub fn apply(&mut self, id: SessionId, batch: &Batch) -> Result<Vec<Outcome>> {
        let member = self.member(id)?;
        if batch.sequence <= member.sequence {
            // What has happened to its tickets since then has gone out as notices.
            return Ok(member.outcomes.clone());
        }
        let client = member.client.clone();
        for leave in &batch.leaves {
            self.remove(&leave.name, id, leave.serial);
        }
        self.position += 1;
        let outcomes: Vec<Outcome> = (batch.joins.iter())
            .map(|join| self.join(id, join, Claim::new(batch, join, &client)))
            .collect();
        let member = self.member(id)?;
        (member.sequence, member.outcomes) = (batch.sequence, outcomes.clone());
        Ok(outcomes)
    }

    pub fn force_release(&mut self, name: &Name) -> usize {
        let Some(queue) = self.queues.get(name) else { return 0 };
        let holders: Vec<_> =
            queue.tickets.iter().take(queue.granted).map(|t| (t.session, t.serial)).collect();
        for &(session, serial) in &holders {
            self.tell(session, Notice::Removed(serial));
            self.remove(name, session, serial);
        }
        holders.len()
    }

    pub fn status(&self, name: &Name) -> Status {
        let tickets = self.queues.get(name).into_iter().flat_map(|queue| &queue.tickets);
        Status::new(name.clone(), tickets.map(|ticket| ticket.entry.clone()).collect())
    }

    pub fn list(&self, prefix: &str) -> Vec<Status> {
        let names = self.queues.keys().filter(|name| name.starts_with(prefix));
        names.map(|name| self.status(name)).collect()
    }

    pub fn clients(&self) -> Vec<Client> {
        self.sessions.values().map(|member| member.client.clone()).collect()
    }

    fn join(&mut self, session: SessionId, join: &Join, claim: Claim<'_>) -> Outcome {
        let (position, serial) = (self.position, join.serial);
        let queue = self.queues.entry(join.name.clone()).or_default();
        let fits = queue.granted == queue.tickets.len() && queue.holders().admit(join.mode);
        if !fits && !join.waits {
            return Outcome::Busy;
        }
        let behind = queue.tickets.back().filter(|last| last.session == session).map(|t| t.serial);
        queue.tickets.push_back(Ticket { session, serial, entry: claim.into_entry(position) });
        queue.granted += usize::from(fits);
        if let Some(member) = self.sessions.get_mut(&session) {
            member.tickets.insert(serial, join.name.clone());
        }
        if fits { Outcome::Granted { position } } else { Outcome::Queued { position, behind } }
    }

    /// Takes a ticket out, and grants those that fit without it.
    fn remove(&mut self, name: &Name, session: SessionId, serial: Serial) {
        let Some(queue) = self.queues.get_mut(name) else { return };
        let is_it = |ticket: &Ticket| (ticket.session, ticket.serial) == (session, serial);
        let Some(index) = queue.tickets.iter().position(is_it) else { return };
        queue.tickets.remove(index);
        queue.granted -= usize::from(index < queue.granted);
        let mut holders = queue.holders();
        let next = queue.tickets.range(queue.granted..).take_while(|t| holders.admit(t.entry.mode));
        let next: Vec<_> = next.map(|ticket| (ticket.session, ticket.serial)).collect();
        queue.granted += next.len();
        if queue.tickets.is_empty() {
            self.queues.remove(name);
        }
        self.position += 1;
        self.sessions.get_mut(&session).map(|member| member.tickets.remove(&serial));
        next.into_iter().for_each(|(session, serial)| self.tell(session, Notice::Granted(serial)));
    }

    fn tell(&self, session: SessionId, notice: Notice) {
        self.sessions.get(&session).map(|member| member.notices.send(notice));
    }

    fn member(&mut self, id: SessionId) -> Result<&mut Member> {
        self.sessions.get_mut(&id).ok_or_else(expired)
    }
}

impl Queue {
    fn holders(&self) -> Holders {
        let mut holders = Holders::default();
        for ticket in self.tickets.range(..self.granted) {
            holders.admit(ticket.entry.mode);
        }
        holders
    }
}

pub(super) fn expired() -> Error {
    Error::new(ErrorKind::Lost, "the session has expired")
}
