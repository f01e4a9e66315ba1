//! What is particular to Redis, on real servers. The conformance suite covers the rest.

mod client;
mod cluster;
mod grace;
mod operator;
mod queues;
mod redlock;
mod secured;
mod witnesses;
