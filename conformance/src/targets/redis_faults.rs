//! The faults that only Redis has. Each fails unless it sees its own effect.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::servers::{Reply, Sentinel, Server, eventually};

/// How long a replica tries. Primaries refuse it their votes shortly after another election.
const MANUAL_FAILOVER: Duration = Duration::from_secs(5);

pub(super) fn flush(node: &Server) -> Result<()> {
    let canary = plant(node)?;
    node.redis(&["FLUSHALL", "SYNC"])?;
    node.redis(&["SCRIPT", "FLUSH"])?;
    ensure!(!has(node, &canary)?, "a key outlived the flush");
    Ok(())
}

/// Evicts every key that `policy` allows, and then makes room again.
pub(super) fn evict(node: &Server, policy: &str) -> Result<()> {
    let canary = plant(node)?;
    limit_memory(node, "1", policy)?;
    let survived = has(node, &canary);
    limit_memory(node, "0", policy)?;
    ensure!(!survived?, "a key with a TTL was not evicted");
    Ok(())
}

pub(super) fn fill(node: &Server) -> Result<()> {
    let canary = plant(node)?;
    limit_memory(node, "1", "noeviction")?;
    let refusal = node.redis(&["SET", &canary, "more"]).err();
    ensure!(refusal.is_some_and(|it| it.to_string().starts_with("OOM")), "a write still had room");
    Ok(())
}

pub(super) fn lift_memory_limit(node: &Server) -> Result<()> {
    limit_memory(node, "0", "noeviction")
}

pub(super) fn stall(primary: &Server, replicas: &[&Server]) -> Result<()> {
    primary.stall_replication(replicas)?;
    plant(primary)?;
    let written = primary.replication_offset()?;
    for replica in replicas {
        ensure!(replica.replication_offset()? < written, "{} still gets writes", replica.address());
    }
    Ok(())
}

pub(super) fn fail_over(servers: &Sentinel) -> Result<()> {
    eventually("a sentinel starts a failover", || {
        let sentinel = servers.sentinels().iter().find(|it| it.is_up()).context("none is up")?;
        sentinel.redis(&["SENTINEL", "FAILOVER", Sentinel::SERVICE]).map(drop)
    })
}

/// A replica that is `behind` for good must not wait to catch up first.
pub(super) fn promote(replica: &Server, behind: bool) -> Result<()> {
    let command = ["CLUSTER", "FAILOVER", "FORCE"];
    let mut asked: Option<Instant> = None;
    eventually("the replica takes over", || {
        if asked.is_none_or(|at| at.elapsed() > MANUAL_FAILOVER) {
            replica.redis(if behind { &command } else { &command[..2] })?;
            asked = Some(Instant::now());
        }
        ensure!(replica.redis_info("role")? == "master", "it is still a replica");
        Ok(())
    })
}

pub(super) fn check_migrating(source: &Server, slot: u16) -> Result<()> {
    let nodes = source.redis(&["CLUSTER", "NODES"])?;
    ensure!(nodes.text().contains(&format!("[{slot}->-")), "slot {slot} is not moving");
    Ok(())
}

/// At the greatest tenacity, the next command finds all evictions done.
fn limit_memory(node: &Server, bytes: &str, policy: &str) -> Result<()> {
    let rules = ["maxmemory-policy", policy, "maxmemory-eviction-tenacity", "100"];
    node.redis(&[&["CONFIG", "SET"], &rules[..]].concat())?;
    node.redis(&["CONFIG", "SET", "maxmemory", bytes]).map(drop)
}

/// Writes a key with a TTL, trying names until one is in a slot that `node` serves.
fn plant(node: &Server) -> Result<String> {
    eventually("a key is written", || {
        let key = format!("canary-{}", fastrand::u32(..));
        node.redis(&["SET", &key, "alive", "EX", "60"]).map(|_| key)
    })
}

fn has(node: &Server, key: &str) -> Result<bool> {
    Ok(node.redis(&["EXISTS", key])? == Reply::Int(1))
}
