//! The binary's commands, and what they share.

pub mod bench;
pub mod choice;
pub mod compare;
pub mod list;
pub mod output;
pub mod run;
pub mod soak;
