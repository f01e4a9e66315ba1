//! The grace: after Redis may have forgotten a lock, no session opens until its holder has run out.

use std::time::Duration;

use futures_util::future::join_all;
use polylock_api::store::patiently;
use polylock_api::{ErrorKind, Result};
use redis::Value;
use tokio::time::sleep;

use crate::error::{unavailable, unreadable, without_session};
use crate::reply::{items, number, text};
use crate::route::{Place, Quorum};
use crate::scripts::SESSIONS;
use crate::store::RedisStore;

/// A server that keeps forgetting is not waited for without end.
const MOST_GRACES: u32 = 3;

const WHY: &str = "Redis has no whole record of the namespace: this is its first use, or Redis \
                   has restarted, failed over, or lost or moved its data";

/// What a shard says before a session is opened.
enum Readiness {
    Whole {
        grace_left: Duration,
    },
    /// It must be reset. The server has this history.
    Broken {
        history: String,
    },
}

impl RedisStore {
    /// Finds a shard, resets it if it is not whole, and returns what is left of its grace.
    pub(crate) async fn prepare(&self, shard: usize) -> Result<(Place, Duration)> {
        let place = self.router.locate(shard, Quorum::All).await?;
        let history = match self.readiness(&place, "").await? {
            Readiness::Whole { grace_left } => return Ok((place, grace_left)),
            Readiness::Broken { history } => history,
        };
        // The history is read before the witnesses speak and checked after, so they spoke of this
        // reign of the server, and not of an earlier one.
        if self.router.locate(shard, Quorum::Others).await?.id == place.id
            && let Readiness::Whole { grace_left } = self.readiness(&place, &history).await?
        {
            return Ok((place, grace_left));
        }
        Err(unavailable("the primary is changing"))
    }

    /// Like [`prepare`](Self::prepare), but a shard in its grace is `Unavailable`.
    pub(crate) async fn past_grace(&self, shard: usize) -> Result<Place> {
        match self.prepare(shard).await? {
            (place, Duration::ZERO) => Ok(place),
            (_, left) => {
                Err(unavailable(format!("nothing is granted for {left:.1?} (redis.grace). {WHY}")))
            }
        }
    }

    /// Starts the graces of all shards at once, and waits them out.
    pub(crate) async fn await_graces(&self) -> Result<()> {
        for _ in 0..MOST_GRACES {
            let wait = patiently(|| self.longest_grace()).await?;
            if wait.is_zero() {
                break;
            }
            let endpoint = &*self.endpoint;
            tracing::warn!(
                endpoint,
                "waiting {wait:.1?} (redis.grace) for any forgotten lock to run out. {WHY}"
            );
            sleep(wait).await;
        }
        Ok(())
    }

    /// A client can start while shards other than the first are out of reach.
    async fn longest_grace(&self) -> Result<Duration> {
        let all = join_all((0..self.router.shards()).map(|shard| self.prepare(shard))).await;
        all.into_iter().enumerate().try_fold(Duration::ZERO, |longest, prepared| match prepared {
            (_, Ok((_, left))) => Ok(longest.max(left)),
            (1.., Err(error)) if error.kind() == ErrorKind::Unavailable => Ok(longest),
            (_, Err(error)) => Err(error),
        })
    }

    async fn readiness(&self, place: &Place, witnessed: &str) -> Result<Readiness> {
        let reply = place.call(&SESSIONS, ("prepare", micros(self.grace), witnessed)).await;
        let read = |reply: Value| match items(&reply)? {
            [left, Value::Nil] => {
                Some(Readiness::Whole { grace_left: Duration::from_micros(number(left)?) })
            }
            [_, history] => Some(Readiness::Broken { history: text(history)?.to_owned() }),
            _ => None,
        };
        read(reply.map_err(without_session)?).ok_or_else(|| unreadable("a shard's state"))
    }
}

pub(crate) fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}
