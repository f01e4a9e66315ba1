//! Reentrancy. It belongs to an explicit owner, since two futures can share a task and a thread.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Mutex as AsyncMutex;

use crate::guard::Shared;
use crate::{DistributedLock, Error, ErrorKind, Guard, Mode, Name, Request, Result, Wait};

/// An owner's dealings with one name.
#[derive(Default)]
struct Slot {
    /// Locked while the owner queues, so that its other acquisitions wait for the same grant.
    asking: AsyncMutex<()>,
    holdings: Mutex<Holdings>,
}

#[derive(Default)]
struct Holdings {
    /// One hold at most, except for permits.
    holds: Vec<(Mode, Weak<Shared>)>,
}

pub(super) struct Owner {
    pub id: u64,
    slots: Mutex<HashMap<Name, Arc<Slot>>>,
}

impl Owner {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), slots: Mutex::default() }
    }

    pub async fn take(
        &self,
        backend: &dyn DistributedLock,
        request: Request,
    ) -> Result<Option<Guard>> {
        let (name, mode) = (request.name().clone(), request.mode());
        let slot = self.slot(&name);
        let reenter = || slot.holdings.lock().reenter(mode).map_err(|error| error.with_name(&name));
        if let Some(guard) = reenter()? {
            return Ok(Some(guard));
        }
        let _asking = match (request.wait(), slot.asking.try_lock()) {
            (_, Ok(asking)) => Some(asking),
            // Permits do not share a grant, so there is nothing to wait for here.
            _ if matches!(mode, Mode::Permits { .. }) => None,
            (Wait::No, _) => return reenter(),
            (Wait::Forever, _) => Some(slot.asking.lock().await),
            (Wait::Until(end), _) => match tokio::time::timeout_at(end, slot.asking.lock()).await {
                Ok(asking) => Some(asking),
                Err(_) => return Err(why_not(backend, request).await),
            },
        };
        if let Some(guard) = reenter()? {
            return Ok(Some(guard));
        }
        let Some(guard) = backend.acquire(request).await? else { return Ok(None) };
        let hold = Shared::new(guard);
        slot.holdings.lock().holds.push((mode, Arc::downgrade(&hold)));
        Ok(Some(hold.guard()))
    }

    fn slot(&self, name: &Name) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        // Forgetting idle names just before the map would grow keeps the cost per call constant.
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| !is_idle(slot));
            let in_use = slots.len();
            slots.reserve(in_use);
        }
        slots.entry(name.clone()).or_default().clone()
    }
}

impl Holdings {
    /// Another guard of the current hold, or `None` if the backend must be asked.
    fn reenter(&mut self, wanted: Mode) -> Result<Option<Guard>> {
        self.holds.retain(|(_, hold)| hold.strong_count() > 0);
        let live = self.holds.iter().find_map(|(mode, hold)| Some((*mode, hold.upgrade()?)));
        let Some((mode, hold)) = live else { return Ok(None) };
        match (mode, wanted) {
            (Mode::Permits { .. }, Mode::Permits { .. }) => Ok(None),
            (Mode::Exclusive, Mode::Exclusive | Mode::Shared) | (Mode::Shared, Mode::Shared) => {
                let guard = hold.guard();
                if guard.is_held() { Ok(Some(guard)) } else { Err(Error::lost()) }
            }
            (held, wanted) => {
                let message =
                    format!("the owner holds it ({held}), and would wait for itself ({wanted})");
                Err(Error::new(ErrorKind::InvalidRequest, message))
            }
        }
    }
}

/// The error for a wait that ran out behind the owner's own earlier request. Only the backend can
/// tell a busy lock from an outage, and it answers a request whose time is up at once.
async fn why_not(backend: &dyn DistributedLock, expired: Request) -> Error {
    let name = expired.name().clone();
    backend.acquire(expired).await.err().unwrap_or_else(|| Error::timeout().with_name(&name))
}

fn is_idle(slot: &Arc<Slot>) -> bool {
    Arc::strong_count(slot) == 1
        && slot.holdings.lock().holds.iter().all(|(_, hold)| hold.strong_count() == 0)
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Owner").field(&self.id).finish()
    }
}
