//! What is particular to etcd, on real servers. The conformance suite covers what backends share.

mod admin;
mod cluster;
mod cost;
mod interop;
mod once;
mod rig;
mod session;
mod tls;
mod users;
