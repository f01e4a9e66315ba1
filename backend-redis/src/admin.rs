//! The operator's view.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use polylock_api::admin::{Admin, Finding, Frontier, Inspection, Severity};
use polylock_api::{Client, Result};
use redis::Value;

use crate::error::unreadable;
use crate::grace::micros;
use crate::info::Info;
use crate::reader::read_client;
use crate::reply::{items, number, text};
use crate::route::Quorum;
use crate::store::{RedisStore, operate};

impl RedisStore {
    /// Runs an operation on every shard. What a reset wiped out may be alive until its grace ends,
    /// so until then no answer would be complete.
    async fn survey(&self, operation: &str) -> Result<Vec<Value>> {
        let ask = |shard| async move {
            operate(&self.past_grace(shard).await?, (operation, micros(self.grace))).await
        };
        try_join_all((0..self.router.shards()).map(ask)).await
    }

    fn findings(&self, info: &Info) -> impl Iterator<Item = (Severity, String)> {
        let policy = info.get("maxmemory_policy").unwrap_or_default();
        let evicts = policy.starts_with("allkeys") && info.number("maxmemory") > 0;
        let eviction = format!(
            "maxmemory-policy is {policy}, so Redis may evict the locks when it is full. Every \
             holder then loses its lock, and nothing is granted for redis.grace. Use noeviction \
             or a volatile-* policy"
        );
        let (replicas, waited_for) = (info.number("connected_slaves"), self.min_replicas);
        let unwitnessed = !self.router.has_witnesses() && replicas > waited_for.into();
        let failover = format!(
            "it has {replicas} replica(s) behind a plain address, and redis.min_replicas is \
             {waited_for}. If one is promoted while clients still reach this primary, there can be \
             two holders. Use redis+sentinel://, or set redis.min_replicas = {replicas}"
        );
        [(evicts, Severity::Warning, eviction), (unwitnessed, Severity::Unsafe, failover)]
            .into_iter()
            .filter_map(|(applies, severity, message)| applies.then_some((severity, message)))
    }
}

#[async_trait]
impl Admin for RedisStore {
    async fn inspect(&self) -> Result<Inspection> {
        let places = (0..self.router.shards()).map(|shard| self.router.locate(shard, Quorum::All));
        let places = try_join_all(places).await?.into_iter();
        let nodes: BTreeMap<_, _> = places.map(|it| (it.node.address.clone(), it.node)).collect();
        let mut inspection = Inspection::default();
        if self.grace.is_zero() {
            let message = "redis.grace is 0, so there can be two holders whenever Redis restarts, \
                           fails over or loses data. Unset it unless the locks only save work";
            inspection.findings.push(Finding::new(Severity::Unsafe, message));
        }
        for (address, node) in nodes {
            let info = Info::of(&node).await?;
            inspection.server = info.product();
            let located = |(severity, text)| Finding::new(severity, format!("{address}: {text}"));
            inspection.findings.extend(self.findings(&info).map(located));
        }
        Ok(inspection)
    }

    async fn clients(&self) -> Result<Vec<Client>> {
        let shards = self.survey("clients").await?;
        let rosters: Option<Vec<_>> = shards.iter().map(items).collect();
        let clients = rosters.and_then(|all| all.into_iter().flatten().map(read_client).collect());
        clients.ok_or_else(|| unreadable("a list of clients"))
    }

    async fn frontier(&self) -> Result<Frontier> {
        let mut frontier = Frontier { issued: 0, next: u64::MAX, forgetful: true };
        for shard in self.survey("frontier").await? {
            let read = || match items(&shard)? {
                [position, now] => Some((number::<u64>(position)?, number::<u64>(now)?)),
                _ => None,
            };
            let (position, now) = read().ok_or_else(|| unreadable("a position"))?;
            // Positions that Redis has forgotten are behind its clock, and none to come is.
            frontier.issued = frontier.issued.max(position).max(now);
            frontier.next = frontier.next.min(now);
        }
        Ok(frontier)
    }

    async fn record(&self) -> Result<Option<String>> {
        match operate(&self.router.locate(0, Quorum::All).await?, "record").await? {
            Value::Nil => Ok(None),
            record => Ok(Some(text(&record).ok_or_else(|| unreadable("a record"))?.to_owned())),
        }
    }

    async fn swap_record(&self, old: Option<&str>, new: &str) -> Result<bool> {
        let (place, _) = self.prepare(0).await?;
        Ok(operate(&place, ("swap_record", new, old)).await? == Value::Int(1))
    }
}
