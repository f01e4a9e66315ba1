//! A ZooKeeper session as the engine uses it.

mod batch;
pub(crate) mod heartbeat;
mod listen;
mod open;
mod sweep;
mod transaction;
mod watches;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use polylock_api::store::{Batch, Clock, Moment, Notices, Outcome, Session, SessionId};
use polylock_api::{Client, Error, ErrorKind, Result};
use tokio::sync::Notify;
use zookeeper_client::{Acls, CreateMode, CreateOptions, Stat};

use self::heartbeat::{Beat, Heartbeats, relay_time};
use crate::layout::Paths;
use crate::link::Link;
use crate::member::{Code, Connection, refused};
use crate::queues::{Effect, Queues};

pub(crate) struct ZkSession {
    id: SessionId,
    pub link: Link,
    paths: Paths,
    client: Client,
    acl: Acls<'static>,
    notices: Notices,
    heartbeats: Mutex<Heartbeats>,
    queues: Mutex<Queues>,
    /// The version of the fence, which the next batch must find.
    fence: AtomicI32,
    /// Tells the listener that a queue needs something from the server.
    unsettled: Notify,
    /// How many times the listener has looked for tickets that were removed by force.
    audits: AtomicU64,
    /// Tells it to look once more.
    reaudit: Notify,
}

impl ZkSession {
    /// A write, after which the member has all that was committed before the call.
    pub async fn stamp(&self, connection: &Connection) -> Result<Stat> {
        let path = self.paths.session(self.id);
        let stamp = connection.send(|client| client.set_data(&path, &describe(&self.client), None));
        stamp.await?.map_err(|code| own_node_failed(&code, &path))
    }

    /// How the session creates a node of this kind.
    fn kind(&self, mode: CreateMode) -> CreateOptions<'static> {
        mode.with_acls(self.acl)
    }

    /// Takes one step on the queues, and then carries out its effects.
    fn step<T>(&self, step: impl FnOnce(&mut Queues) -> T) -> T {
        let mut queues = self.queues.lock();
        let result = step(&mut queues);
        let (effects, settled) = (std::mem::take(&mut queues.effects), queues.is_settled());
        drop(queues);
        for effect in effects {
            match effect {
                Effect::Granted(ticket) => self.notices.granted(ticket),
                Effect::Removed(ticket) => self.notices.removed(ticket),
            }
        }
        if !settled {
            self.unsettled.notify_one();
        }
        result
    }
}

#[async_trait]
impl Session for ZkSession {
    fn lease(&self) -> Duration {
        self.link.lease
    }

    async fn renew(&self, _: Moment) -> Result<Moment> {
        let (connection, clock) = (self.link.connection().await?, Clock::system());
        let sent = clock.now();
        self.stamp(&connection).await?;
        let shortest = self.link.ensemble.shortest_lease().unwrap_or(self.link.lease);
        let beat = Beat { sent, confirmed: clock.now() };
        Ok(self.heartbeats.lock().confirm(beat, relay_time(shortest)))
    }

    async fn apply(&self, batch: &Batch, resent: bool) -> Result<Vec<Outcome>> {
        let connection = self.link.connection().await?;
        let audits = self.audits.load(Relaxed);
        let outcomes = self.write(&connection, batch, resent).await?;
        // An audit that began before the new tickets were placed has passed them over.
        if self.audits.load(Relaxed) != audits {
            self.reaudit.notify_one();
        }
        Ok(outcomes)
    }

    async fn listen(&self) -> Error {
        let probe = async {
            // A client that is gone before its first heartbeat has no use for the answer.
            tokio::time::sleep(self.link.lease / 8).await;
            while self.link.ensemble.probe(self.link.lease).await.is_err() {
                tokio::time::sleep(self.link.lease).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            over = self.follow() => over,
            never = self.sweep() => match never {},
            never = probe => never,
        }
    }

    async fn close(&self) -> Result<()> {
        let _ = tokio::time::timeout(self.link.patience / 2, self.sweep_all()).await;
        self.link.close().await
    }
}

pub(crate) fn describe(client: &Client) -> Vec<u8> {
    serde_json::to_vec(client).expect("numbers and strings always serialize")
}

/// A session whose own nodes are gone has expired, or its namespace has been deleted.
fn own_node_failed(code: &Code, path: &str) -> Error {
    match code {
        Code::NoNode => Error::new(ErrorKind::Lost, "the session's nodes are gone"),
        _ => refused(code, path),
    }
}
