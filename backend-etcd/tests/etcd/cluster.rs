//! Three members, of which some die or freeze. The conformance suite also partitions them.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use polylock_api::{ErrorKind, Settings};
use polylock_conformance::servers::{Etcd, Port, Setup, Topology};
use tokio::time::sleep;

use crate::rig::*;

/// Every member's address, with this one's first so that a client uses it.
fn starting_at(etcd: &Etcd, member: usize) -> Vec<SocketAddr> {
    let mut addresses = etcd.addresses();
    addresses.rotate_left(member);
    addresses
}

#[tokio::test]
async fn a_hold_and_a_wait_outlast_an_election_and_a_restart_of_each_member() -> Result<()> {
    let (etcd, settings) = (Etcd::start(3, &Setup::default())?, settings());
    let leader = etcd.leader()?;
    let holder = connect(&starting_at(&etcd, leader), &settings).await?;
    let other = connect(&starting_at(&etcd, (leader + 1) % 3), &settings).await?;
    let guard = holder.lock("a").await?;
    let waiter = Waiter::behind_holder(&other, "a").await?;
    let place = other.status("a").await?.waiters[0].token;

    for member in (leader..leader + 3).map(|member| member % 3) {
        etcd.members()[member].kill();
        renewed(&guard, settings.lease).await?;
        etcd.heal()?;
    }
    assert!(waiter.is_waiting());
    guard.release().await?;
    assert_eq!(Some(waiter.granted().await?.token()), place);
    Ok(())
}

#[tokio::test]
async fn clients_leave_a_member_that_is_frozen() -> Result<()> {
    let (etcd, settings) = (Etcd::start(3, &Setup::default())?, settings());
    let follower = (etcd.leader()? + 1) % 3;
    let members = starting_at(&etcd, follower);
    let moving = connect(&members, &settings).await?;
    let staying = connect(&members[1..], &settings).await?;
    let (kept, guard) = (moving.lock("kept").await?, staying.lock("a").await?);
    let waiter = Waiter::behind_holder(&moving, "a").await?;

    etcd.members()[follower].pause()?;
    guard.release().await?;
    waiter.granted().await?.release().await?;
    renewed(&kept, settings.lease).await?;
    Ok(connect(&members, &settings).await?.lock("a").await?.release().await?)
}

/// The lease of each leased key in the namespace.
fn leases(etcd: &Etcd, settings: &Settings) -> Result<BTreeSet<i64>> {
    let stored = etcd.etcdctl(&["get", "--prefix", "-w", "json", &key(settings, "")])?;
    let stored: serde_json::Value = serde_json::from_str(&stored)?;
    let keys = stored["kvs"].as_array().expect("a session has keys");
    Ok(keys.iter().filter_map(|key| key["lease"].as_i64()).collect())
}

#[tokio::test]
async fn a_former_leader_that_revokes_the_lease_it_knew_takes_nothing() -> Result<()> {
    let (etcd, settings) = (Etcd::start(3, &Setup::default())?, settings());
    let locks = connect(&etcd.addresses(), &settings).await?;
    let guards = try_join_all((0..300).map(|n| locks.lock(format!("n{n}")).into_future())).await?;
    let waiter = Waiter::behind_holder(&locks, "n0").await?;
    let (before, known) = (locks.list("n").await?, leases(&etcd, &settings)?);

    // Batches go on all the while, and leave their tickets behind.
    let is_moved = AtomicBool::new(false);
    let elect = async {
        etcd.members()[etcd.leader()?].kill();
        renewed(&guards[0], settings.lease).await.map(|()| is_moved.store(true, SeqCst))
    };
    let keep_locking = async {
        let mut more = Vec::new();
        while !is_moved.load(SeqCst) {
            more.push(locks.lock(format!("more{}", more.len())).await?);
        }
        Ok(more)
    };
    let ((), more) = tokio::try_join!(elect, keep_locking)?;
    assert!(leases(&etcd, &settings)?.is_disjoint(&known));
    for lease in known {
        etcd.etcdctl(&["lease", "revoke", &format!("{lease:x}")])?;
    }

    renewed(&guards[0], settings.lease).await?;
    assert_eq!(locks.list("n").await?, before);
    assert_eq!(locks.list("more").await?.len(), more.len());
    assert_eq!(locks.force_release("n0").await?, 1);
    assert!(waiter.granted().await?.is_held());
    locks.close().await?;
    assert_eq!(keys(&etcd, &settings, "")?, [key(&settings, ".format")]);
    Ok(())
}

#[tokio::test]
async fn a_leader_without_a_majority_extends_no_guard() -> Result<()> {
    let (etcd, settings) = (Etcd::start(3, &Setup::default())?, leased(4.0));
    let leader = etcd.leader()?;
    let locks = connect(&starting_at(&etcd, leader)[..1], &settings).await?;
    let guard = locks.lock("a").await?;

    // It confirms keep-alives until it steps down, an election timeout or two from now.
    (1..3).try_for_each(|other| etcd.members()[(leader + other) % 3].pause())?;
    let latest = Instant::now() + settings.lease;
    while guard.is_held() {
        assert!(Instant::now() + guard.valid_for() <= latest);
        sleep(Duration::from_millis(20)).await;
    }
    let error = locks.lock("b").timeout(Duration::from_secs(1)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);

    etcd.heal()?;
    assert!(soon("the name is granted again", locks.lock("a")).await??.token() > guard.token());
    Ok(())
}

#[tokio::test]
async fn a_cluster_out_of_reach_is_unavailable() -> Result<()> {
    let (closed, silent) = (Port::reserve()?, std::net::TcpListener::bind("127.0.0.1:0")?);
    let members = [closed.address(), silent.local_addr()?];
    let error = soon("it gives up", connect(&members, &settings())).await?.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(error.endpoint(), Some(&*format!("etcd://{},{}", members[0], members[1])));
    assert_eq!(connect(&[], &settings()).await.unwrap_err().kind(), ErrorKind::InvalidConfig);
    Ok(())
}
