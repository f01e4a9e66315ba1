//! Real servers on loopback, started and stopped by the suite.
