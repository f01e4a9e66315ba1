//! An election that always has a leader, while its candidates change config.

use anyhow::{Context as _, Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use polylock::Config;
use polylock_api::{Guard, Locks};

const NAME: &str = "office";

pub(super) struct Office {
    locks: Locks,
    term: Option<Guard>,
    /// How many terms there have been, which is also the leader's value.
    terms: u32,
}

impl Office {
    pub async fn open(config: &str) -> Result<Self> {
        let locks = Config::from_toml(config)?.connect().await?;
        let term = locks.election(NAME).campaign("1").await?;
        Ok(Self { locks, term: Some(term), terms: 1 })
    }

    /// A candidate with `config` sees the leader, and wins once that resigns. The one that has
    /// resigned sees its successor, and then closes.
    pub async fn pass_to(&mut self, config: &str) -> Result<()> {
        let locks = Config::from_toml(config)?.connect().await?;
        let (election, value) = (locks.election(NAME), (self.terms + 1).to_string());
        let leader = election.leader().await?.map(|leader| leader.value);
        ensure!(
            leader == Some(self.terms.to_string()),
            "a new candidate saw the leader {leader:?}"
        );
        ensure!(election.campaign(&value).try_now().await?.is_none(), "there were two leaders");

        let ending = self.term.take().context("there is no leader")?;
        let (token, leaders) = (ending.token(), self.locks.election(NAME).observe());
        let (term, ()) = tokio::try_join!(election.campaign(&value), ending.resign())?;
        ensure!(term.token() > token, "the term {} followed {token}", term.token());

        let is_new = |leader: &polylock::Leader| leader.value == value;
        let mut new =
            leaders.try_filter_map(|leader| std::future::ready(Ok(leader.filter(is_new))));
        let seen = new.next().await.context("the observer ended")??;
        ensure!(seen.token == Some(term.token()), "the term {} was seen as {seen:?}", term.token());

        let next = Self { locks, term: Some(term), terms: self.terms + 1 };
        std::mem::replace(self, next).close().await
    }

    pub async fn close(self) -> Result<()> {
        Ok(self.locks.close().await?)
    }
}
