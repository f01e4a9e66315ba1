//! The nodes: connecting to them, and hearing from a majority.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use polylock_api::store::Store;
use polylock_api::{DistributedLock, Error, ErrorKind, Result, Settings};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use crate::error::{invalid, unavailable};
use crate::{RedisLock, RedisOptions};

/// How long the rest are usually waited for once a majority have answered, and how long at first.
pub(super) const LINGER: Duration = Duration::from_millis(100);
const CONNECT_LINGER: Duration = Duration::from_millis(500);
/// The pause between attempts to connect to a node that was down at the start.
const REJOIN: Duration = Duration::from_millis(500);

pub(super) struct Nodes {
    pub endpoint: String,
    /// The runtime of one of the nodes' clients. Votes run there, so they outlive a blocked caller.
    pub home: Handle,
    pub slots: Vec<Slot>,
    pub closed: watch::Sender<bool>,
    /// Why the last vote on any name failed, if it did.
    pub trouble: Mutex<Option<Error>>,
    /// Whether a try has been long unanswered, with no vote ending since.
    pub silent: AtomicBool,
    joining: Mutex<JoinSet<()>>,
}

pub(super) struct Slot {
    pub endpoint: String,
    lock: OnceLock<RedisLock>,
}

impl Slot {
    pub fn lock(&self) -> Result<&RedisLock> {
        self.lock
            .get()
            .ok_or_else(|| unavailable("not connected yet").with_endpoint(&self.endpoint))
    }
}

type Connecting = BoxFuture<'static, Result<(usize, RedisLock)>>;

impl Nodes {
    pub async fn connect(all: Vec<RedisOptions>, settings: &Settings) -> Result<Arc<Self>> {
        let slot =
            |it: &RedisOptions| Slot { endpoint: it.endpoint(settings), lock: OnceLock::new() };
        let slots: Vec<_> = all.iter().map(slot).collect();
        let hosts = slots.iter().filter_map(|slot| Some(slot.endpoint.split_once("://")?.1));
        let endpoint = format!("redlock://{}", hosts.collect::<Vec<_>>().join(","));
        let refuse = |error: Error| error.with_endpoint(&endpoint);
        check(&all).map_err(refuse)?;

        let start = |(index, options)| connecting(index, options, settings);
        let mut pending: FuturesUnordered<_> = all.iter().enumerate().map(start).collect();
        let first = hear(&mut pending, all.len() / 2 + 1, CONNECT_LINGER, |_| false).await;
        let first = first.map_err(refuse)?;
        let home = first[0].1.call(|_| async { Ok(Handle::current()) }).await?;
        let nodes = Arc::new(Self {
            endpoint,
            home,
            slots,
            closed: watch::Sender::new(false),
            trouble: Mutex::default(),
            silent: AtomicBool::new(false),
            joining: Mutex::default(),
        });
        for (index, lock) in first {
            nodes.admit(index, lock).map_err(|error| error.with_endpoint(&nodes.endpoint))?;
        }
        drop(pending);
        for (index, options) in all.into_iter().enumerate() {
            if nodes.slots[index].lock.get().is_none() {
                let join = join_late(Arc::downgrade(&nodes), index, options, settings.clone());
                nodes.joining.lock().spawn_on(join, &nodes.home);
            }
        }
        Ok(nodes)
    }

    pub fn majority(&self) -> usize {
        self.slots.len() / 2 + 1
    }

    pub fn connected(&self) -> impl Iterator<Item = &RedisLock> {
        self.slots.iter().filter_map(|slot| slot.lock.get())
    }

    pub async fn close(&self) -> Result<()> {
        self.closed.send_replace(true);
        self.joining.lock().abort_all();
        self.gather(LINGER, |node| node.close()).await.map(drop)
    }

    /// Calls every node, and returns the answers of at least a majority.
    pub async fn gather<'a, T, F>(
        &'a self,
        linger: Duration,
        call: impl Fn(&'a RedisLock) -> F,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let mut pending: FuturesUnordered<_> = self.connected().map(call).collect();
        let answers = hear(&mut pending, self.majority(), linger, |_| false).await;
        answers.map_err(|error| error.with_endpoint(&self.endpoint))
    }

    fn admit(&self, index: usize, lock: RedisLock) -> Result<()> {
        let process = &lock.store().process;
        let is_twin = |other: &&RedisLock| process.is_some() && other.store().process == *process;
        if let Some(twin) = self.connected().find(is_twin) {
            let (one, other) = (twin.store().endpoint(), lock.store().endpoint());
            return Err(invalid(format!("{one} and {other} are the same server")));
        }
        self.slots[index].lock.get_or_init(|| lock);
        Ok(())
    }
}

fn check(all: &[RedisOptions]) -> Result<()> {
    let count = all.len();
    if count < 3 || count.is_multiple_of(2) {
        return Err(invalid(format!(
            "Redlock takes an odd number of nodes from 3 up, not {count}"
        )));
    }
    match (1..count).any(|at| all[..at].iter().any(|it| it.topology == all[at].topology)) {
        true => Err(invalid("the same server is listed twice")),
        false => Ok(()),
    }
}

fn connecting(index: usize, options: &RedisOptions, settings: &Settings) -> Connecting {
    let (options, settings) = (options.clone(), settings.clone());
    async move { Ok((index, RedisLock::connect(options, &settings).await?)) }.boxed()
}

async fn join_late(nodes: Weak<Nodes>, index: usize, options: RedisOptions, settings: Settings) {
    let mut warned = false;
    loop {
        let connected = connecting(index, &options, &settings).await;
        let Some(nodes) = nodes.upgrade() else { return };
        let Err(error) = connected.and_then(|(index, lock)| nodes.admit(index, lock)) else {
            return;
        };
        if !std::mem::replace(&mut warned, true) {
            tracing::warn!(%error, "cannot use one of the nodes, and will keep trying");
        }
        drop(nodes);
        sleep(REJOIN).await;
    }
}

/// Collects answers until they are `enough`, or all are in, or `linger` has passed since `majority`
/// were. It fails as soon as that many can no longer be had. What is unanswered stays in `pending`.
pub(super) async fn hear<T>(
    pending: &mut FuturesUnordered<impl Future<Output = Result<T>>>,
    majority: usize,
    linger: Duration,
    enough: impl Fn(&[T]) -> bool,
) -> Result<Vec<T>> {
    let (mut answers, mut end) = (Vec::with_capacity(pending.len()), None);
    while !enough(&answers) {
        let next = match end {
            None => pending.next().await,
            Some(end) => timeout_at(end, pending.next()).await.unwrap_or(None),
        };
        match next {
            Some(Ok(answer)) => answers.push(answer),
            Some(Err(error)) if answers.len() + pending.len() < majority => {
                return Err(outvoted(error));
            }
            Some(Err(_)) => {}
            None if answers.len() < majority => return Err(unavailable("too few nodes serve")),
            None => break,
        }
        if answers.len() >= majority {
            if linger.is_zero() {
                break;
            }
            end.get_or_insert_with(|| Instant::now() + linger);
        }
    }
    Ok(answers)
}

fn outvoted(last: Error) -> Error {
    if last.kind() == ErrorKind::Closed {
        return Error::closed();
    }
    let node = last.endpoint().unwrap_or("the last");
    let message = format!("no majority of the nodes; {node}: {}", last.message());
    Error::new(last.kind(), message).with_source(last)
}
