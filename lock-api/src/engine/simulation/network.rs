//! A store behind a network that loses, delays and repeats messages, and sometimes goes dark.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{LEASE, pause};
use crate::store::{Batch, Clock, Moment, Notices, Outcome, Session, SessionId, Store};
use crate::{Capabilities, Error, ErrorKind, MemoryClient, Name, Result, Settings, Status};

const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(super) struct Network(Arc<Mutex<Weather>>);

struct Weather {
    rng: Rng,
    healed: bool,
    dark_until: Instant,
    jammed_until: Instant,
}

impl Network {
    pub fn new(rng: Rng) -> Self {
        let (dark_until, jammed_until) = (Instant::now(), Instant::now());
        Self(Arc::new(Mutex::new(Weather { rng, healed: false, dark_until, jammed_until })))
    }

    pub fn heal(&self) {
        self.0.lock().healed = true;
    }

    /// How long one message takes. `None` if it is lost.
    fn transit(&self) -> Option<Duration> {
        let Weather { rng, healed, dark_until, .. } = &mut *self.0.lock();
        match rng.u8(..100) {
            _ if *healed => Some(Duration::ZERO),
            _ if Instant::now() < *dark_until => None,
            0 => {
                // The last message before the dark is slow, which tempts a client to count from it.
                *dark_until = Instant::now() + LEASE.mul_f64(rng.f64() * 2.0);
                Some(PATIENCE.mul_f64(rng.f64()))
            }
            1..5 => None,
            5..20 => Some(pause(rng)),
            _ => Some(Duration::from_millis(rng.u64(..2))),
        }
    }

    /// Whether batches fail although heartbeats get through.
    fn is_jammed(&self) -> bool {
        let Weather { rng, healed, jammed_until, .. } = &mut *self.0.lock();
        if Instant::now() >= *jammed_until && rng.u8(..) == 0 {
            *jammed_until = Instant::now() + LEASE * 3;
        }
        !*healed && Instant::now() < *jammed_until
    }

    fn chance(&self, one_in: u8) -> bool {
        self.0.lock().rng.u8(..one_in) == 0
    }

    /// Makes a call across the network. A request that is on its way arrives even if the caller
    /// has given up.
    async fn call<T, F>(&self, call: impl FnOnce() -> F + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        let (there, back) = (self.transit(), self.transit());
        let exchange = tokio::spawn(async move {
            sleep(there?).await;
            let reply = call().await;
            sleep(back?).await;
            Some(reply)
        });
        let give_up = Instant::now() + PATIENCE;
        if let Ok(Ok(Some(reply))) = timeout(PATIENCE, exchange).await {
            return reply;
        }
        sleep_until(give_up).await;
        Err(Error::new(ErrorKind::Unavailable, "no reply"))
    }
}

/// A store, or one of its sessions, on the far side of a [`Network`].
pub(super) struct Unreliable<T> {
    far: T,
    network: Network,
}

impl<T> Unreliable<T> {
    pub fn new(far: T, network: Network) -> Self {
        Self { far, network }
    }
}

#[async_trait]
impl Store for Unreliable<MemoryClient> {
    type Options = Self;

    async fn connect(store: Self, _: &Settings) -> Result<Self> {
        Ok(store)
    }

    fn endpoint(&self) -> &str {
        self.far.endpoint()
    }

    fn capabilities(&self) -> Capabilities {
        self.far.capabilities()
    }

    async fn open(
        &self,
        shard: usize,
        id: SessionId,
        notices: Notices,
    ) -> Result<Arc<dyn Session>> {
        let far = self.far.clone();
        let session = self.network.call(async move || far.open(shard, id, notices).await).await?;
        Ok(Arc::new(Unreliable::new(session, self.network.clone())))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        self.far.status(name).await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        self.far.list(prefix).await
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        self.far.force_release(name).await
    }

    fn clock(&self) -> Clock {
        self.far.clock()
    }
}

#[async_trait]
impl Session for Unreliable<Arc<dyn Session>> {
    fn lease(&self) -> Duration {
        self.far.lease()
    }

    async fn renew(&self, sent: Moment) -> Result<Moment> {
        let far = self.far.clone();
        self.network.call(async move || far.renew(sent).await).await
    }

    async fn apply(&self, batch: &Batch, resent: bool) -> Result<Vec<Outcome>> {
        let send = || {
            let (far, batch, network) = (self.far.clone(), batch.clone(), self.network.clone());
            async move { network.call(async move || far.apply(&batch, resent).await).await }
        };
        if self.network.is_jammed() {
            sleep(PATIENCE).await;
            return Err(Error::new(ErrorKind::Unavailable, "no reply"));
        }
        if self.network.chance(10) {
            tokio::spawn(send());
        }
        send().await
    }

    /// Notices arrive only while the listener is polled, so polling it late delays them.
    async fn listen(&self) -> Error {
        let mut listen = self.far.listen();
        let mut woken = false;
        loop {
            let step = std::future::poll_fn(|cx| match woken {
                true => std::task::Poll::Ready(None),
                false => {
                    woken = true;
                    listen.as_mut().poll(cx).map(Some)
                }
            });
            if let Some(end) = step.await {
                return end;
            }
            woken = false;
            sleep(self.network.transit().unwrap_or(PATIENCE)).await;
        }
    }

    async fn close(&self) -> Result<()> {
        let far = self.far.clone();
        self.network.call(async move || far.close().await).await
    }

    fn is_local(&self) -> bool {
        self.network.chance(2)
    }
}
