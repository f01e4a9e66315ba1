//! Sockets on the application's own runtimes, on which a lone caller sends its batch itself.
//!
//! They are only a short cut. Whatever goes wrong on one, the batch goes the usual way next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use polylock_api::{Address, Result};
use redis::{Cmd, Value};
use tokio::runtime::{Handle, Id};

use super::Dialer;
use super::wire::Wire;
use crate::error::silent;

/// How many lone calls earn a runtime a socket. A program that takes one lock opens none.
const CALLS_TO_EARN: u32 = 8;
/// A socket that has rested longer may have been dropped by a firewall, without a word.
const LONGEST_REST: Duration = Duration::from_secs(30);
/// Nothing tells when a runtime is gone, so past this many all are forgotten.
const MOST_RUNTIMES: usize = 64;

pub(crate) struct Direct {
    address: Address,
    dialer: Arc<Dialer>,
    runtimes: Mutex<HashMap<Id, Slot>>,
}

enum Slot {
    /// The calls since its socket was last seen. It may be in use, or it may have failed.
    Wanting(u32),
    /// A runtime without I/O stays at this.
    Dialing,
    Ready(Wire, Instant),
}

impl Direct {
    pub(super) fn new(address: Address, dialer: Arc<Dialer>) -> Arc<Self> {
        Arc::new(Self { address, dialer, runtimes: Mutex::default() })
    }

    /// Whether the current runtime has a socket. Asking often enough gets it one.
    pub fn is_ready(self: &Arc<Self>) -> bool {
        let Ok(runtime) = Handle::try_current() else { return false };
        let mut runtimes = self.runtimes.lock();
        if runtimes.len() > MOST_RUNTIMES {
            runtimes.clear();
        }
        let slot = runtimes.entry(runtime.id()).or_insert(Slot::Wanting(0));
        match slot {
            Slot::Ready(_, used) if used.elapsed() < LONGEST_REST => return true,
            Slot::Ready(..) => *slot = Slot::Wanting(0),
            Slot::Wanting(calls @ ..CALLS_TO_EARN) => *calls += 1,
            Slot::Wanting(_) => {
                *slot = Slot::Dialing;
                drop(runtimes);
                runtime.spawn(self.clone().dial(runtime.id()));
            }
            Slot::Dialing => {}
        }
        false
    }

    /// The reply to a script that returns a string. `None` if it must be sent the usual way.
    pub async fn call(&self, command: &Cmd) -> Result<Option<Vec<u8>>> {
        let runtime = Handle::current().id();
        let Some(mut wire) = self.take(runtime) else { return Ok(None) };
        let answer = tokio::time::timeout(self.dialer.patience, wire.call(command)).await;
        let Ok(Value::BulkString(reply)) = answer.map_err(|_| silent(&self.address))? else {
            return Ok(None);
        };
        self.runtimes.lock().insert(runtime, Slot::Ready(wire, Instant::now()));
        Ok(Some(reply))
    }

    fn take(&self, runtime: Id) -> Option<Wire> {
        let mut runtimes = self.runtimes.lock();
        let slot = runtimes.get_mut(&runtime).filter(|slot| matches!(slot, Slot::Ready(..)))?;
        match std::mem::replace(slot, Slot::Wanting(0)) {
            Slot::Ready(wire, _) => Some(wire),
            _ => None,
        }
    }

    async fn dial(self: Arc<Self>, runtime: Id) {
        let wire = self.dialer.in_time(&self.address, self.dialer.dial(&self.address)).await;
        let slot = wire.map_or(Slot::Wanting(0), |wire| Slot::Ready(wire, Instant::now()));
        self.runtimes.lock().insert(runtime, slot);
    }
}
