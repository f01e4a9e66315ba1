//! One migration, through the operator's three steps.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use polylock::Config;
use polylock::migrate::{Migration, Step};
use polylock_api::{ErrorKind, Mode};
use tokio::time::{sleep, timeout};

use super::Crew;
use super::office::Office;
use crate::history::{Claim, Denial, Fleet, Release, STOCK, Worker};
use crate::suite::Context;

/// The holds that span the cut-over: each name, how it is held, and a mode that fits beside that.
const SPANNING: [(&str, Mode, Option<Mode>); 3] = [
    (STOCK, Mode::Exclusive, None),
    ("shelf", Mode::Shared, Some(Mode::Shared)),
    ("bays", Mode::Permits { take: 2, of: 3 }, Some(Mode::Permits { take: 1, of: 3 })),
];

/// How long the fleet may take to reach a step, and how often the operator asks.
const PATIENCE: Duration = Duration::from_secs(40);
const ASK_AGAIN: Duration = Duration::from_millis(200);

pub(super) struct Leg<'a> {
    cx: &'a Context,
    fleet: &'a Fleet,
    old: &'a str,
    both: String,
    new: &'a str,
}

impl<'a> Leg<'a> {
    pub fn new(cx: &'a Context, fleet: &'a Fleet, old: &'a str, new: &'a str) -> Self {
        Self { cx, fleet, old, both: format!("{new}\n[migrate_from]\n{old}"), new }
    }

    /// Takes the crew of the old backend, and returns that of the new one.
    pub async fn run(self, old_only: Crew, office: &mut Office) -> Result<Crew> {
        let Self { cx, fleet, .. } = self;
        let migrating = Crew::start(cx, fleet, "migrating", &self.both).await?;
        let operator = Config::from_toml(&self.both)?.migration().await?;
        fleet.progress().await?;
        office.pass_to(&self.both).await?;
        reach(&operator, Step::RollOutBoth).await?;
        refused(operator.cut_over().await).context("a cut-over beside old-only clients")?;
        refused(Config::from_toml(self.new)?.connect().await)
            .context("an early new-only client")?;
        old_only.end().await?;

        let [holder, waiter] = &migrating.0;
        let holds = SPANNING.map(|(name, mode, _)| holder.ask(name, mode));
        for hold in &holds {
            hold.granted().await?;
        }
        let heir = waiter.ask(STOCK, Mode::Exclusive).in_passing();
        reach(&operator, Step::CutOver).await?;
        self.cut_over(&operator).await?;
        refused(Config::from_toml(self.old)?.connect().await).context("a late old-only client")?;

        let new_only = Crew::start(cx, fleet, "new-only", self.new).await?;
        check_spanning(&holds, &new_only.0[0]).await?;
        heir.granted().await?;
        fleet.progress().await?;
        office.pass_to(self.new).await?;
        migrating.end().await?;
        reach(&operator, Step::Done).await?;
        fleet.progress().await?;
        operator.close().await?;
        Ok(new_only)
    }

    /// Cuts over with ever more time, so that all but the last attempt are interrupted.
    async fn cut_over(&self, operator: &Migration) -> Result<()> {
        let mut time = Duration::from_micros(1000 + self.cx.seed() % 1000);
        let progress = loop {
            match timeout(time, operator.cut_over()).await {
                Ok(progress) => break progress?,
                Err(_) if time < PATIENCE => time = time * 3 / 2,
                Err(_) => bail!("the cut-over did not end"),
            }
        };
        ensure!(progress.step == Step::RollOutNew, "after the cut-over:\n{progress}");
        Ok(())
    }
}

/// The holds from before the cut-over are still good, and a client of the new backend meets them.
async fn check_spanning(holds: &[Claim], newcomer: &Worker) -> Result<()> {
    for (hold, (name, mode, beside)) in holds.iter().zip(SPANNING) {
        let conflicting = if mode == Mode::Shared { Mode::Exclusive } else { mode };
        let (_, denial) = newcomer.ask_within(name, conflicting, Duration::ZERO).answer().await?;
        ensure!(denial == Some(Denial::Busy), "a new-only try for {name:?} ended in {denial:?}");
        match beside {
            Some(fits) => {
                let guest = newcomer.ask(name, fits);
                guest.granted().await?;
                guest.release().await?;
            }
            None => ensure!(hold.write().await?.accepted, "the old token was fenced off"),
        }
        let release = hold.release().await?;
        ensure!(release == Release::Confirmed, "the hold of {name:?} ended in {release:?}");
    }
    Ok(())
}

/// Waits for the status to show `step`, which takes a lease after a kill.
async fn reach(operator: &Migration, step: Step) -> Result<()> {
    let start = tokio::time::Instant::now();
    loop {
        let progress = operator.status().await?;
        if progress.step == step {
            return Ok(());
        }
        ensure!(start.elapsed() < PATIENCE, "the fleet did not reach {step:?}:\n{progress}");
        sleep(ASK_AGAIN).await;
    }
}

fn refused(result: polylock::Result<impl Debug>) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::InvalidConfig => Ok(()),
        other => bail!("it was not refused: {other:?}"),
    }
}
