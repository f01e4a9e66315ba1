//! The ways in which a history can be wrong.

use std::fmt;
use std::time::Duration;

use super::Hold;
use crate::history::Who;
use crate::suite::Disturbance;

/// One reason to fail a run. Holds are listed in order of grant.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant's sentence names its fields")]
pub enum Violation {
    /// These `holds` were valid at once, and do not fit together.
    Overlap { holds: Vec<Hold> },
    /// The later of two exclusive `holds` has no greater token.
    TokenOrder { holds: Box<[Hold; 2]> },
    /// Two `holds` added one to the counter while valid, and it did not rise by two.
    LostUpdate { holds: Box<[Hold; 2]> },
    /// The register accepted a write from the earlier of two `holds` after one from the later.
    StaleWrite { holds: Box<[Hold; 2]> },
    /// The register refused a write from a `hold` that was still valid.
    HolderRefused { hold: Hold },
    /// The guard of a `hold` read as lost, and later as held.
    Revived { hold: Hold },
    /// The process of `who` ended by itself.
    Crashed { who: Who },
    /// An acquisition by `who` ended in an `error` that no fault excuses.
    Errored { who: Who, error: String },
    /// The workers and names that are `left` had no grant in time after the faults `healed`.
    NoProgress { healed: Duration, left: Vec<String> },
    /// Too few faults `bit`, or too many `missed`.
    Toothless { bit: usize, missed: Vec<Disturbance> },
    /// Fewer holds were `found` than `wanted`.
    TooFewHolds { found: usize, wanted: usize },
}

impl Violation {
    /// The holds that it is about. Only a breach of safety has any.
    pub fn holds(&self) -> &[Hold] {
        match self {
            Self::Overlap { holds } => holds,
            Self::TokenOrder { holds }
            | Self::LostUpdate { holds }
            | Self::StaleWrite { holds } => &**holds,
            Self::HolderRefused { hold } | Self::Revived { hold } => std::slice::from_ref(hold),
            _ => &[],
        }
    }

    /// Whether it says only that the run did too little to show anything.
    pub fn is_shortfall(&self) -> bool {
        matches!(self, Self::Toothless { .. } | Self::TooFewHolds { .. })
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Self::Overlap { .. } => "two holders",
            Self::TokenOrder { .. } => "a token that did not rise",
            Self::LostUpdate { .. } => "a lost update",
            Self::StaleWrite { .. } => "a stale write that was accepted",
            Self::HolderRefused { .. } => "a valid holder's write that was refused",
            Self::Revived { .. } => "a lost guard that came back",
            Self::Crashed { who } => return write!(f, "{who} crashed"),
            Self::Errored { who, error } => return write!(f, "{who} was refused with {error}"),
            Self::NoProgress { healed, left } => {
                let left = left.join(", ");
                return write!(f, "no progress for {left} after the healing at {healed:.3?}");
            }
            Self::Toothless { bit, missed } => {
                return write!(f, "too few faults bit: {bit} did, and {missed:?} did not");
            }
            Self::TooFewHolds { found, wanted } => {
                return write!(f, "too little happened: {found} holds, and {wanted} are needed");
            }
        };
        let name = self.holds().first().map_or("", |hold| &hold.name);
        let holds: Vec<_> = self.holds().iter().map(Hold::to_string).collect();
        write!(f, "{what} on {name:?}: {}", holds.join(" and "))
    }
}
