//! A client's connections to each server, made when first needed and again after a failure.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use parking_lot::Mutex;
use polylock_api::{Address, Result};

use super::dial::stopped;
use super::direct::Direct;
use super::{Connection, Dialer};

pub(crate) struct Pool {
    dialer: Arc<Dialer>,
    nodes: Mutex<HashMap<Address, Arc<Node>>>,
}

impl Pool {
    pub fn new(dialer: Dialer) -> Arc<Self> {
        Arc::new(Self { dialer: Arc::new(dialer), nodes: Mutex::default() })
    }

    pub fn node(&self, address: &Address) -> Arc<Node> {
        let mut nodes = self.nodes.lock();
        if let Some(node) = nodes.get(address) {
            return node.clone();
        }
        // Servers come and go, so those that nothing leads to are forgotten.
        nodes.retain(|_, node| {
            Arc::strong_count(node) > 1 || node.work.is_alive() || node.heartbeats.is_alive()
        });
        let line = || Line {
            address: address.clone(),
            dialer: self.dialer.clone(),
            attempt: Mutex::default(),
        };
        let direct = Direct::new(address.clone(), self.dialer.clone());
        let node =
            Arc::new(Node { address: address.clone(), work: line(), heartbeats: line(), direct });
        nodes.insert(address.clone(), node.clone());
        node
    }
}

/// One server. All of a client's sessions there share its connections.
pub(crate) struct Node {
    pub address: Address,
    /// Batches, reads and published messages.
    pub work: Line,
    /// Heartbeats and their witnesses, which never wait behind a batch. `WAIT` blocks only this.
    pub heartbeats: Line,
    pub direct: Arc<Direct>,
}

type Attempt = Shared<BoxFuture<'static, Result<Arc<Connection>>>>;

/// One connection at a time. Those who need it at once share one attempt to make it.
pub(crate) struct Line {
    address: Address,
    dialer: Arc<Dialer>,
    attempt: Mutex<Option<Attempt>>,
}

impl Line {
    pub async fn connection(&self) -> Result<Arc<Connection>> {
        let attempt = {
            let mut slot = self.attempt.lock();
            match &*slot {
                Some(attempt) if is_alive(attempt) => attempt.clone(),
                _ => slot.insert(self.dial()).clone(),
            }
        };
        attempt.await
    }

    fn is_alive(&self) -> bool {
        self.attempt.lock().as_ref().is_some_and(is_alive)
    }

    fn dial(&self) -> Attempt {
        let (dialer, address) = (self.dialer.clone(), self.address.clone());
        let open = async move { Connection::open(&dialer, address).await.map(Arc::new) };
        let task = self.dialer.home.spawn(open);
        task.map(|opened| opened.unwrap_or_else(|_| Err(stopped()))).boxed().shared()
    }
}

fn is_alive(attempt: &Attempt) -> bool {
    attempt.peek().is_none_or(|made| made.as_ref().is_ok_and(|it| it.is_open()))
}
