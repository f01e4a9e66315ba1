//! A session. It lives on one server, since on any other the shard is not whole.

mod farewell;
mod inbox;
mod patrol;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use polylock_api::store::{Batch, Moment, Notices, Outcome, Session, SessionId};
use polylock_api::{Error, ErrorKind, Result};
use redis::{Cmd, ToRedisArgs, Value};

use self::farewell::Farewell;
use self::inbox::Inbox;
use crate::error::{invalid, unavailable, unreadable};
use crate::grace::micros;
use crate::layout::{self, session_field};
use crate::reply::{bytes, items, number};
use crate::route::{Place, Router};
use crate::scripts::{APPLY, SESSIONS};
use crate::store::RedisStore;

/// How long a closing client clears its own tickets away, before it leaves the rest to others.
const TIDYING: Duration = Duration::from_secs(1);

pub(crate) struct RedisSession {
    router: Arc<Router>,
    place: Place,
    field: String,
    lease: Duration,
    min_replicas: u32,
    /// How long replicas get to confirm. It is within the time that the reply is waited for.
    replica_time: Duration,
    inbox: Inbox,
    farewell: Farewell,
}

impl RedisSession {
    /// The witnesses must have named `place` since the engine asked for the session.
    pub async fn open(
        store: &RedisStore,
        place: Place,
        id: SessionId,
        notices: Notices,
    ) -> Result<Self> {
        let (lease, grace) = (store.settings.lease, store.grace);
        let session = Self {
            router: store.router.clone(),
            place,
            field: session_field(id),
            lease,
            min_replicas: store.min_replicas,
            replica_time: store.settings.patience() * 3 / 4,
            inbox: Inbox::new(notices),
            farewell: Farewell::default(),
        };
        let client = serde_json::to_vec(&store.settings.client).expect("it is plain data");
        match session.beat(("open", &session.field, micros(lease), micros(grace), client)).await? {
            Value::Nil => Ok(session),
            other => Err(mismatch(lease, grace, &other).unwrap_or_else(|| unreadable("a lease"))),
        }
    }

    /// Makes a call that extends the session, and has the replicas confirm it if they must.
    async fn beat(&self, arguments: impl ToRedisArgs) -> Result<Value> {
        let mut call = SESSIONS.on(&self.place.key);
        call.arg(arguments);
        let connection = self.place.node.heartbeats.connection().await?;
        let reply = self.place.send_on(&connection, &SESSIONS, &call).await?;
        let needed = self.min_replicas;
        if needed > 0 {
            let mut wait = redis::cmd("WAIT");
            wait.arg(needed).arg(micros(self.replica_time) / 1000);
            let confirmed: u32 = number(&connection.call(&wait, false).await?).unwrap_or(0);
            if confirmed < needed {
                return Err(unavailable(format!(
                    "{confirmed} replica(s) confirmed a heartbeat, and redis.min_replicas is {needed}"
                )));
            }
        }
        Ok(reply)
    }

    fn encode(&self, batch: &Batch) -> Cmd {
        let Batch { sequence, leaves, joins, .. } = batch;
        let mut call = APPLY.on(&self.place.key);
        call.arg(self.inbox.heard()).arg(sequence).arg(leaves.len()).arg(&self.field);
        let mut operand = Vec::with_capacity(64);
        let mut add = |write: &dyn Fn(&mut Vec<u8>)| {
            operand.clear();
            write(&mut operand);
            call.arg(&operand[..]);
        };
        for name in leaves.iter().map(|it| &it.name).chain(joins.iter().map(|it| &it.name)) {
            add(&|out| layout::write_queue_field(out, name));
        }
        for leave in leaves {
            add(&|out| layout::write_id(out, &self.field, leave.serial));
        }
        let since = batch.since();
        for join in joins {
            add(&|out| layout::write_ticket(out, &self.field, join, since));
        }
        call
    }
}

#[async_trait]
impl Session for RedisSession {
    fn lease(&self) -> Duration {
        self.lease
    }

    async fn renew(&self, sent: Moment) -> Result<Moment> {
        // The witnesses come first. Afterwards, they might name a server that was deposed when it
        // answered and has been promoted again since.
        self.router.confirm(&self.place).await?;
        let reply = self.beat(("renew", &self.field, self.inbox.heard())).await?;
        self.inbox.take_in(bytes(&reply).unwrap_or_default())?;
        Ok(sent)
    }

    async fn apply(&self, batch: &Batch, _resent: bool) -> Result<Vec<Outcome>> {
        let (place, call) = (&self.place, self.encode(batch));
        let direct = if place.asking { None } else { place.node.direct.call(&call).await? };
        let reply = match direct {
            Some(reply) => Value::BulkString(reply),
            None => Box::pin(place.send(&place.node.work, &APPLY, &call)).await?,
        };
        let report = self.inbox.take_in(bytes(&reply).unwrap_or_default())?;
        let outcomes = report.outcomes(batch.joins.len()).ok_or_else(|| unreadable("outcomes"))?;
        self.inbox.note_waiters(batch, &outcomes);
        self.farewell.note(batch, &outcomes);
        Ok(outcomes)
    }

    async fn listen(&self) -> Error {
        tokio::select! {
            biased;
            cause = self.receive() => cause,
            cause = self.patrol() => cause,
        }
    }

    async fn close(&self) -> Result<()> {
        let (place, start) = (&self.place, Instant::now());
        let close = async {
            if let Some(batch) = self.farewell.batch() {
                place.send(&place.node.work, &APPLY, &self.encode(&batch)).await?;
            }
            while place.call(&SESSIONS, ("close", &self.field)).await? != Value::Int(0)
                && start.elapsed() < TIDYING
            {}
            Ok::<_, Error>(())
        };
        close
            .await
            .or_else(|error| if error.kind() == ErrorKind::Lost { Ok(()) } else { Err(error) })
    }

    fn is_local(&self) -> bool {
        !self.place.asking && self.place.node.direct.is_ready()
    }
}

/// The refusal of a client whose times do not go with those of a live session.
fn mismatch(lease: Duration, grace: Duration, other: &Value) -> Option<Error> {
    let [other_lease, other_grace] = items(other)? else { return None };
    let time = |micros| number(micros).map(Duration::from_micros);
    let (other_lease, other_grace) = (time(other_lease)?, time(other_grace)?);
    Some(invalid(format!(
        "redis.grace must cover the lease of every client of the namespace. This one has lease \
         {lease:?} and redis.grace {grace:?}, and a live one has lease {other_lease:?} and \
         redis.grace {other_grace:?}. Set redis.grace to at least {:?} on all of them",
        lease.max(other_lease)
    )))
}
