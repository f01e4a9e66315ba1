//! A batch takes effect once, however often and however late it arrives.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use polylock_conformance::proxy::{Proxies, Proxy};
use polylock_conformance::servers::{Etcd, Setup, Topology};
use polylock_conformance::{Link, LinkFault};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::*;

/// Passes one connection on to `server`, and keeps all that the client sends on it.
async fn record(server: SocketAddr) -> Result<(SocketAddr, Arc<Mutex<Vec<u8>>>)> {
    let (listener, tape) =
        (TcpListener::bind("127.0.0.1:0").await?, Arc::<Mutex<Vec<u8>>>::default());
    let handle = (listener.local_addr()?, tape.clone());
    tokio::spawn(async move {
        let (mut requests, mut to_client) = listener.accept().await?.0.into_split();
        let (mut replies, mut to_server) = TcpStream::connect(server).await?.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut replies, &mut to_client).await });
        let mut chunk = [0; 4096];
        while let length @ 1.. = requests.read(&mut chunk).await? {
            tape.lock().extend(&chunk[..length]);
            to_server.write_all(&chunk[..length]).await?;
        }
        anyhow::Ok(())
    });
    Ok(handle)
}

#[tokio::test]
async fn batches_that_arrive_again_after_later_ones_change_nothing() -> Result<()> {
    let etcd = Etcd::start(1, &Setup::default())?;
    let server = &etcd.members()[0];
    let (recorder, tape) = record(server.address()).await?;
    let (first, second) = (Proxy::to(server.address())?, Proxy::to(recorder)?);
    // The session opens on the first connection, so the second carries only its batches.
    second.fail(LinkFault::Reset);
    let locks = connect(&[first.address(), second.address()], &quiet()).await?;
    second.heal();
    first.fail(LinkFault::Reset);

    let start = transactions(server)?;
    for name in ["a", "b", "a"] {
        locks.lock(name).await?.release().await?;
        locks.lock(name).try_now().await?.expect("it is free").release().await?;
    }
    // Its key is the one that the earlier leaves delete.
    let guard = locks.lock("a").await?;
    let (sent, before) = (transactions(server)?, revision(&locks).await?);
    assert!(sent - start >= 13);

    let (mut again, tape) = (TcpStream::connect(server.address()).await?, tape.lock().clone());
    again.write_all(&tape).await?;
    until("etcd has run them all again", async || Ok(transactions(server)? >= sent + 13)).await?;

    assert_eq!(revision(&locks).await?, before);
    assert_eq!(locks.status("a").await?.holders[0].token, Some(guard.token()));
    Ok(())
}

#[tokio::test]
async fn a_batch_whose_reply_is_lost_is_answered_as_its_tickets_stand() -> Result<()> {
    let (server, settings) = (shared().addresses()[0], settings());
    let proxies = Proxies::to(&[server, server])?;
    let locks = connect(&proxies.addresses(), &settings).await?;
    let other = connect(&[server], &settings).await?;
    let (held, released) = (other.lock("held").await?, locks.lock("released").await?);

    proxies.fail(LinkFault::DropReplies);
    let free = tokio::spawn(locks.lock("free").into_future());
    queued(&other, "free", 1).await?;
    let first_token = other.status("free").await?.holders[0].token;
    drop(released);
    let behind = tokio::spawn(locks.lock("held").into_future());
    assert!(proxies.heal());

    let free = soon("the free name is granted", free).await???;
    assert_eq!(Some(free.token()), first_token);
    queued(&other, "held", 2).await?;
    held.release().await?;
    let behind = soon("the waiter is granted", behind).await???;
    try_join_all([free.release(), behind.release()]).await?;
    assert_eq!(other.list("").await?, []);
    Ok(())
}
