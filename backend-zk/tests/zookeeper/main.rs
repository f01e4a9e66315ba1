//! What is particular to ZooKeeper, on real servers. The conformance suite covers the rest.

mod admin;
mod connections;
mod curator;
mod faults;
mod layout;
mod scale;
mod security;
mod sequence;
mod server;
