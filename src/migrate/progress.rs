//! Where a migration stands, in words for the operator.

use std::fmt;

use serde::Serialize;

use super::Fleet;

/// What [`Migration::status`](super::Migration::status) found. It displays as a few lines.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// Where the fleet is.
    pub step: Step,
    /// What is to be done next, in words.
    pub next: &'static str,
    /// The old backend, unless there is no migration.
    pub from: Option<String>,
    /// The new backend, or the only one.
    pub to: String,
    /// The live clients of the migration.
    #[serde(flatten)]
    pub fleet: Fleet,
}

impl Progress {
    pub(super) fn new(step: Step, from: Option<String>, to: String, fleet: Fleet) -> Self {
        Self { step, next: step.advice(), from, to, fleet }
    }
}

/// Where a fleet is, named for what is to be done next.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// There is no migration.
    Idle,
    /// Step 1: not every client takes its locks on both backends yet.
    RollOutBoth,
    /// Step 2: nothing stands in the way of the cut-over, or it was interrupted.
    CutOver,
    /// Step 3: it is cut over, and some clients still take their locks on both backends.
    RollOutNew,
    /// It is cut over, and no client needs the old backend.
    Done,
    /// It is at step 1 or 2, and a config without `[migrate_from]` cannot tell which.
    NeedsBoth,
    /// The config names only a backend that has been left.
    Left,
}

impl Step {
    /// The step of a fleet that has been cut over.
    pub(super) fn after(fleet: &Fleet) -> Self {
        if fleet.migrating.is_empty() { Self::Done } else { Self::RollOutNew }
    }

    const fn advice(self) -> &'static str {
        match self {
            Self::Idle => {
                "To start one, set `url` to the new backend and [migrate_from] to the old."
            }
            Self::RollOutBoth => "Roll out the config with [migrate_from] to every client.",
            Self::CutOver => {
                "Once every instance has the config with [migrate_from], also those that are not \
                 running now, run `polylock migrate cut-over`."
            }
            Self::RollOutNew => {
                "Roll out the config without [migrate_from]. Keep the old backend up."
            }
            Self::Done => "Once no config has [migrate_from], the old backend can be shut down.",
            Self::NeedsBoth => {
                "Run this with `url` set to the new backend and [migrate_from] to the old."
            }
            Self::Left => "Set `url` to the new backend.",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Idle => "no migration",
            Self::RollOutBoth => "step 1 of 3, moving clients onto both backends",
            Self::CutOver => "step 2 of 3, ready to cut over",
            Self::RollOutNew => "step 3 of 3, cut over",
            Self::Done => "done, cut over and no client is migrating",
            Self::NeedsBoth => "step 1 or 2 of 3, not cut over yet",
            Self::Left => "cut over, and this config names the old backend",
        })
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.from {
            Some(from) => {
                writeln!(f, "From:    {}", from.escape_debug())?;
                writeln!(f, "To:      {}", self.to.escape_debug())?;
                writeln!(f, "Clients: {}", self.fleet)?;
            }
            None => writeln!(f, "Backend: {}", self.to.escape_debug())?,
        }
        write!(f, "State:   {}\nNext:    {}", self.step, self.next)
    }
}
