//! The ZooKeeper backend of polylock.
