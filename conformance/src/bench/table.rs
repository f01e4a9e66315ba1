//! A benchmark's results as text.

use std::fmt;
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};

use super::{Measured, Outcome, Quantity, Role};

/// The results of one target, as Markdown tables.
pub fn table(results: &[Measured]) -> String {
    let mut races =
        headed(["workload", "lock", "grants/s", "ours / it", "p50", "p99", "longest", "unfair"]);
    let mut probes = headed(["workload", "measure", "value"]);
    for Measured { workload, outcome, .. } in results {
        match outcome {
            Outcome::Entrants(entrants) => races.add_rows(entrants.iter().map(|it| {
                let ours = it.role == Role::Ours;
                [
                    if ours { workload.to_string() } else { String::new() },
                    it.entrant.to_owned(),
                    format!("{:.0}", it.rate),
                    if ours { String::new() } else { format!("{:.2}x", it.ratio) },
                    Quantity::Seconds(it.p50).to_string(),
                    Quantity::Seconds(it.p99).to_string(),
                    Quantity::Seconds(it.longest).to_string(),
                    format!("{:.0}%", it.unfairness * 100.0),
                ]
            })),
            Outcome::Readings(readings) => probes.add_rows(
                readings
                    .iter()
                    .map(|it| [workload.to_string(), it.what.clone(), it.value.to_string()]),
            ),
            Outcome::Unsupported(reason) => probes.add_row([&*workload.to_string(), reason, ""]),
        };
    }
    [races, probes].iter().filter(|it| !it.is_empty()).map(|it| format!("{it}\n")).collect()
}

fn headed<const N: usize>(header: [&str; N]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(header);
    table.column_iter_mut().skip(2).for_each(|it| it.set_cell_alignment(CellAlignment::Right));
    table
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Seconds(seconds) => {
                write!(f, "{:.1?}", Duration::try_from_secs_f64(seconds).unwrap_or_default())
            }
            Self::Bytes(bytes) => write!(f, "{bytes} B"),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}
