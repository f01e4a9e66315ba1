//! Moving a live fleet from one backend to another.
