//! How a session hears of grants and removals: one watch stream, and reads for what it may miss.
//!
//! Watches always start at the present, and a read covers the time before. One that started in the
//! past would wait for etcd's catch-up loop, and could lose a delete to compaction.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use etcd_client::{WatchFilterType, WatchOptions, WatchRequestSender, WatchResponse};
use futures_util::{StreamExt, TryStreamExt, stream};
use polylock_api::{Error, ErrorKind, Result};
use tokio::time::sleep;

use crate::error::{Failure, expired};
use crate::member::{Member, header};
use crate::read::AT_ONCE;
use crate::session::EtcdSession;
use crate::view::News;
use crate::waits::{OWN_WATCH, Order};

const AFTER_FAILURE: Duration = Duration::from_millis(50);
const SWEEP: Duration = Duration::from_secs(1);

impl EtcdSession {
    /// Keeps a stream open on whichever member the client uses.
    pub async fn watch(&self) -> Infallible {
        loop {
            let Err(error) = self.connection.follow(|member| self.stream(member)).await;
            tracing::debug!(cause = error.message(), "the watch stream broke");
            self.pause(&error).await;
        }
    }

    /// Reads the queues that are due.
    pub async fn read_queues(&self) -> Infallible {
        loop {
            self.due.notified().await;
            let due = std::mem::take(&mut self.waits.lock().due);
            let reads = stream::iter(due).for_each_concurrent(AT_ONCE, |name| async move {
                match self.connection.snapshot(&name).await {
                    Ok(snapshot) => self.update(&name, |view| view.load(snapshot, self.id)),
                    Err(error) => {
                        self.pause(&error).await;
                        self.update(&name, |_| {});
                    }
                }
            });
            reads.await;
        }
    }

    /// Lets go of what is idle, and has the queues checked that are overdue.
    pub async fn sweep(&self) -> Infallible {
        loop {
            sleep(SWEEP).await;
            self.waits.lock().sweep();
            self.slots.lock().shrink();
            self.rouse();
        }
    }

    /// Reads the session's own keys whenever it is poked, until they are gone.
    pub async fn read_notes(&self) -> Error {
        loop {
            self.poked.notified().await;
            while let Err(error) = self.take_notes().await {
                if error.kind() == ErrorKind::Lost {
                    return error;
                }
                self.pause(&error).await;
            }
        }
    }

    async fn take_notes(&self) -> Result<()> {
        let keys = &self.connection.keys;
        let (_, own) = self.connection.scan(keys.session(self.id)).await?;
        let (_session, notes) = own.split_first().ok_or_else(expired)?;
        let removed = notes.iter().filter_map(|note| keys.noted(self.id, note.key()));
        removed.for_each(|serial| self.tell(News::Removed(serial)));
        let notes = stream::iter(notes).map(Ok);
        notes.try_for_each_concurrent(AT_ONCE, |note| self.connection.delete(note.key())).await
    }

    /// A refusal will not pass as soon as an outage, and may cost the server a password check.
    async fn pause(&self, error: &Error) {
        let is_outage = error.kind() == ErrorKind::Unavailable;
        sleep(if is_outage { AFTER_FAILURE } else { self.connection.settings.patience() }).await;
    }

    async fn stream(&self, member: Arc<Member>) -> Result<Infallible, Failure> {
        self.waits.lock().rewatch();
        let key = self.connection.keys.session(self.id);
        let own = WatchOptions::new().with_prefix().with_watch_id(OWN_WATCH);
        let (requests, mut responses) = member.watches().watch(key, Some(own)).await?.split();
        let receive = async {
            loop {
                self.hear(&open(responses.message().await?)?)?;
            }
        };
        tokio::select! {
            broken = receive => broken,
            broken = self.send_orders(requests) => broken,
        }
    }

    async fn send_orders(&self, mut requests: WatchRequestSender) -> Result<Infallible, Failure> {
        loop {
            let orders = std::mem::take(&mut self.waits.lock().orders);
            for order in orders {
                match order {
                    Order::Watch(id, name) => {
                        let all = WatchOptions::new().with_prefix().with_watch_id(id);
                        let deletes = all.with_filters([WatchFilterType::NoPut]);
                        requests.watch(self.connection.keys.queue(&name), Some(deletes)).await?;
                    }
                    Order::Cancel(id) => requests.cancel(id).await?,
                }
            }
            self.orders.notified().await;
        }
    }

    fn hear(&self, response: &WatchResponse) -> Result<()> {
        // A deleted key has no version.
        let keys = response.events().iter().filter_map(|event| event.kv());
        let mut deleted = keys.filter(|key| key.version() == 0);
        if response.watch_id() == OWN_WATCH {
            let own = self.connection.keys.session(self.id);
            if deleted.any(|key| key.key() == own.as_bytes()) {
                self.notices.ended(expired());
            }
            self.poked.notify_one();
            return Ok(());
        }
        let Some(name) = self.waits.lock().name(response.watch_id()) else { return Ok(()) };
        let revision = header(response.header())?.revision();
        self.update(&name, |view| {
            if response.created() {
                view.watched(Some(revision));
            }
            deleted.for_each(|key| view.deleted(key.mod_revision(), key.key()));
        });
        Ok(())
    }
}

/// The next response on a watch stream, unless the server has refused or dropped a watch.
pub(crate) fn open(response: Option<WatchResponse>) -> Result<WatchResponse, Failure> {
    let response = response.ok_or_else(|| Failure::unavailable("the watch stream has ended"))?;
    // A stream keeps the auth token that it began with, so a refusal calls for a new connection.
    if response.canceled() && (response.created() || response.compact_revision() != 0) {
        let reason = response.cancel_reason();
        return Err(Failure::unavailable(format!("the server cancelled a watch: {reason:?}")));
    }
    Ok(response)
}
