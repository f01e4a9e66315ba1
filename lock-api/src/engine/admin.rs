//! A store's [`Admin`], called on the client's own runtime and retried like its other calls.

use async_trait::async_trait;

use super::Engine;
use crate::admin::{Admin, Frontier, Inspection};
use crate::store::Store;
use crate::{Client, Error, ErrorKind, Result};

#[async_trait]
impl<S: Store> Admin for Engine<S> {
    async fn inspect(&self) -> Result<Inspection> {
        let inspection = self.read(async |store| admin(&*store)?.inspect().await).await?;
        Ok(Inspection { lease: self.lanes.lease(), ..inspection })
    }

    async fn clients(&self) -> Result<Vec<Client>> {
        self.read(async |store| admin(&*store)?.clients().await).await
    }

    async fn frontier(&self) -> Result<Frontier> {
        self.read(async |store| admin(&*store)?.frontier().await).await
    }

    async fn record(&self) -> Result<Option<String>> {
        self.read(async |store| admin(&*store)?.record().await).await
    }

    async fn swap_record(&self, old: Option<&str>, new: &str) -> Result<bool> {
        let (old, new) = (old.map(str::to_owned), new.to_owned());
        self.call(async move |store| admin(&*store)?.swap_record(old.as_deref(), &new).await).await
    }
}

fn admin(store: &impl Store) -> Result<&dyn Admin> {
    store.admin().ok_or_else(|| Error::new(ErrorKind::Unsupported, "it has no operator's view"))
}
