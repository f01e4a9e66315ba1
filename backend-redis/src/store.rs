//! What the engine asks of Redis.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use polylock_api::admin::Admin;
use polylock_api::store::{Layout, Notices, Session, SessionId, Store, patiently};
use polylock_api::{Capabilities, Name, Result, Settings, Status};
use redis::{ToRedisArgs, Value};

use crate::error::{unreadable, without_session};
use crate::info::Info;
use crate::reader::holders_differ;
use crate::redlock::Stamps;
use crate::route::{Place, Quorum, Router};
use crate::scripts::OPERATOR;
use crate::session::RedisSession;
use crate::{RedisOptions, layout, reply};

/// The store under a [`RedisLock`](crate::RedisLock). See the [crate] for an example.
pub struct RedisStore {
    pub(crate) router: Arc<Router>,
    pub(crate) endpoint: String,
    pub(crate) settings: Settings,
    pub(crate) grace: Duration,
    pub(crate) min_replicas: u32,
    /// The `run_id` of the first shard's server, when the client connected.
    pub(crate) process: Option<String>,
    pub(crate) stamps: Stamps,
}

impl RedisStore {
    async fn start(options: &RedisOptions, settings: &Settings) -> Result<Self> {
        options.validate(settings)?;
        let router = Arc::new(Router::new(options, settings));
        let describe = || async { Info::of(&router.locate(0, Quorum::All).await?.node).await };
        let info = patiently(describe).await?;
        info.check_suits(router.is_cluster())?;
        let store = Self {
            router,
            endpoint: options.endpoint(settings),
            settings: settings.clone(),
            grace: options.grace(settings),
            min_replicas: options.min_replicas,
            process: info.get("run_id").map(str::to_owned),
            stamps: Stamps::default(),
        };
        store.await_graces().await?;
        Ok(store)
    }

    pub(crate) async fn place_of(&self, name: &Name) -> Result<Place> {
        self.router.locate(self.router.shard(name), Quorum::All).await
    }
}

/// Runs one of the operations that need no session.
pub(crate) async fn operate(place: &Place, arguments: impl ToRedisArgs) -> Result<Value> {
    place.call(&OPERATOR, arguments).await.map_err(without_session)
}

#[async_trait]
impl Store for RedisStore {
    type Options = RedisOptions;

    async fn connect(options: RedisOptions, settings: &Settings) -> Result<Self> {
        let store = Self::start(&options, settings).await;
        store.map_err(|error| without_session(error).with_endpoint(options.endpoint(settings)))
    }

    fn endpoint(&self) -> &str {
        &self.endpoint
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::all("redis")
    }

    async fn open(
        &self,
        shard: usize,
        id: SessionId,
        notices: Notices,
    ) -> Result<Arc<dyn Session>> {
        let place = self.past_grace(shard).await?;
        let session = RedisSession::open(self, place, id, notices).await;
        Ok(Arc::new(session.map_err(without_session)?))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        crate::reader::status(&self.place_of(name).await?, name).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        let mut all = Vec::new();
        for shard in 0..self.router.shards() {
            let place = self.router.locate(shard, Quorum::All).await?;
            all.extend(crate::reader::list(&place, prefix).await?);
        }
        Ok(all)
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        let place = self.place_of(name).await?;
        let removed = operate(&place, ("force", layout::queue_field(name))).await?;
        reply::number(&removed).ok_or_else(|| unreadable("a count"))
    }

    async fn changed(&self, seen: &Status) -> Result<()> {
        let place = self.place_of(&seen.name).await?;
        crate::reader::watch(&place, &seen.name, |now| holders_differ(seen, now)).await
    }

    fn layout(&self) -> Layout {
        Layout { shards: self.router.shards(), ..Layout::default() }
    }

    fn shard(&self, name: &Name) -> usize {
        self.router.shard(name)
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(self)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}
