//! The scenarios, and what runs them.
