//! The etcd backend of polylock.
