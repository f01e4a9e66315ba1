//! The tickets of one name.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::{fs, io};

use polylock_api::store::{Claim, Holders, Join, Outcome, Serial, SessionId, granted};
use polylock_api::{Entry, Mode, Name, Status};

use crate::error::if_present;
use crate::layout::{self, Directory, Key};
use crate::writer::Writer;
use crate::{bell, lease};

pub(crate) struct Ticket {
    pub session: SessionId,
    pub serial: Serial,
    pub position: u64,
    /// Decoded on demand: a hand-off needs only the front of the queue.
    pub claim: String,
}

impl Ticket {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(4, ' ');
        Some(Self {
            session: fields.next()?.parse().ok()?,
            serial: Serial(fields.next()?.parse().ok()?),
            position: fields.next()?.parse().ok()?,
            claim: fields.next()?.to_owned(),
        })
    }

    fn entry(&self) -> Entry {
        let claim = Claim::decode(self.claim.as_bytes());
        claim.map(|claim| claim.into_entry(self.position)).unwrap_or_default()
    }

    fn mode(&self) -> Mode {
        self.entry().mode
    }
}

pub(crate) struct Queue<'a> {
    directory: &'a Directory,
    key: Key,
    /// The file as it was read.
    stored: String,
    /// The tickets that were granted in it.
    told: HashSet<(SessionId, Serial)>,
    lives: HashMap<SessionId, bool>,
    pub name: Option<Name>,
    pub tickets: Vec<Ticket>,
    /// How many tickets at the front are granted, and what may join them.
    pub granted: usize,
    holders: Holders,
}

impl<'a> Queue<'a> {
    /// Reads a queue. Only a power cut leaves lines that do not parse, and it ends their sessions.
    pub fn read(directory: &'a Directory, key: Key) -> io::Result<Self> {
        let stored = layout::load(&directory.queue(key))?.unwrap_or_default();
        let mut lines = stored.lines();
        let name = lines.next().and_then(Name::decode);
        let tickets: Vec<_> = lines.filter_map(Ticket::parse).collect();
        let front = &tickets[..granted(tickets.iter().map(Ticket::mode))];
        let told = front.iter().map(|ticket| (ticket.session, ticket.serial)).collect();
        let (lives, holders) = Default::default();
        let mut queue =
            Self { directory, key, stored, told, lives, name, tickets, granted: 0, holders };
        queue.settle()?;
        Ok(queue)
    }

    /// Finds the holders, and drops the tickets of any dead session that stands in somebody's way.
    fn settle(&mut self) -> io::Result<()> {
        (self.granted, self.holders) = Default::default();
        while let Some(ticket) = self.tickets.get(self.granted) {
            let (session, mode) = (ticket.session, ticket.mode());
            if !self.lives(session)? {
                self.tickets.retain(|ticket| ticket.session != session);
            } else if self.holders.admit(mode) {
                self.granted += 1;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn lives(&mut self, session: SessionId) -> io::Result<bool> {
        Ok(match self.lives.entry(session) {
            Occupied(known) => *known.get(),
            Vacant(new) => *new.insert(lease::probe(self.directory, session)?.is_some()),
        })
    }

    /// Puts a ticket at the back, unless it is a try that does not fit.
    pub fn join(&mut self, join: &Join, ticket: Ticket) -> Outcome {
        let fits = self.granted == self.tickets.len() && self.holders.admit(join.mode);
        if !fits && !join.waits {
            return Outcome::Busy;
        }
        let ahead = self.tickets.last().filter(|ahead| ahead.session == ticket.session);
        let (position, behind) = (ticket.position, ahead.map(|ahead| ahead.serial));
        if fits {
            self.granted += 1;
            self.told.insert((ticket.session, ticket.serial));
        }
        self.name = Some(join.name.clone());
        self.tickets.push(ticket);
        if fits { Outcome::Granted { position } } else { Outcome::Queued { position, behind } }
    }

    /// Stores the queue if it has changed, and rings those whose turn has come. It must have been
    /// read during this writer's turn.
    pub fn write(mut self, writer: &Writer) -> io::Result<()> {
        self.settle()?;
        let path = self.directory.queue(self.key);
        let Some(name) = self.name.filter(|_| !self.tickets.is_empty()) else {
            return if_present(fs::remove_file(path)).map(drop);
        };
        let mut text = format!("{}\n", name.encoded());
        for Ticket { session, serial: Serial(serial), position, claim } in &self.tickets {
            let _ = writeln!(text, "{session} {serial} {position} {claim}");
        }
        if text != self.stored {
            writer.replace(&path, &text, |_| Ok(()))?;
        }
        let holders = self.tickets[..self.granted].iter();
        let new = holders.filter(|ticket| !self.told.contains(&(ticket.session, ticket.serial)));
        for session in new.map(|ticket| ticket.session).collect::<HashSet<_>>() {
            bell::ring(self.directory, session, self.key);
        }
        Ok(())
    }

    /// The tickets of live sessions, if there are any.
    pub fn status(mut self) -> io::Result<Option<Status>> {
        let mut entries = Vec::new();
        for ticket in std::mem::take(&mut self.tickets) {
            if self.lives(ticket.session)? {
                entries.push(ticket.entry());
            }
        }
        Ok(self.name.filter(|_| !entries.is_empty()).map(|name| Status::new(name, entries)))
    }
}

/// Clears away what ended sessions have left in the queues of `keys`, and then their bells.
pub(crate) fn clear(directory: &Directory, ended: &[SessionId], keys: &[Key]) -> io::Result<()> {
    for &key in keys {
        let writer = Writer::begin(directory)?;
        let mut queue = Queue::read(directory, key)?;
        queue.tickets.retain(|ticket| !ended.contains(&ticket.session));
        queue.write(&writer)?;
    }
    ended.iter().try_for_each(|&id| if_present(fs::remove_file(directory.bell(id))).map(drop))
}
