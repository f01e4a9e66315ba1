//! The topologies that the tool starts itself.
