//! The operator's view of a namespace.

use std::fs::File;
use std::io;
use std::path::Path;

use async_trait::async_trait;
use polylock_api::admin::{Admin, Finding, Frontier, Inspection};
use polylock_api::store::FORMAT;
use polylock_api::{Client, Result};

use crate::layout::{self, RECORD};
use crate::store::blocking;
use crate::writer::Writer;
use crate::{FileStore, lease};

#[async_trait]
impl Admin for FileStore {
    async fn inspect(&self) -> Result<Inspection> {
        let finding = blocking(&self.directory, |directory| file_system(&directory.path)).await?;
        let server = format!("files on this host, format {FORMAT}");
        Ok(Inspection { server, findings: Vec::from_iter(finding), ..Inspection::default() })
    }

    async fn clients(&self) -> Result<Vec<Client>> {
        blocking(&self.directory, |directory| {
            let sessions = directory.sessions()?.into_iter();
            sessions.filter_map(|id| lease::probe(directory, id).transpose()).collect()
        })
        .await
    }

    async fn frontier(&self) -> Result<Frontier> {
        let position =
            blocking(&self.directory, |directory| Ok(Writer::begin(directory)?.position));
        position.await.map(Frontier::durable)
    }

    async fn record(&self) -> Result<Option<String>> {
        blocking(&self.directory, |directory| layout::load(&directory.path.join(RECORD))).await
    }

    async fn swap_record(&self, old: Option<&str>, new: &str) -> Result<bool> {
        let (old, new) = (old.map(str::to_owned), new.to_owned());
        blocking(&self.directory, move |directory| {
            let (writer, path) = (Writer::begin(directory)?, directory.path.join(RECORD));
            let unchanged = layout::load(&path)? == old;
            if unchanged {
                writer.replace(&path, &new, File::sync_all)?;
                File::open(&directory.path)?.sync_all()?;
            }
            Ok(unchanged)
        })
        .await
    }
}

#[cfg(target_os = "linux")]
fn file_system(path: &Path) -> io::Result<Option<Finding>> {
    use nix::sys::statfs::{NFS_SUPER_MAGIC, TMPFS_MAGIC, statfs};
    use polylock_api::admin::Severity;

    Ok(match statfs(path)?.filesystem_type() {
        NFS_SUPER_MAGIC => Some(Finding::new(
            Severity::Unsafe,
            "the directory is on NFS, and file locks exclude only the processes of one host: \
             use a local directory, or a backend with a server",
        )),
        TMPFS_MAGIC => Some(Finding::new(
            Severity::Note,
            "the directory is in memory, so after a reboot tokens rise only if the clock has",
        )),
        _ => None,
    })
}

#[cfg(not(target_os = "linux"))]
fn file_system(_: &Path) -> io::Result<Option<Finding>> {
    Ok(None)
}
