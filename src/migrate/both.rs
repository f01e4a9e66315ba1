//! The hold behind a migrating client's guard: one lock on each backend.

use std::time::Duration;

use async_trait::async_trait;
use polylock_api::{Error, Guard, Guards, Hold, Lost, Quorum, Result};
use tokio::runtime::Handle;

pub(super) struct Both {
    halves: Quorum,
    runtime: Handle,
}

impl Both {
    pub fn new(old: Guard, new: Guard) -> Self {
        let runtime = new.runtime().unwrap_or_else(Handle::current);
        let halves = Quorum::new(2, [old, new]);
        let kept = halves.clone();
        runtime.spawn(async move {
            kept.lost().await;
            kept.wind_down().await;
        });
        Self { halves, runtime }
    }
}

#[async_trait]
impl Hold for Both {
    fn valid_for(&self) -> Duration {
        self.halves.valid_for()
    }

    fn lost(&self) -> Lost {
        self.halves.lost()
    }

    async fn release(self: Box<Self>) -> Result<()> {
        let halves = self.halves.take();
        if halves.is_empty() {
            return Err(Error::lost());
        }
        Guards::from_iter(halves).release().await
    }

    fn runtime(&self) -> Option<Handle> {
        Some(self.runtime.clone())
    }
}

impl Drop for Both {
    fn drop(&mut self) {
        self.halves.take();
    }
}
