//! Which entrants run a workload on a target.

use std::sync::Arc;

use polylock_api::Settings;

use super::entrant::{Entrant, floor, ours};
use super::workload::{Names, Shape};
use crate::targets::Testbed;

/// polylock first, then whichever peers and floors can do what `shape` asks.
pub(super) fn of(testbed: &Arc<Testbed>, settings: &Settings, shape: Shape) -> Vec<Entrant> {
    let mut field = vec![ours::polylock(testbed.clone(), settings.clone(), shape.interface)];
    if !shape.is_plain() {
        return field;
    }
    #[cfg(feature = "peers")]
    field.extend(super::entrant::peers::of(testbed));
    if shape.names == Names::One {
        field.push(floor::mutex());
    } else {
        #[cfg(feature = "redis")]
        field.extend(floor::set_nx(testbed));
    }
    field
}
