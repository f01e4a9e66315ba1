//! The course that every fault on the servers is put through.
//!
//! Two processes run a load. One of them also holds a lock, for which the other waits. Once the
//! fault has bitten, a third starts and asks for it too: a client that knows only the new leader is
//! the one that a backend is most likely to let in beside the holder.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use polylock_api::Mode::Exclusive;
use polylock_api::{Name, Settings};

use super::UNDER_LOAD;
use crate::Fault;
use crate::history::{COUNTER, Claim, Fleet, Load, Release, STOCK, Worker};
use crate::suite::Context;

/// A fleet under load.
pub(super) struct Drill<'a> {
    cx: &'a Context,
    fleet: &'a Fleet,
    settings: Settings,
    /// The lock that is held through the fault.
    pub name: String,
    pub holder: Worker,
    pub waiter: Worker,
}

/// The holder's claim, and those that wait behind it.
pub(super) struct Queue {
    pub held: Claim,
    waiting: Vec<Claim>,
}

impl<'a> Drill<'a> {
    /// On a lease that covers an election, where holders are meant to outlast one.
    pub async fn start(cx: &'a Context, fleet: &'a Fleet) -> Result<Self> {
        Self::start_with(cx, fleet, cx.subject().election_lease().unwrap_or(cx.lease())).await
    }

    pub async fn start_with(cx: &'a Context, fleet: &'a Fleet, lease: Duration) -> Result<Self> {
        let settings = Settings { lease, ..cx.settings().clone() };
        let holder = fleet.start_with("holder", &settings)?;
        let waiter = fleet.start_with("waiter", &settings)?;
        let drill = Self { cx, fleet, settings, name: beside_the_counter(cx)?, holder, waiter };
        tokio::try_join!(drill.holder.load(drill.load(0)), drill.waiter.load(drill.load(1)))?;
        fleet.progress().await?;
        Ok(drill)
    }

    pub fn lease(&self) -> Duration {
        self.settings.lease
    }

    fn load(&self, index: u64) -> Load {
        Load::new(self.cx.seed().wrapping_add(index), self.lease())
    }

    /// Has the holder take the lock and write, and the waiter ask for it.
    pub async fn queue(&self) -> Result<Queue> {
        let held = self.holder.ask(&self.name, Exclusive);
        held.write().await?;
        Ok(Queue { held, waiting: vec![self.waiter.ask(&self.name, Exclusive).in_passing()] })
    }

    /// Injects a fault and starts the newcomer. Returns when the fault began.
    pub async fn strike(&self, fault: Fault, queue: &mut Queue) -> Result<Duration> {
        let began = self.fleet.now();
        self.fleet.inject(fault, &self.name).await?;
        let newcomer = self.fleet.start_with("newcomer", &self.settings)?;
        queue.waiting.push(newcomer.ask(&self.name, Exclusive).in_passing());
        Ok(began)
    }

    /// Waits until a whole lease has passed since `time`, or the holder is lost.
    pub async fn endure(&self, queue: &Queue, time: Duration) -> Result<bool> {
        queue.held.outlasts(time + self.lease()).await
    }

    /// Heals the servers, waits for the load to go on, and reports whether the holder still holds.
    pub async fn heal(&self, queue: &Queue) -> Result<bool> {
        recover(self.fleet).await?;
        let kept = queue.held.outlasts(self.fleet.now()).await?;
        self.cx.measure("holder-kept", usize::from(kept));
        Ok(kept)
    }

    /// Fails if the holder was not `kept` by a backend which promises that.
    pub fn demand(&self, kept: bool) -> Result<()> {
        let promised = self.cx.subject().election_lease().is_some();
        ensure!(kept || !promised, "the holder lost its lock, on a lease of {:?}", self.lease());
        Ok(())
    }
}

impl Queue {
    /// Has the holder write, valid or not, and release.
    pub async fn leave(&self) -> Result<Release> {
        self.held.write().await?;
        self.held.release().await
    }

    /// Waits until all who waited have had their turn.
    pub async fn drain(self) -> Result<()> {
        for claim in self.waiting {
            claim.granted().await?;
            claim.release().await?;
        }
        Ok(())
    }

    /// Ends the hold and the waits.
    pub async fn finish(self) -> Result<()> {
        self.leave().await?;
        self.drain().await
    }
}

/// Heals the servers, and lets the load run until it has done enough to be judged.
pub(super) async fn recover(fleet: &Fleet) -> Result<()> {
    fleet.heal().await?;
    tokio::try_join!(fleet.progress(), fleet.grants(COUNTER, UNDER_LOAD.holds)).map(drop)
}

/// A name that shares its servers with the load's busiest, so that one fault strikes both.
fn beside_the_counter(cx: &Context) -> Result<String> {
    let shard = |name: &str| Name::new(name).map(|name| cx.subject().shard(cx.settings(), &name));
    let wanted = shard(COUNTER)?;
    let mut names =
        std::iter::once(STOCK.into()).chain((2..1 << 20).map(|n| format!("{STOCK}-{n}")));
    names
        .find(|name| shard(name).is_ok_and(|it| it == wanted))
        .context("no two names share a shard")
}
