//! Results as a terminal shows them.

use std::fmt;

use comfy_table::Table;
use comfy_table::presets::ASCII_BORDERS_ONLY_CONDENSED;

use super::{Outcome, Results, Tally, Verdict};

/// The scenario-by-target table, then the reason for each cell that is not a pass.
impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (notes, failures) = (self.reasons("unsupported"), self.reasons("fail"));
        writeln!(f, "{}\n", self.table(&notes))?;
        for (index, reason) in notes.iter().enumerate() {
            writeln!(f, "({}) Unsupported: {reason}.", index + 1)?;
        }
        for target in &self.targets {
            let server = printable(target.server.as_deref().unwrap_or("no server version"));
            let tally: Tally = self.on(&target.name).collect();
            writeln!(f, "{}: {tally} ({server}, lease {:?})", target.name, target.lease)?;
        }
        for reason in failures {
            writeln!(f)?;
            for target in &self.targets {
                let same = self.on(&target.name).filter(|it| it.outcome.reason() == Some(reason));
                match same.collect::<Vec<_>>()[..] {
                    [] => {}
                    [one] => writeln!(f, "FAIL {} {}", target.name, one.scenario)?,
                    ref all => writeln!(f, "FAIL {}: {} scenarios", target.name, all.len())?,
                }
            }
            printable(reason).lines().try_for_each(|line| writeln!(f, "    {line}"))?;
        }
        write!(f, "\n{} in {:.1?} with seed {}", self.tally(), self.time, self.seed)
    }
}

impl Results {
    fn table(&self, notes: &[&str]) -> Table {
        let cell = |verdict: &Verdict| match &verdict.outcome {
            Outcome::Pass => "pass".to_owned(),
            Outcome::Fail(_) => "FAIL".to_owned(),
            Outcome::Unsupported(reason) => {
                format!("- ({})", notes.iter().take_while(|note| *note != reason).count() + 1)
            }
        };
        let names = || self.targets.iter().map(|target| target.name.as_str());
        let mut table = Table::new();
        table.load_style(ASCII_BORDERS_ONLY_CONDENSED);
        table.set_header(["scenario"].into_iter().chain(names()).collect::<Vec<_>>());
        for (scenario, _) in self.scenarios() {
            let cells = names().map(|it| self.get(it, scenario).map(cell).unwrap_or_default());
            table.add_row([scenario.to_owned()].into_iter().chain(cells).collect::<Vec<_>>());
        }
        table
    }

    /// The distinct reasons for one outcome, in order of first use.
    fn reasons(&self, outcome: &str) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        let with = self.results.iter().filter(|verdict| verdict.outcome.as_str() == outcome);
        with.filter_map(|it| it.outcome.reason()).filter(|reason| seen.insert(*reason)).collect()
    }
}

/// One line of progress.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { target, scenario, outcome, time, .. } = self;
        write!(f, "{:<11} {target} {scenario}", outcome.as_str())?;
        match outcome.reason() {
            None => write!(f, " ({:.1} s)", time.as_secs_f64()),
            Some(reason) => write!(f, ": {}", printable(reason.lines().next().unwrap_or_default())),
        }
    }
}

/// Reasons quote servers, whose words must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
