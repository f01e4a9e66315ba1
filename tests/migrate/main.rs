//! Switching backends, on stores that need no server. The conformance crate does it on real ones.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod files;
mod holds;
mod races;
mod schedules;
mod site;
mod steps;
mod tokens;
