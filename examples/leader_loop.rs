//! Three nodes, of which one runs the jobs. A node that is told to stop finishes its job and
//! resigns, so the next takes over at once. One that loses its term stops and stands again.

mod backend;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use polylock::{ErrorKind, Locks};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// In a service, `stop` would follow `tokio::signal`.
async fn node(locks: Locks, name: &str, mut stop: watch::Receiver<bool>) -> polylock::Result<()> {
    while !*stop.borrow() {
        let term = tokio::select! {
            term = locks.election("jobs").campaign(name) => term?,
            _ = stop.changed() => break,
        };
        while term.is_held() && !*stop.borrow() {
            tokio::select! {
                () = job() => {}
                () = term.lost() => println!("{name} lost its term in the middle of a job"),
            }
        }
        match term.resign().await {
            Err(error) if !matches!(error.kind(), ErrorKind::Lost | ErrorKind::Unavailable) => {
                return Err(error);
            }
            _ => println!("{name} stepped down"),
        }
    }
    Ok(())
}

async fn job() {
    tokio::time::sleep(Duration::from_millis(20)).await;
}

#[tokio::main]
async fn main() -> Result<()> {
    let locks = backend::connect().await?;
    let mut nodes = JoinSet::new();
    let mut running = Vec::from(["node-a", "node-b", "node-c"].map(|name| {
        let (stop, stopped) = watch::channel(false);
        nodes.spawn(node(locks.clone(), name, stopped));
        (name, stop)
    }));

    // A rolling shutdown: each node is stopped as soon as it is seen to lead.
    let mut last_term = None;
    let mut leaders = locks.election("jobs").observe();
    while !running.is_empty() {
        let Some(leader) = leaders.next().await.context("the stream ended")?? else { continue };
        println!("{} leads", leader.value);
        ensure!(
            std::mem::replace(&mut last_term, leader.token) <= leader.token,
            "a term came back"
        );
        for (_, stop) in running.extract_if(.., |(name, _)| *name == leader.value) {
            stop.send(true)?;
        }
    }
    nodes.join_all().await.into_iter().collect::<polylock::Result<()>>()?;
    ensure!(locks.election("jobs").leader().await?.is_none(), "a node has not resigned");
    Ok(locks.close().await?)
}
