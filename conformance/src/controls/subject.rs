//! The naive lock as the suite sees it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use polylock::Config;
use polylock_api::{DistributedLock, Name, Settings};
use serde::{Deserialize, Serialize};

use super::Flaw;
use super::naive::NaiveLock;
use super::server::Server;
use crate::targets::Testbed;
use crate::{Fault, LinkFault, Linked, Subject};

/// The common `SET NX PX` lock, on the servers and with the faults of a `redis` or `redis-sentinel`
/// target. See the [module](super) for an example.
#[derive(Debug)]
pub struct NaiveSubject {
    testbed: Arc<Testbed>,
    flaw: Option<Flaw>,
}

/// What a worker gets in place of a `polylock.toml`, as JSON.
#[derive(Deserialize, Serialize)]
pub(crate) struct Recipe {
    flaw: Option<Flaw>,
    config: String,
}

impl Recipe {
    pub async fn connect(&self) -> polylock_api::Result<Arc<dyn DistributedLock>> {
        let config = Config::from_toml(&self.config)?;
        let (namespace, lease) = (config.namespace.clone(), config.lease);
        let server = Arc::new(Server::connect(config).await?);
        Ok(Arc::new(NaiveLock { server, namespace, lease, flaw: self.flaw }))
    }
}

impl NaiveSubject {
    /// With no `flaw`, it is as good as a lock of one key can be.
    pub fn new(testbed: Arc<Testbed>, flaw: Option<Flaw>) -> Self {
        Self { testbed, flaw }
    }

    fn recipe(&self, config: String) -> Recipe {
        Recipe { flaw: self.flaw, config }
    }
}

#[async_trait]
impl Subject for NaiveSubject {
    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn DistributedLock>> {
        let config = self.testbed.config(settings).context("the target has no servers")?;
        Ok(self.recipe(config).connect().await?)
    }

    fn lease(&self) -> Duration {
        self.testbed.lease()
    }

    fn version(&self) -> Option<String> {
        Subject::version(&*self.testbed)
    }

    fn link_faults(&self) -> &[LinkFault] {
        self.testbed.link_faults()
    }

    async fn connect_linked(
        &self,
        settings: &Settings,
    ) -> Result<Linked<Arc<dyn DistributedLock>>> {
        let Linked { client, link } = self.testbed.config_linked(settings).await?;
        Ok(Linked { client: self.recipe(client).connect().await?, link })
    }

    fn config(&self, settings: &Settings) -> Option<String> {
        serde_json::to_string(&self.recipe(self.testbed.config(settings)?)).ok()
    }

    async fn config_linked(&self, settings: &Settings) -> Result<Linked<String>> {
        let Linked { client, link } = self.testbed.config_linked(settings).await?;
        Ok(Linked { client: serde_json::to_string(&self.recipe(client))?, link })
    }

    fn faults(&self) -> &[Fault] {
        self.testbed.faults()
    }

    async fn inject(&self, fault: Fault, settings: &Settings, name: &Name) -> Result<()> {
        self.testbed.inject(fault, settings, name).await
    }

    async fn heal(&self) -> Result<()> {
        self.testbed.heal().await
    }
}
