//! Requests, each with the parser of its reply.

use super::Code;
use super::jute::{Reader, Writer};

const ERROR: i32 = -1;
const CREATE: i32 = 1;
const DELETE: i32 = 2;
const EXISTS: i32 = 3;
const GET_DATA: i32 = 4;
const SET_DATA: i32 = 5;
const GET_CHILDREN: i32 = 8;
const SYNC: i32 = 9;
const CHECK: i32 = 13;
const MULTI: i32 = 14;
const CREATE_WITH_STAT: i32 = 15;
const CREATE_CONTAINER: i32 = 19;
const MULTI_READ: i32 = 22;
const GET_EPHEMERALS: i32 = 103;
const CLOSE_SESSION: i32 = -11;

const ANY_VERSION: i32 = -1;

/// A request whose reply is a `T`.
pub(crate) struct Request<T> {
    pub(super) op: i32,
    pub(super) body: Writer,
    pub(super) parse: fn(&mut Reader<'_>) -> Option<T>,
}

/// What locks use of a node's metadata.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Stat {
    /// The zxid of the transaction that created it.
    pub created: u64,
    /// The zxid of the last one that set its data.
    pub modified: u64,
    pub version: i32,
}

/// A node's data and metadata.
#[derive(Debug)]
pub(crate) struct Znode {
    pub data: Vec<u8>,
    pub stat: Stat,
}

/// The result of one of several reads.
pub(crate) type Read<T> = Result<T, Code>;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Persistent = 0,
    Ephemeral = 1,
    EphemeralSequential = 3,
    Container = 4,
}

/// Who has every right on a new node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Acl {
    Anyone,
    Creator,
}

impl<T> Request<T> {
    fn new(
        op: i32,
        write: impl FnOnce(&mut Writer) -> &mut Writer,
        parse: fn(&mut Reader<'_>) -> Option<T>,
    ) -> Self {
        let mut body = Writer::default();
        write(&mut body);
        Self { op, body, parse }
    }
}

impl Request<()> {
    pub fn create(path: &str, data: &[u8], kind: Kind, acl: Acl) -> Self {
        Self::new(kind.op(), |body| create(body, path, data, kind, acl), |_| Some(()))
    }

    pub fn delete(path: &str) -> Self {
        Self::new(DELETE, |body| body.bytes(path).int(ANY_VERSION), |_| Some(()))
    }

    /// Has the member catch up with its leader before it serves the requests that follow.
    pub fn sync() -> Self {
        Self::new(SYNC, |body| body.bytes("/"), |_| Some(()))
    }

    pub fn close_session() -> Self {
        Self::new(CLOSE_SESSION, |body| body, |_| Some(()))
    }
}

impl Request<Stat> {
    pub fn stat(path: &str) -> Self {
        Self::new(EXISTS, |body| body.bytes(path).flag(false), stat)
    }

    pub fn set(path: &str, data: &[u8], version: Option<i32>) -> Self {
        Self::new(SET_DATA, |body| set(body, path, data, version), stat)
    }
}

impl Request<Znode> {
    /// A watch is set only if the node exists.
    pub fn get(path: &str, watch: bool) -> Self {
        Self::new(GET_DATA, |body| body.bytes(path).flag(watch), znode)
    }
}

impl Request<Vec<String>> {
    /// A watch is set only if the node exists.
    pub fn children(path: &str, watch: bool) -> Self {
        Self::new(GET_CHILDREN, |body| body.bytes(path).flag(watch), |reply| reply.texts())
    }

    /// The paths of this session's ephemeral nodes.
    pub fn ephemerals() -> Self {
        Self::new(GET_EPHEMERALS, |body| body.bytes("/"), |reply| reply.texts())
    }
}

impl Request<Vec<Read<Znode>>> {
    pub fn get_each(paths: impl IntoIterator<Item = String>) -> Self {
        Self::new(MULTI_READ, |body| reads(body, GET_DATA, paths), |r| parts(r, |_, r| znode(r)))
    }
}

impl Request<Vec<Read<Vec<String>>>> {
    pub fn children_of_each(paths: impl IntoIterator<Item = String>) -> Self {
        let parse = |reply: &mut Reader<'_>| parts(reply, |_, reply| reply.texts());
        Self::new(MULTI_READ, |body| reads(body, GET_CHILDREN, paths), parse)
    }
}

/// Writes that take effect together, at one zxid, or not at all.
#[derive(Default)]
pub(crate) struct Multi(Writer);

/// The result of one write of a [`Multi`].
#[derive(Debug)]
pub(crate) enum Done {
    Created(String),
    Set(Stat),
    Other,
}

impl Multi {
    pub fn create(&mut self, path: &str, data: &[u8], kind: Kind, acl: Acl) {
        create(part(&mut self.0, kind.op()), path, data, kind, acl);
    }

    pub fn delete(&mut self, path: &str) {
        part(&mut self.0, DELETE).bytes(path).int(ANY_VERSION);
    }

    pub fn set(&mut self, path: &str, data: &[u8], version: Option<i32>) {
        set(part(&mut self.0, SET_DATA), path, data, version);
    }

    /// Fails the whole unless the node exists.
    pub fn check(&mut self, path: &str) {
        part(&mut self.0, CHECK).bytes(path).int(ANY_VERSION);
    }

    /// The reply has a result for each write, or the index and the code of the first that failed.
    pub fn finish(mut self) -> Request<Result<Vec<Done>, (usize, Code)>> {
        end(&mut self.0);
        let parse = |reply: &mut Reader<'_>| {
            let results = parts(reply, done)?.into_iter().enumerate();
            // The writes ahead of the one that failed are reported as errors with no code.
            let results = results.filter(|(_, result)| !matches!(result, Err(Code(0))));
            Some(results.map(|(index, result)| result.map_err(|code| (index, code))).collect())
        };
        Request { op: MULTI, body: self.0, parse }
    }
}

impl Kind {
    fn op(self) -> i32 {
        if matches!(self, Self::Container) { CREATE_CONTAINER } else { CREATE }
    }
}

fn create<'a>(
    body: &'a mut Writer,
    path: &str,
    data: &[u8],
    kind: Kind,
    acl: Acl,
) -> &'a mut Writer {
    const ALL_RIGHTS: i32 = 31;
    let (scheme, id) = match acl {
        Acl::Anyone => ("world", "anyone"),
        Acl::Creator => ("auth", ""),
    };
    body.bytes(path).bytes(data).length(1).int(ALL_RIGHTS).bytes(scheme).bytes(id).int(kind as i32)
}

fn set<'a>(body: &'a mut Writer, path: &str, data: &[u8], version: Option<i32>) -> &'a mut Writer {
    body.bytes(path).bytes(data).int(version.unwrap_or(ANY_VERSION))
}

fn reads(body: &mut Writer, op: i32, paths: impl IntoIterator<Item = String>) -> &mut Writer {
    for path in paths {
        part(body, op).bytes(path).flag(false);
    }
    end(body)
}

fn part(body: &mut Writer, op: i32) -> &mut Writer {
    body.int(op).flag(false).int(-1)
}

fn end(body: &mut Writer) -> &mut Writer {
    body.int(ERROR).flag(true).int(-1)
}

fn parts<T>(
    reply: &mut Reader<'_>,
    parse: fn(i32, &mut Reader<'_>) -> Option<T>,
) -> Option<Vec<Read<T>>> {
    let mut results = Vec::new();
    while let (op, false, _) = (reply.int()?, reply.flag()?, reply.int()?) {
        results.push(if op == ERROR { Err(Code(reply.int()?)) } else { Ok(parse(op, reply)?) });
    }
    Some(results)
}

fn done(op: i32, reply: &mut Reader<'_>) -> Option<Done> {
    match op {
        CREATE => reply.text().map(Done::Created),
        CREATE_WITH_STAT | CREATE_CONTAINER => {
            reply.text().zip(stat(reply)).map(|(path, _)| Done::Created(path))
        }
        SET_DATA => stat(reply).map(Done::Set),
        DELETE | CHECK => Some(Done::Other),
        _ => None,
    }
}

fn znode(reply: &mut Reader<'_>) -> Option<Znode> {
    Some(Znode { data: reply.bytes()?.to_vec(), stat: stat(reply)? })
}

fn stat(reply: &mut Reader<'_>) -> Option<Stat> {
    const BYTES: usize = 68;
    let mut stat = Reader(reply.0.split_off(..BYTES)?);
    let (created, modified) = (stat.long()?.try_into().ok()?, stat.long()?.try_into().ok()?);
    let _times = (stat.long()?, stat.long()?);
    Some(Stat { created, modified, version: stat.int()? })
}
