//! `list`: what `run` can be asked for.

use std::process::ExitCode;

use anyhow::Result;
use polylock_conformance::scenarios;
use polylock_conformance::targets::Target;

use super::output::print;

pub fn execute() -> Result<ExitCode> {
    print("Targets:")?;
    for target in Target::ALL {
        let lack = if target.is_built() { "" } else { " (not in this build)" };
        print(format_args!("  {target}{lack}"))?;
    }
    print("\nScenarios:")?;
    for scenario in scenarios() {
        print(format_args!("  {}\n      {}", scenario.name(), scenario.shows()))?;
    }
    Ok(ExitCode::SUCCESS)
}
