//! The `polylock` command.

fn main() {}
