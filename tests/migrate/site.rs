//! Memory stores as the ends of a migration, with slow operator calls and a store that forgets.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use polylock::admin::{Admin, Frontier, Inspection};
use polylock::migrate::{self, Migrating, Migration, Progress, Side};
use polylock::{
    Capabilities, Client, DistributedLock, ErrorKind, FencingToken, Guard, Locks, MemoryLock,
    MemoryStore, Name, Request, Result, Role, Status, async_trait,
};
use tokio::time::{Instant, sleep};

pub const LEASE: Duration = Duration::from_secs(10);

/// A time of day in microseconds, which is where the positions of Redis are.
pub const TODAY: u64 = 1_800_000_000_000_000;

/// One namespace.
#[derive(Clone, Debug)]
pub struct Site {
    id: &'static str,
    store: MemoryStore,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    record: Option<String>,
    /// Set if positions follow a clock: what it read when.
    clock: Option<(u64, Instant)>,
    /// The latest position that was drawn from the clock.
    latest: u64,
    clients: Vec<MemoryLock>,
    admin_calls: usize,
    pace: Pace,
}

/// How long each way of an operator's call takes.
#[derive(Debug, Default)]
pub enum Pace {
    #[default]
    Instant,
    Steady(Duration),
    Random(fastrand::Rng),
}

impl State {
    fn time(&self) -> Option<u64> {
        self.clock.map(|(then, since)| then + u64::try_from(since.elapsed().as_micros()).unwrap())
    }
}

impl Site {
    /// A store with a durable counter that starts at zero, like etcd.
    pub fn new(id: &'static str) -> Self {
        Self { id, store: MemoryStore::new(), state: Arc::default() }
    }

    /// A store that may forget, and whose positions follow a clock that now reads `time`, like Redis.
    pub fn forgetful(id: &'static str, time: u64) -> Self {
        let site = Self::new(id);
        site.set_clock(time);
        site
    }

    pub fn set_clock(&self, time: u64) {
        let mut state = self.state.lock();
        (state.clock, state.latest) = (Some((time, Instant::now())), 0);
    }

    pub fn set_pace(&self, pace: Pace) {
        self.state.lock().pace = pace;
    }

    pub fn set_record(&self, text: &str) {
        self.state.lock().record = Some(text.into());
    }

    pub fn record(&self) -> Option<String> {
        self.state.lock().record.clone()
    }

    pub fn admin_calls(&self) -> usize {
        self.state.lock().admin_calls
    }

    /// Forgets the record and every session.
    pub fn flush(&self) {
        let mut state = self.state.lock();
        state.record = None;
        state.clients.iter().for_each(MemoryLock::expire);
    }

    /// A client with `url` alone.
    pub async fn plain(&self) -> Result<Instance> {
        let (side, link) = self.side(Self::next_pid(), None).await?;
        Ok(Instance { locks: migrate::standalone(side.lock).await?.into(), links: vec![link] })
    }

    /// A client with `url` set to `new`, and `[migrate_from]` to this.
    pub async fn to(&self, new: &Self) -> Result<Instance> {
        let pid = Self::next_pid();
        let (old, old_link) = self.side(pid, Some(Role::Leaving { to: new.id.into() })).await?;
        let (new, new_link) = new.side(pid, Some(Role::Arriving)).await?;
        let locks = Locks::new(Migrating::connect(old, new).await?);
        Ok(Instance { locks, links: vec![old_link, new_link] })
    }

    /// The operator of the move from this to `new`.
    pub async fn operator(&self, new: &Self) -> Migration {
        let (pid, to) = (Self::next_pid(), Some(new.id.into()));
        let (old, _) = self.side(pid, Some(Role::Operator { to })).await.unwrap();
        let (new, _) = new.side(pid, Some(Role::Operator { to: None })).await.unwrap();
        Migration::new(old, new)
    }

    pub async fn cut_over(&self, new: &Self) -> Result<Progress> {
        let operator = self.operator(new).await;
        let progress = operator.cut_over().await;
        operator.close().await.and(progress)
    }

    async fn side(&self, pid: u32, role: Option<Role>) -> Result<(Side, MemoryLock)> {
        let mut client = Client::current();
        (client.pid, client.role) = (pid, role);
        let lock = self.store.client_as(client);
        // A memory client opens its session on first use, and any other when it connects.
        Locks::new(lock.clone()).read("connect").await?.release().await?;
        self.state.lock().clients.push(lock.clone());
        let probe = Probe { lock: lock.clone(), state: self.state.clone() };
        Ok((Side { lock: Arc::new(probe), id: self.id.into() }, lock))
    }

    fn next_pid() -> u32 {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }
}

/// One process of a fleet.
#[derive(Clone, Debug)]
pub struct Instance {
    pub locks: Locks,
    /// Its client of each backend, the old one first.
    pub links: Vec<MemoryLock>,
}

impl Instance {
    /// The token of one more grant of "a".
    pub async fn token(&self) -> FencingToken {
        self.locks.lock("a").run(async |token| token).await.unwrap()
    }

    pub async fn is_kept_from(&self, name: &str) -> bool {
        self.locks.lock(name).try_now().await.unwrap().is_none()
    }

    pub async fn stop(&self) {
        self.locks.close().await.unwrap();
    }

    pub fn disconnect(&self) {
        self.links.iter().for_each(MemoryLock::disconnect);
    }

    pub fn reconnect(&self) {
        self.links.iter().for_each(MemoryLock::reconnect);
    }
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug>, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{error}");
    assert!(error.message().contains(words), "{error}");
}

/// A memory client that follows the [`State`] of its site.
#[derive(Debug)]
struct Probe {
    lock: MemoryLock,
    state: Arc<Mutex<State>>,
}

impl Probe {
    async fn travel(&self) {
        let time = match &mut self.state.lock().pace {
            Pace::Instant => return,
            Pace::Steady(time) => *time,
            Pace::Random(rng) => Duration::from_millis(1 << rng.u32(..9)),
        };
        sleep(time).await;
    }

    /// Runs `then` at the server, if `reach` gets there.
    async fn call<S, T>(
        &self,
        reach: impl Future<Output = Result<S>>,
        then: impl FnOnce(&mut State, S) -> T,
    ) -> Result<T> {
        self.state.lock().admin_calls += 1;
        self.travel().await;
        let answer = reach.await.map(|seen| then(&mut self.state.lock(), seen));
        self.travel().await;
        answer
    }
}

#[async_trait]
impl DistributedLock for Probe {
    async fn acquire(&self, request: Request) -> Result<Option<Guard>> {
        let Some(guard) = self.lock.acquire(request).await? else { return Ok(None) };
        let mut state = self.state.lock();
        let Some(time) = state.time() else { return Ok(Some(guard)) };
        state.latest = time.max(state.latest + 1);
        Ok(Some(guard.with_token(FencingToken::at(state.latest, 0)?)))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        self.lock.status(name).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        self.lock.list(prefix).await
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        self.lock.force_release(name).await
    }

    fn capabilities(&self) -> Capabilities {
        self.lock.capabilities()
    }

    async fn close(&self) -> Result<()> {
        self.lock.close().await
    }

    async fn changed(&self, seen: &Status) -> Result<()> {
        self.lock.changed(seen).await
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(self)
    }

    fn sessions_opened(&self) -> u64 {
        self.lock.sessions_opened()
    }
}

#[async_trait]
impl Admin for Probe {
    async fn inspect(&self) -> Result<Inspection> {
        self.lock.inspect().await
    }

    async fn clients(&self) -> Result<Vec<Client>> {
        self.call(self.lock.clients(), |_, clients| clients).await
    }

    async fn frontier(&self) -> Result<Frontier> {
        let by_clock = |state: &mut State, counter| match state.time() {
            Some(next) => Frontier { issued: next.max(state.latest), next, forgetful: true },
            None => counter,
        };
        self.call(self.lock.frontier(), by_clock).await
    }

    async fn record(&self) -> Result<Option<String>> {
        self.call(self.lock.record(), |state, _| state.record.clone()).await
    }

    async fn swap_record(&self, old: Option<&str>, new: &str) -> Result<bool> {
        let swap = |state: &mut State, _| {
            let unchanged = state.record.as_deref() == old;
            if unchanged {
                state.record = Some(new.into());
            }
            unchanged
        };
        self.call(self.lock.record(), swap).await
    }
}
