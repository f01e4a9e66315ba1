//! Sharing a lock with Curator's `InterProcessMutex`.

use std::process::Stdio;

use anyhow::{Context, Result};
use polylock_api::Entry;
use polylock_conformance::servers::ZooKeeper;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::server::{client, member, queue, until};

const JARS: [&str; 4] = ["curator-client", "curator-framework", "curator-recipes", "guava"];

#[tokio::test]
async fn curator_excludes_us_and_we_it() -> Result<()> {
    let jars = JARS.map(|jar| format!("/usr/share/java/{jar}.jar")).join(":");
    let mut java = Command::new("java")
        .args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"])
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=error")
        .args(["-cp", &format!("{}:{jars}", ZooKeeper::classpath()?)])
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/zookeeper/Mutex.java"))
        .args([&member().plain_address().to_string(), "/curator/jobs%2Fnightly"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut commands = java.stdin.take().context("no input")?;
    let mut answers = BufReader::new(java.stdout.take().context("no output")?).lines();
    let mut tell =
        async |command: &str| commands.write_all(format!("{command}\n").as_bytes()).await;
    let mut answer = async || {
        let missing = "Curator has ended: it needs a JDK and libcurator-recipes-java";
        answers.next_line().await?.context(missing)
    };
    let (locks, name) = (client("curator").await?, "jobs/nightly");

    tell("lock").await?;
    assert_eq!(answer().await?, "held");
    assert!(locks.lock(name).try_now().await?.is_none());
    assert!(locks.read(name).try_now().await?.is_none());
    assert_eq!(locks.status(name).await?.holders, [Entry::default()]);
    let waiter = queue(&locks, name).await?;
    assert!(!waiter.is_finished());

    tell("release").await?;
    assert_eq!(answer().await?, "released");
    let guard = waiter.await??;
    tell("try").await?;
    assert_eq!(answer().await?, "busy");

    tell("lock").await?;
    until("Curator waits", async || Ok(locks.status(name).await?.waiters.len() == 1)).await?;
    guard.release().await?;
    assert_eq!(answer().await?, "held");
    assert!(locks.lock(name).try_now().await?.is_none());
    Ok(())
}
