//! Finding the primary of a shard, on the word of a majority of witnesses.
//!
//! Any two majorities share a witness. So a heartbeat that counts on an old primary was begun before
//! the witnesses let a new primary's grace begin, and it runs out before that grace does.

mod cluster;
mod place;
mod sentinel;
#[cfg(test)]
mod tests;
mod witnesses;

use std::sync::Arc;

use polylock_api::{Address, Error, ErrorKind, Name, Result, Settings};
use redis::{Value, cmd};

pub(crate) use self::place::Place;
pub(crate) use self::witnesses::Quorum;
use self::witnesses::{Primary, Question, Witnesses};
use crate::layout::{self, CLUSTER_SHARDS};
use crate::net::{Dialer, Pool};
use crate::{RedisOptions, Topology, error, reply};

pub(crate) struct Router {
    pool: Arc<Pool>,
    keys: Vec<Arc<str>>,
    way: Way,
}

enum Way {
    Single(Address),
    Sentinel(Witnesses, Arc<str>),
    Cluster(Witnesses),
}

impl Router {
    pub fn new(options: &RedisOptions, settings: &Settings) -> Self {
        let pool = Pool::new(Dialer::new(settings, options.db));
        let witnesses = |pool, seeds: &[_]| Witnesses::new(pool, seeds, &options.address_map);
        let way = match &options.topology {
            Topology::Single(server) => Way::Single(server.clone()),
            Topology::Cluster(seeds) => Way::Cluster(witnesses(pool.clone(), seeds)),
            Topology::Sentinel { sentinels, service } => {
                let dialer = Dialer {
                    username: options.sentinel_username.clone(),
                    password: options.sentinel_password.clone(),
                    ..Dialer::new(settings, 0)
                };
                Way::Sentinel(witnesses(Pool::new(dialer), sentinels), service.as_str().into())
            }
        };
        let key = |tag| layout::key(&settings.namespace, tag).into();
        let keys = match way {
            Way::Cluster(_) => CLUSTER_SHARDS.map(|(tag, _)| key(tag)).into(),
            _ => vec![key(0)],
        };
        Self { pool, keys, way }
    }

    pub fn shards(&self) -> usize {
        self.keys.len()
    }

    pub fn shard(&self, name: &Name) -> usize {
        if self.is_cluster() { layout::cluster_shard(name) } else { 0 }
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.way, Way::Cluster(_))
    }

    pub fn has_witnesses(&self) -> bool {
        !matches!(self.way, Way::Single(_))
    }

    /// Where a shard is now. The witnesses are asked anew.
    pub async fn locate(&self, shard: usize, quorum: Quorum) -> Result<Place> {
        let place = self.place(shard, self.primary(shard, quorum).await?, false);
        let Way::Cluster(witnesses) = &self.way else { return Ok(place) };

        // Half-way through a migration the witnesses name the old owner, and it names the new.
        let owner = place.node.heartbeats.connection().await?;
        let target = match owner.send(cmd("EXISTS").arg(&*place.key), false).await? {
            Value::ServerError(redirect) if redirect.code() == "ASK" => {
                cluster::redirect(redirect.details().unwrap_or_default(), &place.node.address)
            }
            reply => return owner.accept(reply).map(|_| place).map_err(error::without_session),
        };
        let address = witnesses.reach(target.ok_or_else(|| error::unreadable("a redirect"))?);
        let importer = self.pool.node(&address).heartbeats.connection().await?;
        let id = importer.call(cmd("CLUSTER").arg("MYID"), false).await?;
        let id = reply::text(&id).ok_or_else(|| error::unreadable("a node id"))?.to_owned();
        Ok(self.place(shard, Primary { id, address }, true))
    }

    /// Asks anew whether a shard is still at `place`. No session outlives a move, so that is `Lost`.
    pub async fn confirm(&self, place: &Place) -> Result<()> {
        let id = match place.asking {
            true => self.locate(place.shard, Quorum::All).await?.id,
            false => self.primary(place.shard, Quorum::All).await?.id,
        };
        if id == place.id {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Lost, format!("{} is no longer the primary", place.node.address)))
    }

    async fn primary(&self, shard: usize, quorum: Quorum) -> Result<Primary> {
        match &self.way {
            Way::Single(address) => Ok(Primary { id: String::new(), address: address.clone() }),
            Way::Sentinel(witnesses, service) => {
                witnesses.ask(Question::Service(service.clone()), Quorum::All).await
            }
            Way::Cluster(witnesses) => {
                witnesses.ask(Question::Slot(CLUSTER_SHARDS[shard].1), quorum).await
            }
        }
    }

    fn place(&self, shard: usize, Primary { id, address }: Primary, asking: bool) -> Place {
        Place { shard, key: self.keys[shard].clone(), node: self.pool.node(&address), id, asking }
    }
}
