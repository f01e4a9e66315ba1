//! What the conformance suite does not reach: codecs, limits, the memory handles and telemetry.
#![allow(clippy::unwrap_used)]

mod codecs;
mod limits;
mod memory;
mod telemetry;
