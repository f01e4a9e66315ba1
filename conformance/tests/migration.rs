//! One fleet moves from Redis to etcd, to ZooKeeper, and back to a Redis that then loses its data.

use anyhow::{Context as _, Result};
use polylock_conformance::Fault;
use polylock_conformance::migration::round_trip;
use polylock_conformance::suite::Context;
use polylock_conformance::targets::{Options, Target};

#[tokio::test(flavor = "multi_thread")]
async fn from_redis_to_etcd_to_zookeeper_and_back() -> Result<()> {
    let start = |target: Target| target.start_with(Options { single: true, ..Options::default() });
    let (redis, etcd, zookeeper) =
        tokio::try_join!(start(Target::Redis), start(Target::Etcd), start(Target::Zookeeper))?;

    let seed =
        std::env::var("POLYLOCK_TEST_SEED").map_or(Ok(fastrand::u64(..)), |it| it.parse())?;
    let cx = Context::new(redis, seed, Some(env!("CARGO_BIN_EXE_polylock-conformance").into()));
    let findings = round_trip(&cx, &[&*etcd, &*zookeeper], Some(Fault::Flush)).await;
    let findings = findings.with_context(|| format!("with POLYLOCK_TEST_SEED={seed}"))?;
    println!("{} holds through {} faults", findings.holds.len(), findings.faults.len());
    Ok(())
}
