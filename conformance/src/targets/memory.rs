//! The `memory` target: a store for each namespace, and links that are its disconnect handle.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use parking_lot::Mutex;
use polylock_api::{MemoryLock, MemoryStore, Name, Settings};

use crate::{Link, LinkFault};

/// The faults under which nothing passes either way, which is all that a disconnect can be.
pub(super) const LINK_FAULTS: &[LinkFault] = &[LinkFault::Reset, LinkFault::Silence];

#[derive(Debug, Default)]
pub(super) struct Stores(Mutex<HashMap<Name, MemoryStore>>);

impl Stores {
    pub async fn client(&self, settings: &Settings) -> Result<MemoryLock> {
        let fresh = MemoryStore::with_settings(settings.clone())?;
        let store = self.0.lock().entry(settings.namespace.clone()).or_insert(fresh).clone();
        Ok(MemoryLock::connect(store, settings).await?)
    }
}

#[derive(Debug)]
pub(super) struct Plug {
    client: MemoryLock,
    pulled: AtomicBool,
}

impl Plug {
    pub fn of(client: &MemoryLock) -> Self {
        Self { client: client.clone(), pulled: AtomicBool::new(false) }
    }
}

impl Link for Plug {
    fn fail(&self, _: LinkFault) {
        self.pulled.store(true, SeqCst);
        self.client.disconnect();
    }

    /// A client has one standing connection, which every disconnect cuts.
    fn heal(&self) -> bool {
        self.client.reconnect();
        self.pulled.swap(false, SeqCst)
    }
}
