//! The whole suite on this backend: `cargo test`, or `cargo test -- lock-all` for a part of it.

use std::sync::Arc;

use anyhow::Result;
use outside_backend::{Connection, Server, TableLock};
use polylock_api::{DistributedLock, Name, Settings, async_trait};
use polylock_conformance::{Fault, Link, LinkFault, Linked, Subject};

polylock_conformance::tests!("tables", Tables(Server::default()));

struct Tables(Server);

#[async_trait]
impl Subject for Tables {
    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn DistributedLock>> {
        Ok(Arc::new(TableLock::connect(self.0.connect(), settings).await?))
    }

    // The rest is optional. Without it, the scenarios that break something are ignored.

    fn link_faults(&self) -> &[LinkFault] {
        &[LinkFault::Reset, LinkFault::Silence]
    }

    async fn connect_linked(
        &self,
        settings: &Settings,
    ) -> Result<Linked<Arc<dyn DistributedLock>>> {
        let connection = self.0.connect();
        let client = Arc::new(TableLock::connect(connection.clone(), settings).await?);
        Ok(Linked { client, link: Arc::new(Cable(connection)) })
    }

    fn faults(&self) -> &[Fault] {
        &[Fault::Outage]
    }

    async fn inject(&self, _: Fault, _: &Settings, _: &Name) -> Result<()> {
        self.0.set_down(true);
        Ok(())
    }

    async fn heal(&self) -> Result<()> {
        self.0.set_down(false);
        Ok(())
    }
}

#[derive(Debug)]
struct Cable(Connection);

impl Link for Cable {
    fn fail(&self, _: LinkFault) {
        self.0.set_cut(true);
    }

    fn heal(&self) -> bool {
        self.0.set_cut(false)
    }
}
