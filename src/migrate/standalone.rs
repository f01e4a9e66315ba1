//! A client of one backend, which heeds what migrations have left in its namespace.

use std::sync::Arc;

use async_trait::async_trait;
use polylock_api::admin::Admin;
use polylock_api::{Capabilities, DistributedLock, Guard, Name, Request, Result, Status};

use super::numbering::Numbering;
use super::recheck::{Known, within};
use super::record::Record;

/// Makes a backend's client hand out the tokens that a migration into its namespace has fixed.
/// [`Config::connect`](crate::Config::connect) does this for a config without `[migrate_from]`.
///
/// It is `InvalidConfig` if a migration into the namespace is not cut over yet, or if one has taken
/// its locks elsewhere. The record is read now, and before the first grant of each later session.
///
/// ```
/// use std::sync::Arc;
/// use polylock::{Locks, MemoryLock, migrate};
///
/// # #[tokio::main] async fn main() -> polylock::Result<()> {
/// let locks = Locks::from(migrate::standalone(Arc::new(MemoryLock::new())).await?);
/// locks.lock("a").await?.release().await
/// # }
/// ```
pub async fn standalone(backend: Arc<dyn DistributedLock>) -> Result<Arc<dyn DistributedLock>> {
    let client = Standalone { backend, known: Known::new() };
    if let Err(error) = client.numbering().await {
        // Its session would stand in the way of the cut-over until it expired.
        let _ = client.close().await;
        return Err(error);
    }
    Ok(Arc::new(client))
}

#[derive(Debug)]
struct Standalone {
    backend: Arc<dyn DistributedLock>,
    known: Known<Numbering>,
}

impl Standalone {
    fn known(&self) -> Option<Numbering> {
        self.known.get(self.sessions_opened())
    }

    async fn numbering(&self) -> Result<Numbering> {
        if let Some(numbering) = self.known() {
            return Ok(numbering);
        }
        let sessions = self.sessions_opened();
        let numbering = match self.admin() {
            Some(admin) => admit(admin).await?,
            None => Numbering::default(),
        };
        self.known.set(sessions, numbering);
        Ok(numbering)
    }
}

/// Refuses a namespace that a client may not use alone, and holds back a cut-over away from it.
async fn admit(admin: &dyn Admin) -> Result<Numbering> {
    loop {
        let record = Record::read(admin).await?;
        if let Some(arrival) = record.moves.awaited() {
            return Err(arrival.is_not_over());
        }
        if let Some(departure) = record.moves.left() {
            return Err(departure.has_left());
        }
        if record.veto(admin).await? {
            return Ok(record.moves.numbering());
        }
    }
}

#[async_trait]
impl DistributedLock for Standalone {
    async fn acquire(&self, request: Request) -> Result<Option<Guard>> {
        let mut rejoined = false;
        loop {
            let Some(guard) = self.backend.acquire(request.clone()).await? else { return Ok(None) };
            let numbering = match self.known() {
                Some(numbering) => numbering,
                None => {
                    let read = Box::pin(within(request.wait(), || self.numbering())).await;
                    let numbering = read.map_err(|error| error.with_name(request.name()))?;
                    if !guard.is_held() {
                        continue;
                    }
                    numbering
                }
            };
            let token = numbering.grant(guard.token(), &mut rejoined);
            if let Some(token) = token.map_err(|error| error.with_name(request.name()))? {
                return Ok(Some(guard.with_token(token)));
            }
        }
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        let status = self.backend.status(name).await?;
        Ok(self.numbering().await?.status(status))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        let (all, numbering) = (self.backend.list(prefix).await?, self.numbering().await?);
        Ok(all.into_iter().map(|status| numbering.status(status)).collect())
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        self.backend.force_release(name).await
    }

    fn capabilities(&self) -> Capabilities {
        self.backend.capabilities()
    }

    async fn close(&self) -> Result<()> {
        self.backend.close().await
    }

    async fn changed(&self, seen: &Status) -> Result<()> {
        let numbering = self.numbering().await?;
        if numbering == Numbering::default() {
            return self.backend.changed(seen).await;
        }
        // The backend compares holders by its own tokens.
        let own = self.backend.status(&seen.name).await?;
        if numbering.status(own.clone()).holders == seen.holders {
            self.backend.changed(&own).await?;
        }
        Ok(())
    }

    fn admin(&self) -> Option<&dyn Admin> {
        self.backend.admin()
    }

    fn sessions_opened(&self) -> u64 {
        self.backend.sessions_opened()
    }
}
