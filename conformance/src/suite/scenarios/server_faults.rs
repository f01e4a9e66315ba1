//! Faults on the servers, for a backend that has no clients in other processes.

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use polylock_api::Guard;
use tokio::time::sleep;

use super::checks::{A_WHILE, granted, still_holds};
use crate::Fault::{self, *};
use crate::suite::{Context, Need, Scenario};

macro_rules! through {
    ($name:literal, $fault:expr) => {
        scenario!($name, through($fault), "The fault gives no second holder, and tokens rise.")
            .needs(&[Need::Server($fault)])
    };
}

/// A holder and a waiter in this process go through each of these, if [`Subject::faults`] has it.
///
/// [`Subject::faults`]: crate::Subject::faults
pub const SERVER_FAULTS: &[Scenario] = &[
    through!("through-a-killed-leader", KillLeader),
    through!("through-a-paused-leader", PauseLeader),
    through!("through-an-isolated-leader", IsolateLeader),
    through!("through-a-rolling-restart", RollingRestart),
    through!("through-an-outage", Outage),
    through!("through-a-flush", Flush),
];

async fn through(cx: Context, fault: Fault) -> Result<()> {
    let [ours, theirs] = cx.clients().await?;
    let holder = granted(ours.lock("stock")).await?;
    let (token, holder) = (holder.token(), Mutex::new(Some(holder)));
    let wait = async {
        let next = theirs.lock("stock").await?;
        ensure!(!holder.lock().as_ref().is_some_and(Guard::is_held), "two holders");
        cx.fenced(token, next.token()).map(|()| next)
    };
    let strike = async {
        sleep(A_WHILE).await;
        cx.inject(fault, "stock").await?;
        sleep(cx.lease() * 3 / 2).await;
        cx.heal().await?;
        holder.lock().take();
        Ok(())
    };
    drop(tokio::try_join!(wait, strike)?);
    still_holds(&granted(theirs.lock("stock")).await?, ours.lock("stock")).await
}
