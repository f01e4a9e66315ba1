//! The [`Store`]: what concerns a namespace rather than one session.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use polylock_api::admin::Admin;
use polylock_api::store::{Layout, Notices, Session, SessionId, Store};
use polylock_api::{Capabilities, Client, Name, Result, Settings, Status};

use crate::error::classify;
use crate::layout::{Directory, Key};
use crate::queue::Queue;
use crate::session::FileSession;
use crate::writer::{self, Writer};
use crate::{FileOptions, bell};

/// The [`Store`] under a [`FileLock`](crate::FileLock).
#[derive(Debug)]
pub struct FileStore {
    pub(crate) directory: Arc<Directory>,
    endpoint: String,
    lease: Duration,
    client: Client,
}

/// Does file I/O off the client's runtime, so that a slow disk does not hold up heartbeats.
pub(crate) async fn blocking<C: Send + Sync + 'static, T: Send + 'static>(
    context: &Arc<C>,
    work: impl FnOnce(&C) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let context = context.clone();
    let done = tokio::task::spawn_blocking(move || work(&context)).await;
    done.unwrap_or_else(|error| Err(error.into())).map_err(classify)
}

#[async_trait]
impl Store for FileStore {
    type Options = FileOptions;

    async fn connect(options: FileOptions, settings: &Settings) -> Result<Self> {
        // Absolute, so that the locks stay put when the process changes its directory.
        let root = std::path::absolute(options.dir).map_err(classify)?;
        let endpoint = format!("file://{}", root.display());
        let directory = Directory::establish(&root, &settings.namespace, &writer::new_counter())
            .map_err(|error| classify(error).with_endpoint(&endpoint))?;
        let (lease, client) = (settings.lease, settings.client.clone());
        Ok(Self { directory: Arc::new(directory), endpoint, lease, client })
    }

    fn endpoint(&self) -> &str {
        &self.endpoint
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::all("file")
    }

    async fn open(&self, _: usize, id: SessionId, notices: Notices) -> Result<Arc<dyn Session>> {
        let (directory, client) = (self.directory.clone(), self.client.clone());
        Ok(Arc::new(FileSession::open(directory, id, client, self.lease, notices).await?))
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        let key = Key::of(name);
        let read =
            blocking(&self.directory, move |directory| Queue::read(directory, key)?.status());
        Ok(read.await?.unwrap_or_else(|| Status::new(name.clone(), Vec::new())))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        let prefix = prefix.to_owned();
        blocking(&self.directory, move |directory| {
            let mut found = Vec::new();
            for key in directory.keys()? {
                let status = Queue::read(directory, key)?.status()?;
                found.extend(status.filter(|status| status.name.starts_with(&prefix)));
            }
            Ok(found)
        })
        .await
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        let key = Key::of(name);
        blocking(&self.directory, move |directory| {
            let writer = Writer::begin(directory)?;
            let mut queue = Queue::read(directory, key)?;
            let holders: Vec<_> = queue.tickets.drain(..queue.granted).collect();
            queue.write(&writer)?;
            holders.iter().for_each(|holder| bell::ring(directory, holder.session, key));
            Ok(holders.len())
        })
        .await
    }

    /// Batches are small, because every other writer waits while one is applied.
    fn layout(&self) -> Layout {
        Layout { batch: 256, ..Layout::default() }
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(self)
    }
}
