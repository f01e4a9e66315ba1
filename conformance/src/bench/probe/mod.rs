//! Workloads that show how cost grows with size. They have no peers.

mod bystander;
mod hoard;
mod queue;

pub(super) use self::hoard::hoard;
pub(super) use self::queue::queue;
use super::figures::{Quantity, Reading};

#[derive(Default)]
struct Readings(Vec<Reading>);

impl Readings {
    fn note(&mut self, what: impl Into<String>, value: impl Into<Quantity>) {
        self.0.push(Reading { what: what.into(), value: value.into() });
    }
}
