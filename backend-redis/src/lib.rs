//! The Redis backend of polylock: one node, Sentinel, Cluster and Redlock.
