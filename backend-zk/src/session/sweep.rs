//! Deleting the folders of names that have fallen idle.
//!
//! They are containers, so the server deletes those that are missed here. But it sweeps 10,000 a
//! minute at most, and a client with a new name for every lock leaves far more.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::try_join_all;
use polylock_api::{Name, Result};

use super::ZkSession;
use crate::member::explain;

/// A folder is deleted after one to two of these, so that a name in steady use keeps its own.
const PERIOD: Duration = Duration::from_secs(1);

/// The most folders in one multi.
const FOLDERS: usize = 256;

impl ZkSession {
    pub(super) async fn sweep(&self) -> Infallible {
        loop {
            tokio::time::sleep(PERIOD).await;
            let idle = self.step(|queues| {
                queues.shrink();
                queues.idle.age()
            });
            for names in idle.chunks(FOLDERS) {
                if self.delete_folders(names).await.is_err() {
                    self.step(|queues| {
                        names.iter().for_each(|name| queues.idle.insert(name.clone()))
                    });
                }
            }
        }
    }

    pub(super) async fn sweep_all(&self) -> Result<()> {
        let idle = self.step(|queues| [queues.idle.age(), queues.idle.age()].concat());
        for names in idle.chunks(FOLDERS) {
            self.delete_folders(names).await?;
        }
        Ok(())
    }

    /// The server refuses to delete a folder that anyone has a ticket in.
    async fn delete_folders(&self, names: &[Name]) -> Result<()> {
        let connection = self.link.connection().await?;
        let folders: Vec<_> = names.iter().map(|name| self.paths.queue(name)).collect();
        let mut all = connection.multi();
        folders.iter().try_for_each(|folder| all.add_delete(folder, None)).map_err(explain)?;
        if connection.commit(all).await?.is_err() && folders.len() > 1 {
            let each =
                folders.iter().map(|folder| connection.send(|client| client.delete(folder, None)));
            try_join_all(each).await?;
        }
        Ok(())
    }
}
