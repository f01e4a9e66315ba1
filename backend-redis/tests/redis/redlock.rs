//! Majorities of independent nodes.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use polylock_api::admin::Admin;
use polylock_api::{ErrorKind, Locks};
use polylock_conformance::proxy::{Proxies, Proxy};
use polylock_conformance::servers::{Independent, Setup, Topology as _};
use polylock_conformance::{Link, LinkFault};
use polylock_redis::{RedisOptions, Redlock, Topology};
use tokio::time::{Instant, sleep};

use crate::client::{Client, SHORT, log, soon, until};

async fn connect(client: &Client, nodes: &[SocketAddr]) -> polylock_api::Result<Redlock> {
    let node = |&it: &SocketAddr| RedisOptions {
        topology: Topology::Single(it.into()),
        ..client.options.clone()
    };
    Redlock::connect(nodes.iter().map(node).collect(), &client.settings).await
}

fn start(count: usize) -> Result<(Independent, Vec<SocketAddr>, Client)> {
    let servers = Independent::start(count, &Setup::default())?;
    let nodes = servers.addresses();
    let client = Client::of(nodes[0]);
    Ok((servers, nodes, client))
}

#[tokio::test]
async fn a_hold_lasts_while_a_majority_of_five_does() -> Result<()> {
    let (servers, nodes, client) = start(5)?;
    let locks = Locks::new(connect(&client, &nodes).await?);
    let guard = locks.lock("a").await?;
    let has_ticket = |node: usize| servers.members()[node].redis(&["HEXISTS", &client.key(), "qa"]);
    until("on all", async || {
        Ok((0..5).all(|it| has_ticket(it).is_ok_and(|it| it.int() == Some(1))))
    })
    .await?;

    servers.members()[..2].iter().for_each(|node| node.kill());
    sleep(SHORT).await;
    assert!(guard.is_held());
    assert_eq!(locks.status("a").await?.holders[0].token, Some(guard.token()));
    servers.members()[2].kill();
    soon("lost", guard.lost()).await?;
    assert!(!guard.is_held());
    let loss = format!("token={} endpoint=\"redlock://", guard.token());
    until("logged", async || Ok(log().contains(&loss))).await?;
    let error = locks.lock("b").try_now().await.expect_err("two nodes are too few");
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    Ok(())
}

#[tokio::test]
async fn a_lost_hold_keeps_its_last_node_for_the_time_that_it_promised() -> Result<()> {
    let (servers, nodes, client) = start(3)?;
    let locks = Locks::new(connect(&client, &nodes).await?);
    let guard = locks.lock("a").await?;
    let has_ticket = |node: usize| {
        anyhow::Ok(
            servers.members()[node].redis(&["HEXISTS", &client.key(), "qa"])?.int() == Some(1),
        )
    };
    until("on the last node", async || has_ticket(2)).await?;

    let promised = Instant::now() + guard.valid_for();
    servers.members()[..2].iter().try_for_each(|node| node.redis(&["FLUSHALL"]).map(drop))?;
    soon("lost", guard.lost()).await?;
    until("freed", async || Ok(!has_ticket(2)?)).await?;
    assert!(Instant::now() > promised);
    Ok(())
}

#[tokio::test]
async fn tokens_rise_when_the_node_with_the_fastest_clock_is_gone() -> Result<()> {
    let (servers, nodes, client) = start(3)?;
    let (client, proxies) = (client.eager(), Proxies::to(&nodes)?);
    let early = Locks::new(connect(&client, &proxies.addresses()).await?);
    let late = Locks::new(connect(&client, &nodes).await?);
    let an_hour_ahead = "local meta = redis.call('HGET', KEYS[1], 'meta')
        local position = struct.pack('>d', struct.unpack('>d', meta, 93) + 3600e6)
        return redis.call('HSET', KEYS[1], 'meta', meta:sub(1, 92) .. position .. meta:sub(101))";
    servers.members()[0].redis(&["EVAL", an_hour_ahead, "1", &client.key()])?;
    let present = late.backend().admin().context("it has one")?.frontier().await?.next;

    proxies.each()[2].fail(LinkFault::Reset);
    let first = early.lock("a").await?;
    let token = first.token();
    assert!(token.position() > present + 3_000_000_000);
    first.release().await?;
    servers.members()[0].kill();
    assert!(soon("granted", late.lock("a")).await??.token() > token);
    Ok(())
}

#[tokio::test]
async fn a_node_that_was_down_at_the_start_joins_later() -> Result<()> {
    let (servers, nodes, client) = start(3)?;
    servers.members()[0].kill();
    let locks = Locks::new(connect(&client.eager(), &nodes).await?);
    locks.lock("a").await?.release().await?;

    servers.heal()?;
    until("joined", async || Ok(locks.backend().sessions_opened() == 3)).await?;
    servers.members()[1].kill();
    Ok(soon("granted", locks.lock("a")).await??.release().await?)
}

#[tokio::test]
async fn what_makes_no_majority_is_refused() -> Result<()> {
    let (_servers, nodes, client) = start(3)?;
    let (client, alias) = (client.eager(), Proxy::to(nodes[0])?);
    for (nodes, words) in [
        (&nodes[..1], "odd number"),
        (&nodes[..2], "odd number"),
        (&[nodes[0], nodes[1], nodes[0]], "same server"),
        (&[nodes[0], alias.address(), nodes[1]], "same server"),
    ] {
        let error = connect(&client, nodes).await.expect_err("it is refused");
        assert!(
            error.kind() == ErrorKind::InvalidConfig && error.message().contains(words),
            "{error}"
        );
    }
    let locks = Locks::new(connect(&client, &nodes).await?);
    let error = locks.semaphore("a", 2).acquire(1).await.expect_err("it is refused");
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    Ok(())
}

#[tokio::test]
async fn of_tries_at_once_exactly_one_wins() -> Result<()> {
    let (_servers, nodes, client) = start(3)?;
    let client = client.eager();
    // Each client is nearest to another node, so that votes split.
    let mut rivals = Vec::new();
    for nearest in 0..3 {
        let proxies = Proxies::to(&nodes)?;
        rivals.push((Locks::new(connect(&client, &proxies.addresses()).await?), proxies));
        let far = rivals[nearest].1.each().iter().enumerate().filter(|&(node, _)| node != nearest);
        far.for_each(|(_, proxy)| proxy.set_delay(SHORT / 1500));
    }
    for round in 0..20 {
        let tries = rivals.iter().map(|(locks, _)| locks.lock(round.to_string()).try_now());
        assert_eq!(try_join_all(tries).await?.iter().flatten().count(), 1);
    }
    Ok(())
}

#[tokio::test]
async fn the_record_has_one_history_whichever_majority_is_read() -> Result<()> {
    let (servers, nodes, client) = start(3)?;
    let (client, proxies) = (client.eager(), Proxies::to(&nodes)?);
    let via = proxies.addresses();
    let rivals = try_join_all((0..3).map(|_| connect(&client, &via))).await?;
    let reader = connect(&client, &nodes).await?;
    proxies.each()[2].fail(LinkFault::Reset);

    let mut record = None;
    for round in 0..3 {
        let texts = [0, 1, 2].map(|rival| format!("{round} {rival}"));
        let swaps =
            rivals.iter().zip(&texts).map(|(it, text)| it.swap_record(record.as_deref(), text));
        let swapped = try_join_all(swaps).await?;
        assert_eq!(swapped.iter().filter(|&&won| won).count(), 1);
        record = swapped.iter().position(|&won| won).map(|winner| texts[winner].clone());
    }
    servers.members()[0].kill();
    assert_eq!(reader.record().await?, record);
    Ok(())
}
