//! The shared servers, and what only a server can show.

use std::sync::LazyLock;
use std::thread::sleep;

use anyhow::Result;
use polylock_conformance::proxy::Proxies;
use polylock_conformance::servers::{Etcd, Redis, Setup, Topology, ZooKeeper};
use polylock_conformance::{Link, LinkFault};

use crate::kill_promise::Stubborn;
use crate::site::{Backend, LEASE, Site};

pub fn shared(backend: Backend) -> &'static dyn Topology {
    static REDIS: LazyLock<Redis> =
        LazyLock::new(|| Redis::start(&Setup::default()).expect("Redis starts"));
    static ETCD: LazyLock<Etcd> =
        LazyLock::new(|| Etcd::start(1, &Setup::default()).expect("etcd starts"));
    static ZOOKEEPER: LazyLock<ZooKeeper> = LazyLock::new(|| {
        let setup = Setup::default().config(["maxSessionTimeout=5000"]);
        ZooKeeper::start(1, &setup).expect("ZooKeeper starts")
    });
    match backend {
        Backend::File => unreachable!("files have no server"),
        Backend::Redis => &*REDIS,
        Backend::Etcd => &*ETCD,
        Backend::ZooKeeper => &*ZOOKEEPER,
    }
}

fn a_run_that_is_cut_off_ends_its_group_in_time(backend: Backend, flags: &str) -> Result<()> {
    let (site, server) = (Site::on(backend)?, shared(backend));
    let link = Proxies::to(&server.addresses())?;
    let words = format!("run a --url {} {flags}", server.url_via(&link.addresses()));
    let run = Stubborn::start(&site, &words, "wait")?;
    run.outlived_after(|| {
        link.fail(LinkFault::Silence);
        Ok(())
    })?;
    run.polylock.wait()?.expect(70).says("lost");
    Ok(())
}

#[test]
fn cut_off_from_redis() -> Result<()> {
    a_run_that_is_cut_off_ends_its_group_in_time(Backend::Redis, "")
}

#[test]
fn cut_off_from_etcd() -> Result<()> {
    a_run_that_is_cut_off_ends_its_group_in_time(Backend::Etcd, "")
}

#[test]
fn cut_off_from_a_zookeeper_that_granted_a_far_shorter_lease() -> Result<()> {
    a_run_that_is_cut_off_ends_its_group_in_time(Backend::ZooKeeper, "--lease 1h")
}

#[test]
fn an_outage_of_a_third_of_the_lease_does_not_disturb_the_command() -> Result<()> {
    let (site, server) = (Site::on(Backend::Etcd)?, shared(Backend::Etcd));
    let link = Proxies::to(&server.addresses())?;
    let url = server.url_via(&link.addresses());
    let holder = site.hold(&format!("run a --url {url} --lease {:?}", LEASE * 3))?;
    link.fail(LinkFault::Reset);
    sleep(LEASE);
    link.heal();
    sleep(LEASE * 2);
    site.stop()?;
    holder.wait()?.expect(0).says("cannot renew");
    Ok(())
}

#[test]
fn check_reports_eviction_of_any_key() -> Result<()> {
    let redis = Redis::start(
        &Setup::default().config(["maxmemory 100mb", "maxmemory-policy allkeys-lru"]),
    )?;
    Site::at(&redis.url())?.call("check")?.says("allkeys-lru").says("Warning:").expect(0);
    Ok(())
}

#[test]
fn check_reports_replicas_behind_a_plain_address() -> Result<()> {
    let redis = Redis::with_replicas(1, &Setup::default())?;
    Site::at(&redis.url())?.call("check")?.says("redis.min_replicas").says("Unsafe:").expect(78);
    Ok(())
}

#[test]
fn check_reports_a_clamped_zookeeper_timeout() -> Result<()> {
    let ended = Site::on(Backend::ZooKeeper)?.call("check --lease 1m")?;
    ended.expect(0).says("5s granted, 1m asked for").says("maxSessionTimeout");
    Ok(())
}
