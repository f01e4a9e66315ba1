//! A session has one connection at a time, and ends only when it is told to.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, Result};
use polylock_api::{ErrorKind, Settings};
use polylock_conformance::proxy::{Proxies, Proxy};
use polylock_conformance::servers::{Setup, Topology, ZooKeeper};
use polylock_conformance::{Link, LinkFault};

use crate::server::{PATIENCE, client, connect, member, options, outsider, settings, until};

#[tokio::test]
async fn a_connection_that_was_given_up_does_not_take_the_session_back() -> Result<()> {
    let proxies = Proxies::to(&[member().plain_address(); 2])?;
    let settings = Settings { lease: PATIENCE, ..settings("moved")? };
    let locks = connect(options(proxies.addresses()), &settings).await?;
    // Has it open its one extra session now, which might go through either proxy.
    locks.backend().admin().context("no admin")?.inspect().await?;
    let guard = locks.lock("a").await?;
    let first = proxies.each().iter().max_by_key(|proxy| proxy.traffic().request_bytes);
    let first = first.context("no proxy")?;
    first.fail(LinkFault::Reset);
    locks.lock("b").timeout(PATIENCE).await?.release().await?;

    first.heal();
    let sent = first.traffic().request_bytes;
    // Several of the client's own pauses between two attempts.
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!((first.traffic().request_bytes, first.traffic().open), (sent, 0));
    assert_eq!(locks.status("a").await?.holders[0].token, Some(guard.token()));
    Ok(())
}

#[tokio::test]
async fn a_session_is_resumed_with_a_write() -> Result<()> {
    let zookeeper = ZooKeeper::start(1, &Setup::default())?;
    let proxy = Proxy::to(zookeeper.addresses()[0])?;
    // Nothing else writes for the first few seconds.
    let settings = Settings { lease: PATIENCE, ..settings("resumed")? };
    let locks = connect(options([proxy.address()]), &settings).await?;
    let zxid = || {
        let answer = zookeeper.members()[0].four_letters("srvr")?;
        answer.lines().find(|line| line.starts_with("Zxid")).map(str::to_owned).context("no zxid")
    };
    let before = zxid()?;
    proxy.fail(LinkFault::Reset);
    until("it is cut off", async || Ok(proxy.traffic().open == 0)).await?;
    proxy.heal();
    locks.status("a").await?;
    assert_ne!(zxid()?, before);
    Ok(())
}

#[tokio::test]
async fn a_session_whose_lease_is_cut_short_is_resumed_with_the_patience_of_that() -> Result<()> {
    let zookeeper = ZooKeeper::start(1, &Setup::default().config(["maxSessionTimeout=8000"]))?;
    let proxy = Proxy::to(zookeeper.addresses()[0])?;
    let locks = connect(options([proxy.address()]), &settings("cut")?).await?;
    assert!(proxy.traffic().connections >= 2);
    assert!(locks.lock("a").await?.valid_for() < Duration::from_secs(8));
    Ok(())
}

#[tokio::test]
async fn closing_ends_the_session_under_an_observer() -> Result<()> {
    let (locks, other, outsider) =
        (client("closing").await?, client("closing").await?, outsider().await?);
    let (_held, seen) = (other.lock("a").await?, locks.status("a").await?);
    let observer = locks.clone();
    let observer = tokio::spawn(async move { observer.backend().changed(&seen).await });
    // Calls run in order, so after two of these the observer is waiting.
    tokio::task::yield_now().await;
    locks.status("a").await?;
    locks.status("a").await?;

    locks.close().await?;
    assert_eq!(outsider.list_children("/closing/.polylock").await?.len(), 3, "one session's");
    let _woken = observer.await?;
    Ok(())
}

/// Grants a session, and then answers a multi with no results and all else with a bare header.
fn answer_with_headers(listener: &TcpListener) -> std::io::Result<()> {
    const MULTIS: [i32; 2] = [14, 22];
    let (mut socket, _) = listener.accept()?;
    let mut granted = false;
    loop {
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        socket.read_exact(&mut request)?;
        let reply = match std::mem::replace(&mut granted, true) {
            false => [&[0; 4][..], &request[12..16], &[1; 8], &[0, 0, 0, 16], &[0; 17]].concat(),
            true if MULTIS.iter().any(|op| request[4..8] == op.to_be_bytes()) => {
                [&request[..4], &[0; 12], &[255; 4], &[1], &[255; 4]].concat()
            }
            true => [&request[..4], &[0; 12]].concat(),
        };
        socket.write_all(&[&(reply.len() as u32).to_be_bytes()[..], &reply].concat())?;
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_short_is_an_outage() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        loop {
            let _hung_up = answer_with_headers(&listener);
        }
    });
    let refusal = connect(options([address]), &settings("short")?).await.err();
    let refusal = refusal.context("it connected")?;
    assert_eq!(refusal.kind(), ErrorKind::Unavailable, "{refusal}");
    assert!(refusal.message().contains("protocol"), "{refusal}");
    Ok(())
}
