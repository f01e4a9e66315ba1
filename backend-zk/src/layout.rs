//! Where everything is kept.
//!
//! ```text
//! <chroot>/<namespace>/
//!   <name>/                                      a container: the queue
//!     <session>-<serial>-<mode>-lock-<sequence>  ephemeral: a ticket, holding its claim
//!   .polylock/                                   holds the format's version
//!     <session>                                  ephemeral: the client; heartbeats rewrite it
//!     <session>.fence                            ephemeral: its version shuts out late batches
//!     <session>.bell                             ephemeral: written by whoever forces a release
//!   .record                                      see `Admin::record`
//! ```
//!
//! No encoded name has a dot. A ticket's name carries its mode, so that one listing of a queue says
//! who holds it, and ends as Curator's do, so that both sort the queue alike.

use polylock_api::store::{Serial, SessionId};
use polylock_api::{Error, ErrorKind, Mode, Name, Result};

/// The most bytes in a chroot, which every path in a request repeats.
const CHROOT_BYTES: usize = 512;

/// The most bytes in the name of a ticket's node.
pub(crate) const NODE_BYTES: usize = 73;

/// The paths of one namespace.
#[derive(Clone, Debug)]
pub(crate) struct Paths {
    pub root: String,
}

impl Paths {
    pub fn new(chroot: Option<&str>, namespace: &Name) -> Result<Self> {
        let invalid = |why: &str| Err(Error::new(ErrorKind::InvalidConfig, why));
        let chroot = chroot.unwrap_or_default().trim_end_matches('/');
        let refused =
            |c: char| c.is_control() || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..);
        let mut steps = chroot.split('/');
        if steps.next() != Some("") || steps.any(|step| matches!(step, "" | "." | "..")) {
            return invalid("a chroot is a full path, such as /shop/locks, with no //, . or ..");
        } else if chroot.contains(refused) {
            return invalid("the chroot has a character that ZooKeeper allows in no path");
        } else if chroot.len() > CHROOT_BYTES {
            return invalid(&format!("a chroot takes at most {CHROOT_BYTES} bytes"));
        }
        let root = format!("{chroot}/{}", namespace.encoded());
        if root.split('/').nth(1) == Some("zookeeper") {
            return invalid("/zookeeper is the server's own: choose another chroot or namespace");
        }
        Ok(Self { root })
    }

    /// The root and every folder above it, outermost first.
    pub fn ancestry(&self) -> impl Iterator<Item = &str> {
        let above = self.root.match_indices('/').skip(1).map(|(end, _)| &self.root[..end]);
        above.chain([self.root.as_str()])
    }

    pub fn queue(&self, name: &Name) -> String {
        [&self.root, "/", &name.encoded()].concat()
    }

    pub fn ticket(&self, name: &Name, node: &str) -> String {
        [&self.root, "/", &name.encoded(), "/", node].concat()
    }

    /// The name and the node of a path that [`ticket`](Self::ticket) could have made.
    pub fn split<'a>(&self, path: &'a str) -> Option<(Name, &'a str)> {
        let (name, node) = path.strip_prefix(&self.root)?.strip_prefix('/')?.split_once('/')?;
        Some((Name::decode(name)?, node))
    }

    pub fn sessions(&self) -> String {
        format!("{}/.polylock", self.root)
    }

    pub fn session(&self, id: SessionId) -> String {
        format!("{}/{id}", self.sessions())
    }

    pub fn fence(&self, id: SessionId) -> String {
        format!("{}.fence", self.session(id))
    }

    pub fn bell(&self, id: SessionId) -> String {
        format!("{}.bell", self.session(id))
    }

    pub fn record(&self) -> String {
        format!("{}/.record", self.root)
    }
}

/// What the name of one of polylock's tickets says.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Label {
    pub session: SessionId,
    pub serial: Serial,
    pub mode: Mode,
}

impl Label {
    /// The node's name, up to the sequence that the server appends.
    pub fn prefix(self) -> String {
        let Self { session, serial: Serial(serial), mode } = self;
        match mode {
            Mode::Exclusive => format!("{session}-{serial:x}-w-lock-"),
            Mode::Shared => format!("{session}-{serial:x}-r-lock-"),
            Mode::Permits { take, of } => format!("{session}-{serial:x}-{take}of{of}-lock-"),
        }
    }

    /// `None` for the node of another lock library.
    pub fn parse(node: &str) -> Option<Self> {
        let mut fields = node.split('-');
        let session = fields.next().filter(|session| session.len() == 16)?.parse().ok()?;
        let serial = Serial(u64::from_str_radix(fields.next()?, 16).ok()?);
        let mode = match fields.next()? {
            "w" => Mode::Exclusive,
            "r" => Mode::Shared,
            permits => {
                let (take, of) = permits.split_once("of")?;
                Mode::Permits { take: take.parse().ok()?, of: of.parse().ok()? }
            }
        };
        (fields.next()? == "lock").then_some(Self { session, serial, mode })
    }
}

/// How a node shares its name. A foreign one shares it with nobody.
pub(crate) fn mode(node: &str) -> Mode {
    Label::parse(node).map_or(Mode::Exclusive, |label| label.mode)
}

/// A node's place in its queue.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Sequence(i32);

impl Sequence {
    /// Before all numbered nodes, so that a node without a number blocks the queue.
    pub const NONE: Self = Self(-1);
    /// After all others. Once a folder's counter is here, it repeats or runs negative.
    pub const SPENT: Self = Self(i32::MAX);

    pub fn of(node: &str) -> Self {
        let split = node.split_at_checked(node.len().wrapping_sub(10));
        match split.filter(|(_, digits)| digits.bytes().all(|byte| byte.is_ascii_digit())) {
            Some((prefix, _)) if prefix.ends_with("--") => Self::SPENT,
            Some((_, digits)) => digits.parse().map_or(Self::SPENT, Self),
            None => Self::NONE,
        }
    }

    /// Whether no node can come between `earlier` and this.
    pub fn follows(self, earlier: Self) -> bool {
        self.0.checked_sub(1) == Some(earlier.0)
    }
}

/// Puts a listing in the order of the queue.
pub(crate) fn sort(nodes: &mut [String]) {
    nodes.sort_by_cached_key(|node| (Sequence::of(node), node.clone()));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use zookeeper_client::Stat;

    use super::*;
    use crate::survey::entry;

    #[test]
    fn a_counter_that_has_run_out_sorts_last() {
        let ordered = [
            "stray",
            "z-lock-0000000009",
            "a-lock-2147483646",
            "b-lock-2147483647",
            "c-lock--2147483646",
        ];
        let mut nodes: Vec<_> = ordered.iter().rev().map(|&node| node.to_owned()).collect();
        sort(&mut nodes);
        assert_eq!(nodes, ordered);
        assert!(ordered[3..].iter().all(|node| Sequence::of(node) == Sequence::SPENT));
    }

    #[test]
    fn a_bad_chroot_is_refused() {
        let (name, long) = (Name::new("a").unwrap(), "/x".repeat(300));
        for chroot in ["shop", "/a//b", "/a/..", "/a\n", "/🔒", "/zookeeper", &long] {
            let refusal = Paths::new(Some(chroot), &name).map_err(|error| error.kind());
            assert_eq!(refusal.err(), Some(ErrorKind::InvalidConfig), "{chroot}");
        }
        let paths = Paths::new(Some("/shop/é/"), &name).unwrap();
        assert_eq!(Vec::from_iter(paths.ancestry()), ["/shop", "/shop/é", "/shop/é/a"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_ticket_reads_back(
            name in ".{1,60}",
            (session, serial, take, of) in any::<(u64, u64, u32, u32)>(),
            kind in 0..3usize,
            sequence in 0..i32::MAX,
        ) {
            let mode = [Mode::Exclusive, Mode::Shared, Mode::Permits { take, of }][kind];
            let label = Label { session: SessionId(session), serial: Serial(serial), mode };
            let (name, node) = (Name::new(name)?, format!("{}{sequence:010}", label.prefix()));
            let paths = Paths::new(Some("/shop"), &name)?;
            let path = paths.ticket(&name, &node);
            prop_assert_eq!(paths.split(&path), Some((name, &*node)));
            prop_assert_eq!((Label::parse(&node), Sequence::of(&node)), (Some(label), Sequence(sequence)));
            prop_assert!(node.len() <= NODE_BYTES);
        }

        #[test]
        fn a_foreign_node_is_an_exclusive_ticket(
            node in "(_c_[0-9a-f-]{36}-lock-|.{0,20})-?[0-9]{0,12}",
            data in any::<Vec<u8>>(),
        ) {
            let stat = Stat {
                czxid: 1, mzxid: 1, pzxid: 1, ctime: 0, mtime: 0, version: 0, cversion: 0,
                aversion: 0, ephemeral_owner: 0, data_length: 0, num_children: 0,
            };
            prop_assert_eq!(entry(&node, Ok((data, stat))), Some(Default::default()));
            prop_assert!(Sequence::of(&node) >= Sequence::NONE);
        }
    }
}
