//! Client processes under faults, and the checker of what they did.
