//! The file backend of polylock: locks among the processes of one host.
