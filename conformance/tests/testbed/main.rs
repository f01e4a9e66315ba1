//! The harness itself: faults bite and heal, nothing is left behind, and reports keep secrets.

#[cfg(feature = "full")]
mod faults;
mod links;
#[cfg(feature = "full")]
mod tool;
