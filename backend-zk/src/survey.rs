//! Reading queues for those who do not stand in them, and forcing their holders out.

use futures_util::{StreamExt, TryStreamExt, stream};
use polylock_api::store::{Claim, granted};
use polylock_api::{Entry, Name, Result, Status};

use crate::layout::{self, Label, Paths};
use crate::member::{Code, Connection, Read, Znode, explain, refused};

/// The most nodes in one read. Heartbeats share the connection, and get in between two reads.
const NODES: usize = 256;
/// The most reads on their way at a time.
const READS: usize = 4;

/// A look at a namespace, from a member that has caught up with its leader.
pub(crate) struct Survey<'a> {
    connection: &'a Connection,
    paths: &'a Paths,
}

impl<'a> Survey<'a> {
    pub fn new(connection: &'a Connection, paths: &'a Paths) -> Self {
        connection.sync();
        Self { connection, paths }
    }

    pub async fn status(&self, name: &Name) -> Result<Status> {
        let found = self.statuses(vec![name.clone()]).await?.pop();
        Ok(found.unwrap_or_else(|| Status::new(name.clone(), Vec::new())))
    }

    pub async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        let (folders, prefix) =
            (self.children(&self.paths.root).await?, Name::encode_prefix(prefix));
        let folders = folders.iter().filter(|folder| folder.starts_with(&*prefix));
        let names: Vec<_> = folders.filter_map(|folder| Name::decode(folder)).collect();
        let reads: Vec<_> =
            names.chunks(NODES).map(|names| self.statuses(names.to_vec())).collect();
        stream::iter(reads).buffered(READS).try_concat().await
    }

    /// Deletes each holder's ticket and rings its session's bell in one step.
    pub async fn force_release(&self, name: &Name) -> Result<usize> {
        let mut nodes = self.children(&self.paths.queue(name)).await?;
        layout::sort(&mut nodes);
        nodes.truncate(granted(nodes.iter().map(|node| layout::mode(node))));
        let evictions: Vec<_> = nodes.iter().map(|node| self.evict(name, node)).collect();
        let evicted = stream::iter(evictions).buffered(NODES);
        evicted.try_fold(0, async |count, evicted| Ok(count + usize::from(evicted))).await
    }

    pub async fn children(&self, path: &str) -> Result<Vec<String>> {
        let read = self.connection.send(|client| client.list_children(path)).await?;
        Ok(present(read, path)?.unwrap_or_default())
    }

    pub async fn get_each(&self, paths: &[String]) -> Result<Vec<Read<Znode>>> {
        let mut nodes = Vec::with_capacity(paths.len());
        for paths in paths.chunks(NODES) {
            nodes.extend(self.connection.get_each(paths).await?);
        }
        Ok(nodes)
    }

    /// The statuses of those of `names` that are in use.
    async fn statuses(&self, names: Vec<Name>) -> Result<Vec<Status>> {
        let folders: Vec<_> = names.iter().map(|name| self.paths.queue(name)).collect();
        let (mut queues, mut paths) = (Vec::new(), Vec::new());
        for (name, read) in names.into_iter().zip(self.connection.list_each(&folders).await?) {
            let mut nodes = present(read, &self.paths.queue(&name))?.unwrap_or_default();
            layout::sort(&mut nodes);
            paths.extend(nodes.iter().map(|node| self.paths.ticket(&name, node)));
            queues.push((name, nodes));
        }
        let mut reads = self.get_each(&paths).await?.into_iter();
        let status = |(name, nodes): (Name, Vec<String>)| {
            let entries = nodes.iter().zip(&mut reads).filter_map(|(node, read)| entry(node, read));
            Status::new(name, entries.collect())
        };
        Ok(queues.into_iter().map(status).filter(Status::is_held).collect())
    }

    /// Returns whether the ticket was still there.
    async fn evict(&self, name: &Name, node: &str) -> Result<bool> {
        let path = self.paths.ticket(name, node);
        if let Some(label) = Label::parse(node) {
            let mut eviction = self.connection.multi();
            eviction.add_set_data(&self.paths.bell(label.session), b"", None).map_err(explain)?;
            eviction.add_delete(&path, None).map_err(explain)?;
            match self.connection.commit(eviction).await? {
                // With no bell there is no session to tell.
                Err((0, Code::NoNode)) => {}
                done => return Ok(present(done.map_err(|(_, code)| code), &path)?.is_some()),
            }
        }
        let deleted = self.connection.send(|client| client.delete(&path, None)).await?;
        Ok(present(deleted, &path)?.is_some())
    }
}

/// A node as a status shows it, unless it has gone.
pub(crate) fn entry(node: &str, read: Read<Znode>) -> Option<Entry> {
    let described = match read {
        Err(Code::NoNode) => return None,
        Ok((data, stat)) if Label::parse(node).is_some() => {
            Claim::decode(&data).map(|claim| claim.into_entry(stat.czxid.cast_unsigned()))
        }
        _ => None,
    };
    Some(Entry { mode: layout::mode(node), ..described.unwrap_or_default() })
}

/// `None` if there is no such node.
pub(crate) fn present<T>(read: Read<T>, path: &str) -> Result<Option<T>> {
    match read {
        Err(Code::NoNode) => Ok(None),
        read => read.map(Some).map_err(|code| refused(&code, path)),
    }
}
