//! A client's lanes: finding the one for a name, starting it on first use, and closing them all.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared, join_all};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::background::Background;
use super::driver::Driver;
use super::lane::Lane;
use super::seat::{OwnBatch, Seat};
use crate::store::{Layout, Store};
use crate::{Error, ErrorKind, Request, Result};

pub(super) struct Lanes<S> {
    pub store: Arc<S>,
    pub life: Arc<Life>,
    /// How many sessions the lanes have opened between them.
    pub opened: Arc<AtomicU64>,
    layout: Layout,
    long_hold: Duration,
    /// `layout.sessions` slots for each shard.
    slots: Box<[OnceLock<Arc<Lane>>]>,
}

/// Shared by a client and its guards. The sessions close when the last of them is gone.
pub(super) struct Life {
    pub background: Background,
    started: Mutex<Started>,
}

#[derive(Default)]
struct Started {
    closed: bool,
    lanes: Vec<(Arc<Lane>, Finished)>,
}

/// The result of a lane's driver, which every caller of `close` can wait for.
type Finished = Shared<BoxFuture<'static, Result<()>>>;

impl<S: Store> Lanes<S> {
    pub fn new(store: S, background: Background, long_hold: Duration) -> Self {
        let layout = store.layout();
        let slots = (0..layout.shards * layout.sessions).map(|_| OnceLock::new()).collect();
        let life = Arc::new(Life { background, started: Mutex::default() });
        Self { store: Arc::new(store), life, opened: Arc::default(), layout, long_hold, slots }
    }

    /// Starts the first lane, and waits for its session.
    pub async fn open(&self) -> Result<()> {
        let (first, opened) = oneshot::channel();
        self.slots[0].get_or_init(|| self.start(0, false, Some(first)));
        opened.await.unwrap_or_else(|_| Err(Error::closed()))
    }

    /// The lease that the server has granted, if there is a session.
    pub fn lease(&self) -> Option<Duration> {
        self.slots.iter().find_map(|slot| slot.get()?.step(|state| state.ledger.lease()))
    }

    /// Seats a request in the first lane of its shard that has room.
    pub fn seat(&self, request: Request) -> Result<(Seat, Option<OwnBatch>)> {
        let shard = self.store.shard(request.name());
        let footprint = self.store.footprint(request.name());
        let mut request = Some(request);
        let slots = self.slots.chunks(self.layout.sessions).nth(shard).unwrap_or_default();
        for (index, slot) in slots.iter().enumerate() {
            let lane = slot.get_or_init(|| self.start(shard, index > 0, None));
            let seated = lane.step(|state| {
                let request = request.take_if(|_| state.ledger.has_room(footprint))?;
                Some((state.ledger.submit(request, footprint), OwnBatch::take(lane, state)))
            });
            if let Some((id, own)) = seated {
                return Ok((Seat { lane: lane.clone(), id, life: self.life.clone() }, own));
            }
        }
        let sessions = self.layout.sessions;
        let message = format!("all {sessions} sessions of this client are full of tickets");
        Err(Error::new(ErrorKind::LimitExceeded, message))
    }

    fn start(
        &self,
        shard: usize,
        is_spare: bool,
        first: Option<oneshot::Sender<Result<()>>>,
    ) -> Arc<Lane> {
        let (store, background) = (self.store.clone(), self.life.background.clone());
        let (backend, endpoint) = (store.capabilities().backend, store.endpoint().into());
        let lane = Arc::new(Lane::new(self.layout, store.clock(), backend, endpoint));
        let mut started = self.life.started.lock();
        if started.closed {
            lane.step(|state| state.ledger.close());
            return lane;
        }
        let (long_hold, opened) = (self.long_hold, self.opened.clone());
        let driver =
            Driver { store, shard, lane: lane.clone(), is_spare, long_hold, opened, first };
        let task = self.life.background.handle().spawn(async move {
            // The runtime must outlive the client for as long as it takes to close the session.
            let _running = background;
            driver.run().await
        });
        started.lanes.push((lane.clone(), task.map(|ran| ran.unwrap_or(Ok(()))).boxed().shared()));
        lane
    }
}

impl Life {
    pub fn is_closed(&self) -> bool {
        self.started.lock().closed
    }

    /// Closes every lane at once. The future waits for their sessions to close on the server.
    pub fn close(&self) -> impl Future<Output = Result<()>> + use<> {
        let lanes = {
            let mut started = self.started.lock();
            started.closed = true;
            started.lanes.clone()
        };
        lanes.iter().for_each(|(lane, _)| lane.step(|state| state.ledger.close()));
        async { join_all(lanes.into_iter().map(|(_, driver)| driver)).await.into_iter().collect() }
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        drop(self.close());
    }
}
