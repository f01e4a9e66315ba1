//! Every scenario on every target, each as a test named `<target>::<scenario>`.

use std::process::ExitCode;

use polylock_conformance::scenarios;
use polylock_conformance::suite::run_as_tests;
use polylock_conformance::targets::Target;

fn main() -> ExitCode {
    // Only `full` may need a server to be installed.
    let runs = |it: &Target| cfg!(feature = "full") || matches!(it, Target::Memory | Target::File);
    let targets: Vec<_> = Target::ALL.iter().copied().filter(runs).map(Into::into).collect();
    run_as_tests(&targets, &scenarios(), Some(env!("CARGO_BIN_EXE_polylock-conformance")))
}
