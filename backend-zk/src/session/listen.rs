//! Watching: what the queues ask of the server, and what it answers and reports.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::OptionFuture;
use polylock_api::{Error, ErrorKind, Name, Result};
use tokio::time::{Instant, sleep, sleep_until};

use super::batch::own_tickets;
use super::{ZkSession, own_node_failed};
use crate::queues::{Ask, Horizon, Queues};
use crate::wire::{Change, Code, Connection, Event, Events, Pending, Request, Znode};

/// The pause between two searches for a member. An election takes a few of these.
const REDIAL: Duration = Duration::from_millis(40);

/// How soon a node that may not be watched is looked for again.
const UNWATCHABLE: Duration = Duration::from_millis(200);

/// A request whose reply the listener awaits.
enum Asked {
    Bell(Pending<Znode>),
    Audit(Pending<Vec<String>>, Horizon),
    List(Pending<Vec<String>>, Name, Horizon),
    Watch(Pending<Znode>, Name, Arc<str>),
}

/// The listener of one connection.
struct Listener<'a> {
    session: &'a ZkSession,
    connection: &'a Connection,
    asked: VecDeque<Asked>,
    /// The queues in which an ACL has denied a read, each with when to try again.
    denied: VecDeque<(Instant, Name)>,
}

impl ZkSession {
    /// Listens on one connection after another, until the session is over.
    pub(super) async fn follow(&self) -> Error {
        loop {
            let Err(error) = self.follow_connection().await;
            match error.kind() {
                ErrorKind::Lost => return error,
                ErrorKind::Unavailable => sleep(REDIAL).await,
                _ => sleep(self.link.patience).await,
            }
        }
    }

    async fn follow_connection(&self) -> Result<Infallible> {
        loop {
            let connection = self.link.connection().await?;
            let cause = match connection.take_events() {
                Some(events) => {
                    let (asked, denied) = Default::default();
                    let Err(cause) =
                        Listener { session: self, connection: &connection, asked, denied }
                            .run(events)
                            .await;
                    cause
                }
                None => Error::new(ErrorKind::Unavailable, "the connection's watches were lost"),
            };
            tracing::debug!(session = %self.id, cause = cause.message(), "left a member");
            connection.abandon(cause.clone());
            if cause.kind() != ErrorKind::Unavailable {
                return Err(cause);
            }
        }
    }
}

impl Listener<'_> {
    async fn run(mut self, mut events: Events) -> Result<Infallible> {
        let session = self.session;
        session.step(Queues::disconnect);
        self.audit();
        loop {
            let retry = OptionFuture::from(self.denied.front().map(|(at, _)| sleep_until(*at)));
            // Replies come first, so that none is handled after an event that followed it.
            tokio::select! {
                biased;
                denied = answer(session, self.asked.front_mut()) => {
                    self.asked.pop_front();
                    self.denied.extend(denied?.map(|name| (Instant::now() + UNWATCHABLE, name)));
                }
                event = events.recv() => self.notice(event.ok_or_else(|| self.failure())?),
                () = session.reaudit.notified() => self.audit(),
                () = session.unsettled.notified() => {
                    session.step(Queues::asks).into_iter().for_each(|ask| self.ask(ask));
                }
                Some(()) = retry => {
                    if let Some((_, name)) = self.denied.pop_front() {
                        session.step(|queues| queues.look_again(&name));
                    }
                }
            }
        }
    }

    /// Why the events have ended. A connection that cannot say is not one to hold locks on.
    fn failure(&self) -> Error {
        self.connection.failure().unwrap_or_else(|| Code::SESSION_EXPIRED.into())
    }

    /// Waits for the bell, and then finds what was removed before that watch was set.
    fn audit(&mut self) {
        self.session.audits.fetch_add(1, Relaxed);
        let bell = Request::get(&self.session.paths.bell(self.session.id), true);
        self.asked.push_back(Asked::Bell(self.connection.send(bell)));
        let horizon = self.session.queues.lock().horizon();
        self.asked.push_back(Asked::Audit(self.connection.send(Request::ephemerals()), horizon));
    }

    fn ask(&mut self, ask: Ask) {
        let paths = &self.session.paths;
        self.asked.push_back(match ask {
            Ask::List(name) => {
                let horizon = self.session.queues.lock().horizon();
                Asked::List(
                    self.connection.send(Request::children(&paths.queue(&name), false)),
                    name,
                    horizon,
                )
            }
            Ask::Watch(name, node) => {
                // A watch fires once. The second hears of a deletion that follows a write.
                let path = paths.ticket(&name, &node);
                drop(self.connection.send(Request::children(&path, true)));
                Asked::Watch(self.connection.send(Request::get(&path, true)), name, node)
            }
        });
    }

    fn notice(&mut self, Event { change, path }: Event) {
        let session = self.session;
        match (session.paths.split(&path), change) {
            (Some((name, node)), Change::Deleted) => {
                session.step(|queues| queues.deleted(&name, node))
            }
            (Some((name, node)), Change::Data) => {
                if session.step(|queues| queues.written(&name, node)) {
                    let watch = self.connection.send(Request::get(&path, true));
                    self.asked.push_back(Asked::Watch(watch, name, node.into()));
                }
            }
            (Some(_), Change::Children) => {}
            (None, _) if path == session.paths.bell(session.id) => self.audit(),
            (None, _) => _ = session.changes.send(path.into()),
        }
    }
}

/// Takes in the next reply. Returns the name of a queue in which a read was denied.
async fn answer(session: &ZkSession, asked: Option<&mut Asked>) -> Result<Option<Name>> {
    let Some(asked) = asked else { return std::future::pending().await };
    match asked {
        Asked::Bell(reply) => {
            reply.await?.map_err(|code| own_node_failed(code, &session.paths.bell(session.id)))?;
        }
        Asked::Audit(reply, horizon) => {
            let present = own_tickets(&reply.await??).map(|(serial, _)| serial).collect();
            session.step(|queues| queues.audited(&present, *horizon));
        }
        Asked::List(reply, name, horizon) => match reply.await? {
            Ok(nodes) => session.step(|queues| queues.listed(name, nodes, *horizon)),
            Err(Code::NO_NODE) => session.step(|queues| queues.listed(name, Vec::new(), *horizon)),
            Err(_) => return Ok(Some(name.clone())),
        },
        Asked::Watch(reply, name, node) => match reply.await? {
            Ok(_) => session.step(|queues| queues.watching(name, node)),
            Err(Code::NO_NODE) => session.step(|queues| queues.missed(name, node)),
            Err(_) => return Ok(Some(name.clone())),
        },
    }
    Ok(None)
}
