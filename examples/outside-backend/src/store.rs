//! The client's side: all that the engine asks of a backend.

use std::sync::Arc;
use std::time::Duration;

use polylock_api::store::{Batch, Moment, Notices, Outcome, Session, SessionId, Store};
use polylock_api::{Capabilities, Error, Name, Result, Settings, Status, async_trait};

use crate::server::{Connection, Tables};

/// One client of one namespace.
#[derive(Clone, Debug)]
pub struct TableStore {
    connection: Connection,
    settings: Settings,
}

impl TableStore {
    fn call<T>(&self, call: impl FnOnce(&mut Tables) -> T) -> Result<T> {
        self.connection.call(&self.settings.namespace, call)
    }
}

#[async_trait]
impl Store for TableStore {
    type Options = Connection;

    async fn connect(connection: Connection, settings: &Settings) -> Result<Self> {
        Ok(Self { connection, settings: settings.clone() })
    }

    fn endpoint(&self) -> &str {
        "tables://"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::all("tables")
    }

    async fn open(&self, _: usize, id: SessionId, notices: Notices) -> Result<Arc<dyn Session>> {
        self.call(|tables| tables.open(id, self.settings.lease))?;
        Ok(Arc::new(TableSession { store: self.clone(), id, notices }))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        self.call(|tables| tables.status(name))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        self.call(|tables| tables.list(prefix))
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        self.call(|tables| tables.force_release(name))
    }
}

struct TableSession {
    store: TableStore,
    id: SessionId,
    notices: Notices,
}

#[async_trait]
impl Session for TableSession {
    fn lease(&self) -> Duration {
        self.store.settings.lease
    }

    /// The server counts the lease from when it hears the heartbeat, which is after `sent`.
    async fn renew(&self, sent: Moment) -> Result<Moment> {
        self.store.call(|tables| tables.renew(self.id, self.lease()))?.map(|()| sent)
    }

    async fn apply(&self, batch: &Batch, _resent: bool) -> Result<Vec<Outcome>> {
        self.store.call(|tables| tables.apply(self.id, batch, &self.store.settings.client))?
    }

    async fn listen(&self) -> Error {
        loop {
            // Subscribing and reading in one transaction leaves no gap in which to miss a release.
            match self.store.call(|tables| (tables.bell.subscribe(), tables.news(self.id))) {
                Ok((mut bell, Ok(news))) => {
                    news.removed.into_iter().for_each(|ticket| self.notices.removed(ticket));
                    news.granted.into_iter().for_each(|ticket| self.notices.granted(ticket));
                    let _ = bell.changed().await;
                }
                Ok((_, Err(expired))) => return expired,
                Err(_cut_off) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    async fn close(&self) -> Result<()> {
        self.store.call(|tables| tables.close(self.id))
    }
}
