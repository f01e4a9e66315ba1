//! The Redis lock that most projects write for themselves: one key with a TTL.
//!
//! It is written with care, so that a scenario which it fails points at the chosen [`Flaw`], or
//! with none at the design. Its guards keep an honest deadline, and `INCR` gives it tokens.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use polylock_api::{
    Capabilities, DistributedLock, Error, ErrorKind, FencingToken, Guard, Hold, Lost, Name,
    Request, Result, Status, Wait,
};
use redis::{Cmd, cmd};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout_at};

use super::server::Server;

const RETRY: Duration = Duration::from_millis(20);
const RENEW: &str =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2]) or 0";
const RELEASE: &str =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";

/// A mistake that is often made in a Redis lock.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flaw {
    /// `SETNX` and then `EXPIRE`: a death between the two leaves the lock held for ever.
    SeparateExpire,
    /// Release by `DEL`: a holder that is late frees its successor's lock.
    PlainDelete,
    /// No renewal: work that outlasts the lease goes on without the lock.
    NoRenewal,
}

#[derive(Debug)]
pub(super) struct NaiveLock {
    pub server: Arc<Server>,
    pub namespace: Name,
    pub lease: Duration,
    pub flaw: Option<Flaw>,
}

/// One key, and the random value that marks it as ours.
#[derive(Clone)]
struct Key {
    server: Arc<Server>,
    name: String,
    value: u64,
    lease: Duration,
    flaw: Option<Flaw>,
}

struct NaiveHold {
    key: Option<Key>,
    deadline: watch::Receiver<Instant>,
    renewal: AbortHandle,
    runtime: Handle,
}

impl NaiveLock {
    async fn try_once(&self, name: &Name) -> Result<Option<Guard>> {
        let Self { ref server, ref namespace, lease, flaw } = *self;
        let (server, value) = (server.clone(), fastrand::u64(..));
        let key = Key { server, name: format!("{namespace}:lock:{name}"), value, lease, flaw };
        let sent = Instant::now();
        if !key.set().await? {
            return Ok(None);
        }
        let (renewed, deadline) = watch::channel(key.deadline(sent));
        let renewal = tokio::spawn(key.clone().renew(renewed)).abort_handle();
        let hold = NaiveHold { key: Some(key), deadline, renewal, runtime: Handle::current() };
        let token = self.server.call(cmd("INCR").arg(format!("{namespace}:token"))).await?;
        Ok(Some(Guard::new(name.clone(), FencingToken::new(token)?, hold)))
    }
}

#[async_trait]
impl DistributedLock for NaiveLock {
    async fn acquire(&self, request: Request) -> Result<Option<Guard>> {
        loop {
            match (self.try_once(request.name()).await, request.wait()) {
                (Ok(Some(guard)), _) => return Ok(Some(guard)),
                (answer, Wait::No) => return answer,
                (answer, Wait::Until(end)) if Instant::now() >= end => {
                    return answer.and(Err(Error::new(ErrorKind::Timeout, "the lock is busy")));
                }
                _ => sleep(RETRY).await,
            }
        }
    }

    async fn status(&self, _: &Name) -> Result<Status> {
        Err(only_locks())
    }

    async fn list(&self, _: &str) -> Result<Vec<Status>> {
        Err(only_locks())
    }

    async fn force_release(&self, _: &Name) -> Result<usize> {
        Err(only_locks())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { backend: "naive-redis", ordered: false, shared: false, permits: false }
    }

    async fn close(&self) -> Result<()> {
        Ok(())
    }
}

fn only_locks() -> Error {
    Error::new(ErrorKind::Unsupported, "the naive lock only locks and releases")
}

impl Key {
    async fn set(&self) -> Result<bool> {
        let Self { server, name, value, .. } = self;
        if self.flaw != Some(Flaw::SeparateExpire) {
            return server.call(cmd("SET").arg((name, value, "NX", "PX", self.millis()))).await;
        }
        Ok(server.call(cmd("SETNX").arg((name, value))).await?
            && server.call(cmd("PEXPIRE").arg((name, self.millis()))).await?)
    }

    /// Moves the deadline on while the key is ours. The hold is lost when this returns.
    async fn renew(self, deadline: watch::Sender<Instant>) {
        let mut end = *deadline.borrow();
        while let Ok(Some(sent)) = timeout_at(end, self.heartbeat()).await
            && Instant::now() < end
        {
            end = self.deadline(sent);
            deadline.send_replace(end);
        }
    }

    /// When the next heartbeat to be confirmed was sent, unless the key is gone.
    async fn heartbeat(&self) -> Option<Instant> {
        if self.flaw == Some(Flaw::NoRenewal) {
            return std::future::pending().await;
        }
        loop {
            sleep(self.lease / 6).await;
            let sent = Instant::now();
            if let Ok(ours) = self.server.call::<bool>(self.script(RENEW).arg(self.millis())).await
            {
                return ours.then_some(sent);
            }
        }
    }

    async fn delete(self) -> Result<()> {
        match self.flaw {
            Some(Flaw::PlainDelete) => self.server.call(cmd("DEL").arg(&self.name)).await,
            _ => self.server.call(&self.script(RELEASE)).await,
        }
    }

    fn script(&self, source: &str) -> Cmd {
        cmd("EVAL").arg((source, 1, &self.name, self.value)).clone()
    }

    fn millis(&self) -> String {
        self.lease.as_millis().to_string()
    }

    fn deadline(&self, sent: Instant) -> Instant {
        sent + self.lease.mul_f64(0.95)
    }
}

#[async_trait]
impl Hold for NaiveHold {
    fn valid_for(&self) -> Duration {
        let renewing = self.deadline.has_changed().is_ok();
        let left = self.deadline.borrow().saturating_duration_since(Instant::now());
        if renewing { left } else { Duration::ZERO }
    }

    fn lost(&self) -> Lost {
        let mut deadline = self.deadline.clone();
        Box::pin(async move { while deadline.changed().await.is_ok() {} })
    }

    async fn release(mut self: Box<Self>) -> Result<()> {
        let held = !self.valid_for().is_zero();
        self.renewal.abort();
        if let Some(key) = self.key.take() {
            key.delete().await?;
        }
        if held { Ok(()) } else { Err(Error::new(ErrorKind::Lost, "the lock was lost")) }
    }
}

impl Drop for NaiveHold {
    fn drop(&mut self) {
        self.renewal.abort();
        if let Some(key) = self.key.take() {
            self.runtime.spawn(key.delete());
        }
    }
}
