//! The hold behind a migrating client's guard: one lock on each backend.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use polylock_api::{Error, ErrorKind, Guard, Guards, Hold, Lost, Result};
use tokio::runtime::Handle;

pub(super) struct Both {
    /// `None` once either is lost.
    guards: Arc<Mutex<Option<Guards>>>,
    runtime: Handle,
}

impl Both {
    pub fn new(old: Guard, new: Guard) -> Self {
        let runtime = new.runtime().unwrap_or_else(Handle::current);
        let guards = Guards::from_iter([old, new]);
        let lost = guards.lost();
        let guards = Arc::new(Mutex::new(Some(guards)));
        // A lost lock must pass on even if its guard is kept, so the other half goes with it.
        let kept = Arc::downgrade(&guards);
        runtime.spawn(async move {
            lost.await;
            drop(kept.upgrade().and_then(|guards| guards.lock().take()));
        });
        Self { guards, runtime }
    }
}

#[async_trait]
impl Hold for Both {
    fn valid_for(&self) -> Duration {
        self.guards.lock().as_ref().map_or(Duration::ZERO, Guards::valid_for)
    }

    fn lost(&self) -> Lost {
        self.guards.lock().as_ref().map_or_else(|| Box::pin(async {}) as Lost, Guards::lost)
    }

    async fn release(self: Box<Self>) -> Result<()> {
        let guards = self.guards.lock().take();
        let lost = || Error::new(ErrorKind::Lost, "lost before it was released");
        guards.ok_or_else(lost)?.release().await
    }

    fn runtime(&self) -> Option<Handle> {
        Some(self.runtime.clone())
    }
}
