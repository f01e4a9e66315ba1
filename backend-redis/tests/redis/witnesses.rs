//! A primary that is alive, and may have been deposed.

use anyhow::Result;
use polylock_api::{ErrorKind, Secret};
use polylock_conformance::proxy::Proxies;
use polylock_conformance::servers::{Redis, Sentinel, Setup, Topology as _};
use polylock_redis::Topology;
use tokio::time::sleep;

use crate::client::{Client, SHORT, documented_rights, soon};

fn client_of(sentinels: &[std::net::SocketAddr], service: &str) -> Client {
    let sentinels = sentinels.iter().map(|&it| it.into()).collect();
    Client::new(Topology::Sentinel { sentinels, service: service.into() })
}

#[tokio::test]
async fn replicas_witness_a_primary_behind_a_plain_address() -> Result<()> {
    let redis = Redis::with_replicas(1, &Setup::default())?;
    let (old, new) = (&redis.members()[0], &redis.members()[1]);
    let mut client = Client::of(old.address());
    client.options.min_replicas = 1;
    let guard = client.connect().await?.lock("a").await?;
    sleep(SHORT).await;
    assert!(guard.is_held());

    let moved = Client { options: Client::of(new.address()).options, ..client.clone() };
    new.redis(&["REPLICAOF", "NO", "ONE"])?;
    let next = soon("granted", moved.connect().await?.lock("a")).await??;
    assert!(!guard.is_held(), "two holders");
    assert!(next.token() > guard.token());

    let error = client.refusal().await;
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.message().contains("redis.min_replicas"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_majority_of_all_the_sentinels_counts_whichever_are_listed() -> Result<()> {
    let servers = Sentinel::start(&Setup::default())?;
    let (sentinels, proxies) = (servers.sentinels(), Proxies::to(&servers.addresses())?);
    let mut client = client_of(&[sentinels[0].address()], Sentinel::SERVICE);
    let routes = proxies.each().iter().map(|it| (it.upstream().into(), it.address().into()));
    client.options.address_map = routes.collect();
    let guard = client.connect().await?.lock("a").await?;
    for mapped in [servers.leader()?, 4, 5] {
        assert!(proxies.each()[mapped].traffic().request_bytes > 0, "member {mapped} is mapped");
    }

    sentinels[0].kill();
    sleep(SHORT).await;
    assert!(guard.is_held(), "the two that were not listed are a majority");
    sentinels[1].kill();
    soon("lost", guard.lost()).await?;

    // One sentinel at two addresses is one vote.
    let twice = [sentinels[2].address(), proxies.addresses()[5]];
    let error = client_of(&twice, Sentinel::SERVICE).refusal().await;
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.message().contains("no majority of the sentinels"), "{error}");

    // Nor is one that has forgotten the others a majority of those that are listed.
    sentinels[2].redis(&["SENTINEL", "RESET", Sentinel::SERVICE])?;
    let error = client_of(&servers.addresses()[3..], Sentinel::SERVICE).refusal().await;
    assert!(error.message().contains("no majority of the sentinels"), "{error}");
    Ok(())
}

#[tokio::test]
async fn sentinels_have_credentials_of_their_own() -> Result<()> {
    let setup = Setup::default()
        .config([format!(
            "user app on >node-secret {}",
            documented_rights("Every node", "test-*")?
        )])
        .sentinel_config([format!(
            "user eye on >eye-secret {}",
            documented_rights("Sentinels", "")?
        )]);
    let servers = Sentinel::start(&setup)?;
    let client = |service, password: &str| {
        let mut client = client_of(&servers.addresses()[3..], service).eager();
        client.options.sentinel_username = Some("eye".into());
        client.options.sentinel_password = Some(Secret::Text(password.into()));
        client.login("app", "node-secret")
    };
    let locks = client(Sentinel::SERVICE, "eye-secret").connect().await?;
    locks.lock("a").await?.release().await?;

    let wrong = client(Sentinel::SERVICE, "node-secret").refusal().await;
    assert_eq!(wrong.kind(), ErrorKind::PermissionDenied, "{wrong}");
    let unknown = client("another", "eye-secret").refusal().await;
    assert_eq!(unknown.kind(), ErrorKind::InvalidConfig, "{unknown}");
    let plain = Client::of(servers.addresses()[3]).refusal().await;
    assert!(plain.message().contains("redis+sentinel://"), "{plain}");
    Ok(())
}
