//! What is particular to etcd, on real servers. The conformance suite covers what all backends share.

mod interop;
mod rig;
