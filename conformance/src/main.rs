//! The `polylock-conformance` command.

fn main() {}
