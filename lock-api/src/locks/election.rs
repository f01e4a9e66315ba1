//! Leader election: an exclusive lock whose holder shows a value.

use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};

use super::{Acquire, Locks, One};
use crate::{Client, ErrorKind, FencingToken, Mode, Name, Request, Result, Status};

/// The pause between an observer's attempts while the backend fails.
const RETRY: Duration = Duration::from_millis(200);

/// An election. Candidates lead in the order that they campaigned.
///
/// ```
/// use futures_util::StreamExt;
///
/// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
/// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
/// let jobs = locks.election("jobs");
/// let term = jobs.campaign("node-a").await?;
/// assert_eq!(jobs.leader().await?.map(|leader| leader.value), Some("node-a".into()));
///
/// let mut leaders = jobs.observe();
/// assert!(matches!(leaders.next().await, Some(Ok(Some(_)))));
/// term.resign().await?;
/// assert!(matches!(leaders.next().await, Some(Ok(None))));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Election {
    pub(super) locks: Locks,
    pub(super) name: Result<Name>,
}

/// The leader of an [`Election`], as it was when read. Only its own guard proves that it still is.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Leader {
    /// What it campaigned with. Empty if it took the name as a plain lock.
    pub value: String,
    /// The number of its term.
    pub token: Option<FencingToken>,
    /// Its process.
    pub client: Option<Client>,
}

impl Leader {
    fn of(status: &Status) -> Option<Self> {
        let holder = status.holders.first().filter(|holder| holder.mode == Mode::Exclusive)?;
        let value = holder.value.clone().unwrap_or_default();
        Some(Self { value, token: holder.token, client: holder.client.clone() })
    }
}

impl Election {
    /// Waits to become leader, showing `value` to those who ask. The guard is the term.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future withdraws the candidate, or resigns if it had just won.
    pub fn campaign(&self, value: impl AsRef<str>) -> Acquire<One> {
        let request = self.name.clone().and_then(|name| Request::new(name, Mode::Exclusive));
        self.locks.one(request.and_then(|request| request.with_value(value.as_ref())))
    }

    /// The current leader, if there is one.
    pub async fn leader(&self) -> Result<Option<Leader>> {
        Ok(Leader::of(&self.locks.backend.status(&self.name.clone()?).await?))
    }

    /// The current leader, and then each change. A term that ends before it is read is skipped.
    ///
    /// An outage yields one `Unavailable`, and the leader again when it is over. Any other error
    /// is the last item.
    pub fn observe(&self) -> BoxStream<'static, Result<Option<Leader>>> {
        let observer = Observer { election: self.clone(), told: Told::Nothing };
        stream::unfold(Some(observer), |observer| async {
            let mut observer = observer?;
            let item = observer.next().await;
            let goes_on = item.as_ref().err().is_none_or(|e| e.kind() == ErrorKind::Unavailable);
            Some((item, goes_on.then_some(observer)))
        })
        .boxed()
    }
}

struct Observer {
    election: Election,
    told: Told,
}

/// What the stream yielded last.
enum Told {
    Nothing,
    Leader(Status),
    Outage,
}

impl Observer {
    async fn next(&mut self) -> Result<Option<Leader>> {
        loop {
            match (self.read().await, &mut self.told) {
                (Ok(new), Told::Leader(old)) if Leader::of(&new) == Leader::of(old) => *old = new,
                (Ok(new), told) => {
                    let leader = Leader::of(&new);
                    *told = Told::Leader(new);
                    return Ok(leader);
                }
                (Err(error), Told::Outage) if error.kind() == ErrorKind::Unavailable => {}
                (Err(error), told) => {
                    *told = Told::Outage;
                    return Err(error);
                }
            }
        }
    }

    /// The status, as soon as it may hold news.
    async fn read(&self) -> Result<Status> {
        let backend = &self.election.locks.backend;
        match &self.told {
            Told::Nothing => {}
            Told::Leader(seen) => backend.changed(seen).await?,
            Told::Outage => tokio::time::sleep(RETRY).await,
        }
        backend.status(&self.election.name.clone()?).await
    }
}
