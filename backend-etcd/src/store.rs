//! The store: opens sessions, and reads and forces queues.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use etcd_client::{Compare, CompareOp, KeyValue, Txn, TxnOp, TxnOpResponse, WatchOptions};
use polylock_api::admin::Admin;
use polylock_api::store::{Layout, Notices, Session, SessionId, Store, granted};
use polylock_api::{Address, Capabilities, Error, ErrorKind, Name, Result, Settings, Status};

use crate::EtcdOptions;
use crate::batch::GROUP;
use crate::connection::Connection;
use crate::error::malformed;
use crate::layout::{Ticket, entry};
use crate::lease::put;
use crate::listen::open;
use crate::read::in_queue_order;
use crate::session::EtcdSession;

/// The least that etcd grants with its default election timeout.
const SHORTEST_LEASE: Duration = Duration::from_secs(2);

/// For each put by a user, etcd may check that user's rights to every key on the lease, and all
/// writes wait while it does. So a client that logs in spreads its tickets over several leases.
const USER_SESSION_ROOM: usize = 1024;
const USER_SESSIONS: usize = 1024;

/// The [`Store`] under an [`EtcdLock`](crate::EtcdLock).
pub struct EtcdStore {
    connection: Arc<Connection>,
    endpoint: String,
}

#[async_trait]
impl Store for EtcdStore {
    type Options = EtcdOptions;

    async fn connect(EtcdOptions { endpoints }: EtcdOptions, settings: &Settings) -> Result<Self> {
        let invalid = |why| Err(Error::new(ErrorKind::InvalidConfig, why));
        if endpoints.is_empty() {
            return invalid("etcd needs at least one endpoint");
        }
        if settings.username.is_some() != settings.password.is_some() {
            return invalid("on etcd, username and password go together, and only one is set");
        }
        let endpoint = format!("etcd://{}", Address::list(&endpoints));
        let settings = Settings { lease: settings.lease.max(SHORTEST_LEASE), ..settings.clone() };
        Ok(Self { connection: Arc::new(Connection::new(endpoints, settings)), endpoint })
    }

    fn endpoint(&self) -> &str {
        &self.endpoint
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::all("etcd")
    }

    async fn open(&self, _: usize, id: SessionId, notices: Notices) -> Result<Arc<dyn Session>> {
        Ok(Arc::new(EtcdSession::open(self.connection.clone(), id, notices).await?))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        Ok(status(name.clone(), self.queue(name).await?))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        let keys = &self.connection.keys;
        let mut queues = BTreeMap::<Name, Vec<KeyValue>>::new();
        for stored in self.connection.scan(keys.names(prefix)).await?.1 {
            if let Some(name) = keys.name_of(stored.key()) {
                queues.entry(name).or_default().push(stored);
            }
        }
        Ok(queues.into_iter().map(|(name, queue)| status(name, in_queue_order(queue))).collect())
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        let mut holders = self.queue(name).await?;
        holders.truncate(granted(holders.iter().map(|stored| Ticket::read(stored).mode)));
        let mut removed = 0;
        while !holders.is_empty() {
            let next = holders.split_off(holders.len().saturating_sub(GROUP));
            let evict = || Txn::new().and_then(Vec::from_iter(next.iter().map(|h| self.evict(h))));
            for (holder, answer) in
                next.iter().zip(self.connection.txn(evict).await?.op_responses())
            {
                let TxnOpResponse::Txn(eviction) = answer else { return Err(malformed()) };
                removed += usize::from(eviction.succeeded());
                // One that is still there has moved to a new lease meanwhile.
                if let [TxnOpResponse::Get(now)] = &eviction.op_responses()[..] {
                    let is_same =
                        |now: &&KeyValue| now.create_revision() == holder.create_revision();
                    holders.extend(now.kvs().iter().filter(is_same).cloned());
                }
            }
        }
        Ok(removed)
    }

    async fn changed(&self, seen: &Status) -> Result<()> {
        let watch = self.connection.follow(|member| async move {
            let queue = self.connection.keys.queue(&seen.name);
            let all = WatchOptions::new().with_prefix();
            let mut events = member.watches().watch(queue, Some(all)).await?;
            let _created = open(events.message().await?)?;
            if self.status(&seen.name).await?.holders == seen.holders {
                open(events.message().await?)?;
            }
            Ok(())
        });
        watch.await
    }

    fn layout(&self) -> Layout {
        // A join spells the namespace three times, and etcd takes 1.5 MiB in a request.
        let batch = (32 * 1024 / self.connection.keys.names("").len()).min(512);
        let Settings { username, tls, .. } = &self.connection.settings;
        if username.is_some() || tls.as_ref().is_some_and(|tls| tls.cert.is_some()) {
            Layout { batch, shards: 1, sessions: USER_SESSIONS, session_room: USER_SESSION_ROOM }
        } else {
            Layout { batch, ..Layout::default() }
        }
    }

    fn footprint(&self, _: &Name) -> usize {
        1
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(&*self.connection)
    }
}

impl EtcdStore {
    async fn queue(&self, name: &Name) -> Result<Vec<KeyValue>> {
        Ok(in_queue_order(self.connection.scan(self.connection.keys.queue(name)).await?.1))
    }

    /// Deletes a ticket if it is still there, and leaves a note where its session is watching.
    fn evict(&self, holder: &KeyValue) -> TxnOp {
        let Ticket { key, position, owner, .. } = Ticket::read(holder);
        let note = owner.map(|owner| put(self.connection.keys.note(owner), "", holder.lease()));
        let is_unchanged = [
            Compare::create_revision(key.clone(), CompareOp::Equal, position),
            Compare::lease(key.clone(), CompareOp::Equal, holder.lease()),
        ];
        let ops = Vec::from_iter(note.into_iter().chain([TxnOp::delete(key.clone(), None)]));
        TxnOp::txn(Txn::new().when(is_unchanged).and_then(ops).or_else([TxnOp::get(key, None)]))
    }
}

fn status(name: Name, queue: Vec<KeyValue>) -> Status {
    Status::new(name, queue.iter().map(entry).collect())
}

impl fmt::Debug for EtcdStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EtcdStore").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}
