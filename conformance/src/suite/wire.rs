//! A client's link, as a scenario breaks it.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Context, Disturbance};
use crate::{Link, LinkFault};

/// A [`Link`] whose faults go on the timeline, and must bite.
#[derive(Clone, Debug)]
pub struct Wire {
    context: Context,
    link: Arc<dyn Link>,
}

impl Wire {
    pub(super) fn new(context: Context, link: Arc<dyn Link>) -> Self {
        Self { context, link }
    }

    /// Starts a fault, in place of any other.
    pub fn fail(&self, fault: LinkFault) {
        self.end_span();
        self.context.begin_fault(Disturbance::Link(fault));
        self.link.fail(fault);
    }

    /// Ends the fault. It is an error if it touched no traffic, since nothing was shown then.
    pub fn heal(&self) -> Result<()> {
        self.end_span();
        ensure!(self.link.heal(), "the link's fault touched no traffic");
        Ok(())
    }

    fn end_span(&self) {
        self.context.end_faults(|fault| matches!(fault, Disturbance::Link(_)));
    }
}
