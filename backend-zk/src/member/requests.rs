//! The requests that take more than one call of the client to make or to read.

use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, TryFutureExt};
use polylock_api::Result;
use zookeeper_client::{
    CreateOptions, MultiReadResult, MultiReader, MultiWriteError, MultiWriteResult, MultiWriter,
    Stat,
};

use super::code::{Code, Read, explain, is_refusal, malformed};
use super::{Connection, Pending};

/// Has a check pass if the node exists.
pub(crate) const ANY_VERSION: i32 = -1;

/// A node's data and metadata.
pub(crate) type Znode = (Vec<u8>, Stat);

/// A result for each write, or the index and the code of the first that failed.
type Written = Result<Vec<MultiWriteResult>, (usize, Code)>;

impl Connection {
    /// Collects writes that take effect together, at one zxid, or not at all.
    pub fn multi(&self) -> MultiWriter<'_> {
        self.client.new_multi_writer()
    }

    pub fn commit<'a>(&'a self, mut multi: MultiWriter<'a>) -> BoxFuture<'a, Result<Written>> {
        let sort = |written| match written {
            Err(MultiWriteError::OperationFailed { index, source }) if is_refusal(&source) => {
                Ok(Err((index, source)))
            }
            written => written.map(Ok).map_err(Code::from),
        };
        self.ask(|_| multi.commit().map(sort))
    }

    /// As a multi, because the reply to the client's own `create` borrows the path.
    pub fn create(&self, path: &str, data: &[u8], options: &CreateOptions<'_>) -> Pending<'_, ()> {
        let mut multi = self.multi();
        match multi.add_create(path, data, options) {
            Ok(()) => self.send(|_| multi.commit().map_ok(drop).map_err(Code::from)),
            Err(code) => ready(Ok(Err(code))).boxed(),
        }
    }

    pub fn get_each(&self, paths: &[String]) -> BoxFuture<'_, Result<Vec<Read<Znode>>>> {
        self.read_each(paths, MultiReader::add_get_data, |read| match read {
            MultiReadResult::Data { data, stat } => Some((data, stat)),
            _ => None,
        })
    }

    pub fn list_each(&self, paths: &[String]) -> BoxFuture<'_, Result<Vec<Read<Vec<String>>>>> {
        self.read_each(paths, MultiReader::add_get_children, |read| match read {
            MultiReadResult::Children { children } => Some(children),
            _ => None,
        })
    }

    /// The paths of this session's ephemeral nodes.
    pub fn ephemerals(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        self.ask(|client| client.list_ephemerals("/"))
    }

    /// Has the member catch up with its leader before it serves the requests that follow.
    pub fn sync(&self) {
        drop(self.send(|client| client.sync("/")));
    }

    /// Sends nothing if there are no `paths`.
    fn read_each<'a, T: Send + 'a>(
        &'a self,
        paths: &[String],
        add: fn(&mut MultiReader<'a>, &str) -> Read<()>,
        pick: fn(MultiReadResult) -> Option<T>,
    ) -> BoxFuture<'a, Result<Vec<Read<T>>>> {
        if paths.is_empty() {
            return ready(Ok(Vec::new())).boxed();
        }
        let mut reader = self.client.new_multi_reader();
        if let Err(code) = paths.iter().try_for_each(|path| add(&mut reader, path)) {
            return ready(Err(explain(code))).boxed();
        }
        let sort = move |read| match read {
            MultiReadResult::Error { err } => Some(Err(err)),
            read => pick(read).map(Ok),
        };
        let sort_all = move |reads: Read<Vec<_>>| {
            reads?.into_iter().map(sort).collect::<Option<_>>().ok_or_else(malformed)
        };
        self.ask(|_| reader.commit().map(sort_all))
    }

    /// Sends a request that the server has no cause to refuse as a whole.
    fn ask<'a, T, F>(
        &'a self,
        request: impl FnOnce(&'a zookeeper_client::Client) -> F,
    ) -> BoxFuture<'a, Result<T>>
    where
        T: Send + 'a,
        F: Future<Output = Read<T>> + Send + 'a,
    {
        self.send(request).map(|reply| reply?.map_err(explain)).boxed()
    }
}
