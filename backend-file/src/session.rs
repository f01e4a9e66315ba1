//! The [`Session`]: one client's tickets, and how it learns what became of them.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use nix::libc::{EMFILE, ENFILE};
use parking_lot::Mutex;
use polylock_api::store::{
    Batch, Claim, Clock, Moment, Notices, Outcome, Serial, Session, SessionId,
};
use polylock_api::{Client, Error, Name, Result};
use tokio::sync::Notify;

use crate::bell::Bell;
use crate::error::classify;
use crate::layout::{Directory, Key};
use crate::lease::{self, Lease};
use crate::queue::{self, Queue, Ticket};
use crate::store::blocking;
use crate::writer::Writer;

/// A holder that dies rings nobody, so a waiter reads its queues again after a pause. The pause
/// grows with the time that this takes, to keep it near a hundredth of a core.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct FileSession(Arc<State>);

struct State {
    directory: Arc<Directory>,
    id: SessionId,
    client: Client,
    length: Duration,
    lease: Lease,
    bell: Bell,
    notices: Notices,
    /// Locked throughout a change or a look, so that it always agrees with the files.
    own: Mutex<Own>,
    queued: Notify,
}

#[derive(Default)]
struct Own {
    tickets: HashMap<Key, HashSet<Serial>>,
    /// The queues in which some of them may not be granted yet.
    waiting: HashSet<Key>,
}

impl FileSession {
    pub async fn open(
        directory: Arc<Directory>,
        id: SessionId,
        client: Client,
        length: Duration,
        notices: Notices,
    ) -> Result<Self> {
        let shared = directory.clone();
        let state = blocking(&shared, move |_| {
            let mut writer = Writer::begin(&directory)?;
            writer.skip_block()?;
            let others = directory.sessions()?;
            let bell = Bell::hang(&directory, id)?;
            let lease = Lease::take(&writer, id, &client, Clock::system().now() + length)?;
            drop(writer);
            sweep(directory.clone(), others);
            let (own, queued) = Default::default();
            Ok(State { directory, id, client, length, lease, bell, notices, own, queued })
        });
        Ok(Self(Arc::new(state.await?)))
    }

    async fn watch(&self) -> Result<std::convert::Infallible> {
        let mut due = None;
        loop {
            tokio::select! {
                keys = self.0.bell.rung() => {
                    let keys = keys.map_err(classify)?;
                    blocking(&self.0, |state| state.look(keys)).await?;
                }
                () = self.0.queued.notified(), if due.is_none() => {
                    due = Some(Instant::now() + SHORTEST_PAUSE);
                }
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now).into()), if due.is_some() => {
                    due = blocking(&self.0, State::look_again).await?;
                }
            }
        }
    }
}

/// Clears up, in the background, after those of `sessions` that ended without closing.
fn sweep(directory: Arc<Directory>, mut sessions: Vec<SessionId>) {
    sessions.retain(|&id| matches!(lease::probe(&directory, id), Ok(None)));
    if !sessions.is_empty() {
        // If this fails, their bells stay, and the next session to open tries again.
        tokio::task::spawn_blocking(move || {
            queue::clear(&directory, &sessions, &directory.keys()?)
        });
    }
}

#[async_trait]
impl Session for FileSession {
    fn lease(&self) -> Duration {
        self.0.length
    }

    async fn renew(&self, sent: Moment) -> Result<Moment> {
        self.0.lease.extend(sent + self.0.length).map(|()| sent).map_err(classify)
    }

    /// A resent batch needs no care. No answer is ever lost here, and an attempt can fail only
    /// before its first join.
    async fn apply(&self, batch: &Batch, _resent: bool) -> Result<Vec<Outcome>> {
        let batch = batch.clone();
        blocking(&self.0, move |state| state.apply(&batch)).await
    }

    async fn listen(&self) -> Error {
        let Err(error) = self.watch().await;
        error
    }

    async fn close(&self) -> Result<()> {
        blocking(&self.0, |state| {
            lease::end(&state.directory, state.id)?;
            let keys: Vec<_> = state.own.lock().tickets.keys().copied().collect();
            queue::clear(&state.directory, &[state.id], &keys)
        })
        .await
    }
}

impl State {
    fn apply(&self, batch: &Batch) -> io::Result<Vec<Outcome>> {
        let mut own = self.own.lock();
        let mut writer = Writer::begin(&self.directory)?;
        self.lease.check()?;
        for (key, leaves) in by_queue(batch.leaves.iter().map(|leave| &leave.name)) {
            let gone: HashSet<_> = leaves.iter().map(|&index| batch.leaves[index].serial).collect();
            let mut queue = Queue::read(&self.directory, key)?;
            queue.tickets.retain(|t| t.session != self.id || !gone.contains(&t.serial));
            queue.write(&writer)?;
            own.forget(key, &gone);
        }
        if batch.joins.is_empty() {
            return Ok(Vec::new());
        }
        let position = writer.next_position()?;
        let mut outcomes = vec![Outcome::Busy; batch.joins.len()];
        for (key, joins) in by_queue(batch.joins.iter().map(|join| &join.name)) {
            let joined = Queue::read(&self.directory, key).and_then(|mut queue| {
                for &index in &joins {
                    let join = &batch.joins[index];
                    let claim = serde_json::to_string(&Claim::new(batch, join, &self.client))?;
                    let ticket = Ticket { session: self.id, serial: join.serial, position, claim };
                    outcomes[index] = queue.join(join, ticket);
                }
                queue.write(&writer)
            });
            let refusal = joined.err().map(classify);
            for index in joins {
                match &refusal {
                    Some(error) => outcomes[index] = Outcome::Refused(error.clone()),
                    None => own.remember(key, batch.joins[index].serial, &outcomes[index]),
                }
            }
        }
        if !own.waiting.is_empty() {
            self.queued.notify_one();
        }
        Ok(outcomes)
    }

    /// Reads these queues, and tells the engine how its tickets stand in them.
    fn look(&self, keys: HashSet<Key>) -> io::Result<()> {
        for key in keys {
            let mut own = self.own.lock();
            let Some(mut missing) = own.tickets.get(&key).cloned() else { continue };
            let queue = match Queue::read(&self.directory, key) {
                // Being out of descriptors for a moment must not cost the session its locks.
                Err(e) if matches!(e.raw_os_error(), Some(EMFILE | ENFILE)) => {
                    own.waiting.insert(key);
                    self.queued.notify_one();
                    continue;
                }
                queue => queue?,
            };
            own.waiting.remove(&key);
            for (place, ticket) in queue.tickets.iter().enumerate() {
                match ticket.session == self.id && missing.remove(&ticket.serial) {
                    true if place < queue.granted => self.notices.granted(ticket.serial),
                    true => drop(own.waiting.insert(key)),
                    false => {}
                }
            }
            own.forget(key, &missing);
            missing.into_iter().for_each(|serial| self.notices.removed(serial));
        }
        Ok(())
    }

    /// Looks at every queue that it waits in, and says when to do so next.
    fn look_again(&self) -> io::Result<Option<Instant>> {
        let waiting = self.own.lock().waiting.clone();
        if waiting.is_empty() {
            return Ok(None);
        }
        let start = Instant::now();
        self.look(waiting)?;
        Ok(Some(Instant::now() + (start.elapsed() * 100).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)))
    }
}

impl Own {
    fn remember(&mut self, key: Key, serial: Serial, outcome: &Outcome) {
        if let Outcome::Queued { .. } = outcome {
            self.waiting.insert(key);
        }
        if let Outcome::Queued { .. } | Outcome::Granted { .. } = outcome {
            self.tickets.entry(key).or_default().insert(serial);
        }
    }

    fn forget(&mut self, key: Key, gone: &HashSet<Serial>) {
        let left = self.tickets.entry(key).or_default();
        left.retain(|serial| !gone.contains(serial));
        if left.is_empty() {
            self.tickets.remove(&key);
            self.waiting.remove(&key);
        }
    }
}

/// The indices of `names` by queue, so that a batch rewrites each file once.
fn by_queue<'a>(names: impl Iterator<Item = &'a Name>) -> HashMap<Key, Vec<usize>> {
    let mut queues = HashMap::<_, Vec<_>>::new();
    names
        .enumerate()
        .for_each(|(index, name)| queues.entry(Key::of(name)).or_default().push(index));
    queues
}
