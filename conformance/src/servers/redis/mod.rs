//! Redis or Valkey, in each of its topologies.

mod cluster;
mod independent;
mod node;
mod replicated;
mod resp;
mod sentinel;

pub use self::cluster::Cluster;
pub use self::independent::Independent;
pub use self::replicated::Redis;
pub use self::resp::Reply;
pub use self::sentinel::Sentinel;
