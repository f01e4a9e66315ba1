//! A client that takes each lock on two backends.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use polylock_api::admin::Admin;
use polylock_api::{
    Capabilities, DistributedLock, Entry, FencingToken, Guard, Name, Request, Result, Status,
};
use tokio::{select, try_join};

use super::Side;
use super::both::Both;
use super::queues::{is_twin, merge};
use super::recheck::{Known, within};
use super::route::{Route, Stage};

/// How long a live holder is given to free the other half of a lock that was forced.
const REACTION: Duration = Duration::from_millis(500);

/// Takes each lock on the old backend and then on the new one, and loses it when either does. So it
/// excludes the clients of both. Its tokens are the old backend's until the cut-over, and the new
/// one's from then on.
///
/// [`Config::connect`](crate::Config::connect) makes one for a config with `[migrate_from]`.
///
/// ```
/// use std::sync::Arc;
/// use polylock::migrate::{Migrating, Side};
/// use polylock::{Locks, MemoryLock, MemoryStore, Role, Settings};
///
/// # #[tokio::main] async fn main() -> polylock::Result<()> {
/// let side = async |store: &MemoryStore, id: &str, role| {
///     let mut settings = Settings::default();
///     settings.client.role = Some(role);
///     let lock = Arc::new(MemoryLock::connect(store.clone(), &settings).await?);
///     polylock::Result::<_>::Ok(Side { lock, id: id.into() })
/// };
/// let (old, new) = (MemoryStore::new(), MemoryStore::new());
/// let leaving = side(&old, "old", Role::Leaving { to: "new".into() }).await?;
/// let arriving = side(&new, "new", Role::Arriving).await?;
/// let locks = Locks::new(Migrating::connect(leaving, arriving).await?);
///
/// let guard = locks.lock("stock").await?;
/// assert!(Locks::new(old.client()).lock("stock").try_now().await?.is_none());
/// guard.release().await
/// # }
/// ```
#[derive(Debug)]
pub struct Migrating {
    route: Route,
    known: Known<Stage>,
}

/// How the wait for the new backend ends, for one who holds the lock on the old.
enum Second {
    Granted(Guard, FencingToken),
    Busy,
    /// The old ticket is from before the move into the old backend, so its token is too low.
    Stale,
}

impl Migrating {
    /// Begins the migration if nobody has. From then on until the cut-over, the new namespace
    /// refuses clients that would use it alone.
    ///
    /// It is `InvalidConfig` if the new namespace is in use, or either has been left.
    pub async fn connect(old: Side, new: Side) -> Result<Self> {
        let client = Self { route: Route::new(old, new), known: Known::new() };
        if let Err(error) = client.stage().await {
            let _ = client.close().await;
            return Err(error);
        }
        Ok(client)
    }

    /// Before the cut-over this reads the records, since any grant may be the first after it.
    async fn stage(&self) -> Result<Stage> {
        let sessions = self.sessions_opened();
        if let Some(stage) = self.known.get(sessions).filter(|stage| stage.new.is_some()) {
            return Ok(stage);
        }
        let stage = self.route.settle().await?;
        if stage.new.is_some() && self.known.get(sessions).is_some_and(|it| it.new.is_none()) {
            tracing::info!(
                to = self.route.new.id,
                "cut over: tokens now come from the new backend"
            );
        }
        self.known.set(sessions, stage);
        Ok(stage)
    }

    /// Takes the lock on the new backend too, and chooses between the two tokens.
    async fn second(
        &self,
        request: &Request,
        old: FencingToken,
        old_rejoined: &mut bool,
    ) -> Result<Second> {
        // While this client was away, a move back may have begun, whose clients hold what it is
        // about to wait for and wait for what it holds.
        if self.known.get(self.sessions_opened()).is_none() {
            within(request.wait(), || self.stage()).await?;
        }
        let mut rejoined = false;
        loop {
            let Some(new) = self.route.new.lock.acquire(request.clone()).await? else {
                return Ok(Second::Busy);
            };
            let token = match within(request.wait(), || self.stage()).await? {
                Stage { old: numbering, new: None } => match numbering.grant(old, old_rejoined)? {
                    Some(token) => token,
                    None => return Ok(Second::Stale),
                },
                Stage { new: Some(numbering), .. } => {
                    match numbering.grant(new.token(), &mut rejoined)? {
                        Some(token) => token,
                        // The old lock keeps its place meanwhile.
                        None => continue,
                    }
                }
            };
            if new.is_held() {
                return Ok(Second::Granted(new, token));
            }
        }
    }

    async fn statuses(&self, name: &Name) -> Result<(Status, Status)> {
        try_join!(self.route.old.lock.status(name), self.route.new.lock.status(name))
    }
}

#[async_trait]
impl DistributedLock for Migrating {
    async fn acquire(&self, request: Request) -> Result<Option<Guard>> {
        let (name, mut rejoined) = (request.name(), false);
        loop {
            let Some(old) = self.route.old.lock.acquire(request.clone()).await? else {
                return Ok(None);
            };
            let second = select! {
                biased;
                () = old.lost() => continue,
                second = self.second(&request, old.token(), &mut rejoined) => second,
            };
            match second.map_err(|error| error.with_name(name))? {
                Second::Granted(new, token) if old.is_held() => {
                    return Ok(Some(Guard::new(name.clone(), token, Both::new(old, new))));
                }
                Second::Granted(..) | Second::Stale => {}
                Second::Busy => {
                    // So that `None` means that nothing is held, not that soon nothing will be.
                    let _ = old.release().await;
                    return Ok(None);
                }
            }
        }
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        let (old, new) = self.statuses(name).await?;
        Ok(merge(self.stage().await?, old, new))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        let Route { old, new, .. } = &self.route;
        let (old, new) = try_join!(old.lock.list(prefix), new.lock.list(prefix))?;
        let mut pairs: BTreeMap<Name, [Status; 2]> = BTreeMap::new();
        for (side, all) in [old, new].into_iter().enumerate() {
            for status in all {
                let name = status.name.clone();
                let idle = |name: &Name| [(); 2].map(|()| Status::new(name.clone(), Vec::new()));
                pairs.entry(name).or_insert_with_key(idle)[side] = status;
            }
        }
        let stage = self.stage().await?;
        let merged = pairs.into_values().map(|[old, new]| merge(stage, old, new));
        Ok(merged.filter(|status| status.is_held() || !status.waiters.is_empty()).collect())
    }

    /// Forces the backend that every holder is on. A live holder then gives up the other, where
    /// forcing it at once might hit the successor. One that is dead or frozen is forced there too.
    async fn force_release(&self, name: &Name) -> Result<usize> {
        let (old, new) = (&self.route.old.lock, &self.route.new.lock);
        let (first, other) =
            if self.stage().await?.new.is_some() { (new, old) } else { (old, new) };
        let (forced, halves) = try_join!(first.status(name), other.status(name))?;
        let count = first.force_release(name).await?;
        let was_forced = |half: &Entry| forced.holders.iter().any(|holder| is_twin(holder, half));
        let stuck = |now: &Status| {
            now.is_held()
                && now.holders.iter().all(|it| halves.holders.contains(it) && was_forced(it))
        };
        if count > 0 && stuck(&halves) {
            tokio::time::sleep(REACTION).await;
            if stuck(&other.status(name).await?) {
                other.force_release(name).await?;
            }
        }
        Ok(count)
    }

    fn capabilities(&self) -> Capabilities {
        let (old, new) = (self.route.old.lock.capabilities(), self.route.new.lock.capabilities());
        Capabilities {
            backend: new.backend,
            ordered: old.ordered && new.ordered,
            shared: old.shared && new.shared,
            permits: old.permits && new.permits,
        }
    }

    async fn close(&self) -> Result<()> {
        self.route.close().await
    }

    async fn changed(&self, seen: &Status) -> Result<()> {
        let (old, new) = self.statuses(&seen.name).await?;
        if merge(self.stage().await?, old.clone(), new.clone()).holders != seen.holders {
            return Ok(());
        }
        select! {
            biased;
            changed = self.route.old.lock.changed(&old) => changed,
            changed = self.route.new.lock.changed(&new) => changed,
        }
    }

    /// That of the new backend.
    fn admin(&self) -> Option<&dyn Admin> {
        self.route.new.lock.admin()
    }

    fn sessions_opened(&self) -> u64 {
        self.route.old.lock.sessions_opened() + self.route.new.lock.sessions_opened()
    }
}
