//! The part of ZooKeeper's client protocol that locks need.
//!
//! A [`Connection`] here never reconnects, retries or holds a request back, as a general client
//! does: what to do after a failure, how soon, and on which member, is what keeps a lock.

mod code;
mod connection;
mod dial;
mod jute;
mod request;
mod sasl;
#[cfg(test)]
mod tests;
mod tls;

pub(crate) use self::code::Code;
pub(crate) use self::connection::{Change, Connection, Event, Events, Pending};
pub(crate) use self::dial::{Dialer, Grant};
pub(crate) use self::request::{Acl, Done, Kind, Multi, Read, Request, Stat, Znode};
