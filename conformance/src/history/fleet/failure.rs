//! The error of a run that failed.

use std::fmt;
use std::path::PathBuf;

use crate::history::Findings;

/// How many violations the message spells out. One breach often brings many more.
const SHOWN: usize = 4;

/// A run that had a violation, or a step that failed.
#[derive(Debug)]
pub struct Failure {
    /// What its history shows.
    pub findings: Findings,
    /// The step that failed, if one did.
    pub cause: Option<anyhow::Error>,
    /// Where the history was saved.
    pub history: PathBuf,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let violations = &self.findings.violations;
        // Of a run that was cut short, it says nothing that too little happened.
        let telling = violations.iter().filter(|v| self.cause.is_none() || !v.is_shortfall());
        for violation in telling.clone().take(SHOWN) {
            write!(f, "{violation}; ")?;
        }
        if let more @ 1.. = telling.skip(SHOWN).count() {
            write!(f, "{more} more violations; ")?;
        }
        if let Some(cause) = &self.cause {
            write!(f, "{cause:#}; ")?;
        }
        write!(f, "the history is in {}", self.history.display())
    }
}

impl std::error::Error for Failure {}
