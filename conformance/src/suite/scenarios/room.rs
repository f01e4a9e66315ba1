//! What a lock protects in a scenario: a room that knows who is inside.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use polylock_api::{FencingToken, Mode};

use crate::conflict::fit;

/// Refuses a holder that conflicts with one inside, and an exclusive one whose token does not rise.
#[derive(Clone, Default)]
pub struct Room(Arc<Mutex<Door>>);

#[derive(Default)]
struct Door {
    inside: Vec<Mode>,
    greatest: Option<FencingToken>,
    visits: usize,
    most: usize,
}

impl Room {
    /// Enters, stays for `time`, and leaves.
    pub async fn visit(&self, mode: Mode, token: FencingToken, time: Duration) -> Result<()> {
        self.enter(mode, token)?;
        match time {
            Duration::ZERO => tokio::task::yield_now().await,
            time => tokio::time::sleep(time).await,
        }
        let inside = &mut self.0.lock().inside;
        inside.iter().position(|it| *it == mode).map(|index| inside.swap_remove(index));
        Ok(())
    }

    pub fn visits(&self) -> usize {
        self.0.lock().visits
    }

    /// The most that were ever inside together.
    pub fn most(&self) -> usize {
        self.0.lock().most
    }

    fn enter(&self, mode: Mode, token: FencingToken) -> Result<()> {
        let mut door = self.0.lock();
        door.inside.push(mode);
        ensure!(
            fit(door.inside.iter().copied()),
            "two holders: {:?} were inside together",
            door.inside
        );
        if let Some(earlier) = door.greatest.filter(|_| mode == Mode::Exclusive) {
            ensure!(earlier < token, "token {token} was granted after {earlier}");
        }
        door.greatest = door.greatest.max(Some(token));
        door.visits += 1;
        door.most = door.most.max(door.inside.len());
        Ok(())
    }
}

/// Runs each of `work` in a task of its own, and fails with the first that does.
pub async fn together<F>(work: impl IntoIterator<Item = F>) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let mut tasks: tokio::task::JoinSet<_> = work.into_iter().collect();
    while let Some(ended) = tasks.join_next().await {
        ended??;
    }
    Ok(())
}
