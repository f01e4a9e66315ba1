//! `zookeeper-client`, held to one member at a time.
//!
//! Left to itself a client reconnects, and keeps requests until it has. What to do after a failure,
//! how soon, and on which member, is what keeps a lock. So here each [`Connection`] is a client of
//! its own that is stopped when it first disconnects, and `link.rs` resumes the session in another.

mod code;
mod connection;
mod dial;
mod requests;
mod srvr;
mod tls;

pub(crate) use self::code::{Code, Read, explain, refused};
pub(crate) use self::connection::{Connection, Pending};
pub(crate) use self::dial::Dialer;
pub(crate) use self::requests::{ANY_VERSION, Znode};
