//! Watching: what the queues ask of the server, and what it answers and reports.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use polylock_api::{Error, ErrorKind, Name, Result};
use tokio::time::{Instant, sleep, sleep_until};
use zookeeper_client::{EventType, OneshotWatcher, WatchedEvent};

use super::batch::own_tickets;
use super::watches::{Aspect, Watches};
use super::{ZkSession, own_node_failed};
use crate::member::{Code, Connection, Pending};
use crate::queues::{Ask, Horizon, Queues};

/// The pause between two searches for a member. An election takes a few of these.
const REDIAL: Duration = Duration::from_millis(40);

/// How soon a node that may not be watched is looked for again.
const UNWATCHABLE: Duration = Duration::from_millis(200);

/// A request whose reply the listener awaits.
enum Asked<'a> {
    Bell(Pending<'a, OneshotWatcher>),
    Audit(BoxFuture<'a, Result<Vec<String>>>, Horizon),
    List(Pending<'a, Vec<String>>, Name, Horizon),
    Watch(Pending<'a, OneshotWatcher>, Name, Arc<str>),
    /// A watch fires once. This second one hears of a deletion that follows a write.
    Deletion(Pending<'a, OneshotWatcher>, String),
}

/// The listener of one connection.
struct Listener<'a> {
    session: &'a ZkSession,
    connection: &'a Connection,
    asked: VecDeque<Asked<'a>>,
    watches: Watches,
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
            let (asked, watches, denied) = Default::default();
            let listener =
                Listener { session: self, connection: &connection, asked, watches, denied };
            let Err(cause) = listener.run().await;
            tracing::debug!(session = %self.id, cause = cause.message(), "left a member");
            connection.abandon(cause.clone());
            if cause.kind() != ErrorKind::Unavailable {
                return Err(cause);
            }
        }
    }
}

impl Listener<'_> {
    async fn run(mut self) -> Result<Infallible> {
        let (session, connection) = (self.session, self.connection);
        session.step(Queues::disconnect);
        self.audit();
        loop {
            let retry = OptionFuture::from(self.denied.front().map(|(at, _)| sleep_until(*at)));
            // Replies come first, so that none is handled after an event that followed it.
            tokio::select! {
                biased;
                answered = answer(session, self.asked.front_mut()) => {
                    self.asked.pop_front();
                    match answered? {
                        Answer::Taken => {}
                        Answer::Watching(path, aspect, watcher) => {
                            self.watches.keep(path, aspect, watcher);
                        }
                        Answer::Denied(name) => {
                            self.denied.push_back((Instant::now() + UNWATCHABLE, name));
                        }
                    }
                }
                event = connection.watch(self.watches.next()) => self.notice(event?),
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

    /// Waits for the bell, and then finds what was removed before that watch was set.
    fn audit(&mut self) {
        self.session.audits.fetch_add(1, Relaxed);
        let bell = self.session.paths.bell(self.session.id);
        self.asked.push_back(Asked::Bell(Aspect::Data.watch(self.connection, &bell)));
        let horizon = self.session.queues.lock().horizon();
        self.asked.push_back(Asked::Audit(self.connection.ephemerals(), horizon));
    }

    fn ask(&mut self, ask: Ask) {
        let (paths, connection) = (&self.session.paths, self.connection);
        match ask {
            Ask::List(name) => {
                let horizon = self.session.queues.lock().horizon();
                let nodes = connection.send(|client| client.list_children(&paths.queue(&name)));
                self.asked.push_back(Asked::List(nodes, name, horizon));
            }
            Ask::Watch(name, node) => {
                let path = paths.ticket(&name, &node);
                let (data, children) = (
                    Aspect::Data.watch(connection, &path),
                    Aspect::Children.watch(connection, &path),
                );
                self.asked
                    .extend([Asked::Watch(data, name, node), Asked::Deletion(children, path)]);
            }
        }
    }

    fn notice(&mut self, WatchedEvent { event_type, path, .. }: WatchedEvent) {
        let session = self.session;
        match (session.paths.split(&path), event_type) {
            (Some((name, node)), EventType::NodeDeleted) => {
                session.step(|queues| queues.deleted(&name, node))
            }
            (Some((name, node)), EventType::NodeDataChanged) => {
                let matters = session.step(|queues| queues.written(&name, node));
                if matters {
                    let watch = Aspect::Data.watch(self.connection, &path);
                    self.asked.push_back(Asked::Watch(watch, name, node.into()));
                }
            }
            (None, _) if path == session.paths.bell(session.id) => self.audit(),
            _ => {}
        }
    }
}

/// What is left to do about a reply.
enum Answer {
    Taken,
    Watching(String, Aspect, OneshotWatcher),
    /// A read in this queue was denied.
    Denied(Name),
}

/// Takes in the next reply.
async fn answer(session: &ZkSession, asked: Option<&mut Asked<'_>>) -> Result<Answer> {
    let Some(asked) = asked else { return std::future::pending().await };
    match asked {
        Asked::Bell(reply) => {
            let (reply, bell) = (reply.await?, session.paths.bell(session.id));
            let watcher = reply.map_err(|code| own_node_failed(&code, &bell))?;
            return Ok(Answer::Watching(bell, Aspect::Data, watcher));
        }
        Asked::Audit(reply, horizon) => {
            let present = own_tickets(&reply.await?).map(|(serial, _)| serial).collect();
            session.step(|queues| queues.audited(&present, *horizon));
        }
        Asked::List(reply, name, horizon) => match reply.await? {
            Ok(nodes) => session.step(|queues| queues.listed(name, nodes, *horizon)),
            Err(Code::NoNode) => session.step(|queues| queues.listed(name, Vec::new(), *horizon)),
            Err(_) => return Ok(Answer::Denied(name.clone())),
        },
        Asked::Watch(reply, name, node) => match reply.await? {
            Ok(watcher) => {
                session.step(|queues| queues.watching(name, node));
                return Ok(Answer::Watching(
                    session.paths.ticket(name, node),
                    Aspect::Data,
                    watcher,
                ));
            }
            Err(Code::NoNode) => session.step(|queues| queues.missed(name, node)),
            Err(_) => return Ok(Answer::Denied(name.clone())),
        },
        Asked::Deletion(reply, path) => {
            if let Ok(watcher) = reply.await? {
                return Ok(Answer::Watching(std::mem::take(path), Aspect::Children, watcher));
            }
        }
    }
    Ok(Answer::Taken)
}
