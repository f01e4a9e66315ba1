//! Connections. Nothing here resends a command or follows a redirect.

mod connection;
mod dial;
mod direct;
mod node;
mod tls;
mod wire;

pub(crate) use self::connection::{Connection, Messages};
pub(crate) use self::dial::Dialer;
pub(crate) use self::node::{Line, Node, Pool};
