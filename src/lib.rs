//! One distributed lock on Redis, etcd, ZooKeeper or files, chosen by config.
