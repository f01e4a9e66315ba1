//! One leader at a time, whom everybody can see.

use anyhow::{Context as _, Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use polylock_api::{ErrorKind, Leader};

use super::checks::{Waiter, busy, granted, queued, soon};
use crate::LinkFault::Silence;
use crate::suite::{Context, Need, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "election",
        election,
        "One candidate leads, everybody reads its value, and the next leads when it resigns."
    ),
    scenario!(
        "election-observed",
        observed,
        "An observer is told of each leader in turn, and of there being none."
    ),
    scenario!(
        "election-after-a-silent-leader",
        silent_leader,
        "A leader that is cut off steps down before the next leads, and sees that one on its return."
    )
    .needs(&[Need::Link(Silence)]),
];

type Leaders = BoxStream<'static, polylock_api::Result<Option<Leader>>>;

/// The observer comes to name `leader`. On the way it may report a gap or an outage, but nobody else.
async fn sees(leaders: &mut Leaders, leader: Option<&str>) -> Result<()> {
    loop {
        let told = soon("the observer to tell", leaders.next()).await?;
        match told.context("the observer's stream ended")? {
            Err(error) if error.kind() == ErrorKind::Unavailable => {}
            told => match told?.map(|it| it.value) {
                told if told.as_deref() == leader => return Ok(()),
                told => ensure!(told.is_none(), "the observer saw {told:?} in place of {leader:?}"),
            },
        }
    }
}

async fn election(cx: Context) -> Result<()> {
    const VALUE: &str = "node-a \"ü\"\n{}";

    let [a, b] = cx.clients().await?;
    let (ours, theirs) = (a.election("jobs"), b.election("jobs"));
    ensure!(theirs.leader().await?.is_none(), "somebody leads before any campaign");
    let term = granted(ours.campaign(VALUE)).await?;
    busy(theirs.campaign("node-b")).await?;
    let mut candidate = Waiter::start(theirs.campaign("node-b"));
    candidate.waits().await?;
    let leader = theirs.leader().await?.context("nobody leads")?;
    ensure!(leader.value == VALUE && leader.token == Some(term.token()), "wrong: {leader:?}");

    let earlier = term.token();
    term.resign().await?;
    let term = candidate.granted().await?;
    cx.fenced(earlier, term.token())?;
    let leader = ours.leader().await?.context("nobody leads")?;
    ensure!(leader.value == "node-b", "the leader is shown as {leader:?}");
    term.resign().await?;
    ensure!(ours.leader().await?.is_none(), "somebody leads after all have resigned");
    Ok(())
}

async fn observed(cx: Context) -> Result<()> {
    let [a, b, observer] = cx.clients().await?;
    let mut leaders = observer.election("jobs").observe();
    sees(&mut leaders, None).await?;
    let mut term = granted(a.election("jobs").campaign("first")).await?;
    sees(&mut leaders, Some("first")).await?;
    for (locks, value) in [(&b, "second"), (&b, "third"), (&a, "fourth")] {
        let candidate = Waiter::start(locks.election("jobs").campaign(value));
        queued(&observer, "jobs", 1).await?;
        // Together, so that the observer is already watching when the change comes.
        let resigns = async { Ok(term.resign().await?) };
        tokio::try_join!(sees(&mut leaders, Some(value)), resigns)?;
        term = candidate.granted().await?;
    }
    term.resign().await?;
    sees(&mut leaders, None).await
}

async fn silent_leader(cx: Context) -> Result<()> {
    let ((locks, wire), rival) = tokio::try_join!(cx.linked(), cx.client())?;
    let old = granted(locks.election("jobs").campaign("old")).await?;
    let mut leaders = locks.election("jobs").observe();
    sees(&mut leaders, Some("old")).await?;

    wire.fail(Silence);
    let succeeds = async {
        let new = granted(rival.election("jobs").campaign("new")).await?;
        ensure!(!old.is_held(), "two leaders: the one that is cut off still reads as held");
        wire.heal()?;
        Ok(new)
    };
    let (new, ()) = tokio::try_join!(succeeds, sees(&mut leaders, Some("new")))?;
    cx.fenced(old.token(), new.token())
}
