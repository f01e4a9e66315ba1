//! Results as CI systems read them.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Outcome, Results, Verdict};

impl Results {
    /// JUnit XML: a suite for each target, in which an unsupported scenario is skipped.
    pub fn to_junit(&self) -> Result<String> {
        let mut report = Report::new("polylock-conformance");
        report.set_time(self.time);
        for target in &self.targets {
            let mut suite = TestSuite::new(&target.name);
            suite.add_property(("seed", self.seed.to_string().as_str()));
            suite.add_properties(target.server.as_deref().map(|server| ("server", server)));
            suite.add_test_cases(self.on(&target.name).map(case));
            report.add_test_suite(suite);
        }
        Ok(report.to_string()?)
    }
}

fn case(verdict: &Verdict) -> TestCase {
    let mut status = match verdict.outcome {
        Outcome::Pass => TestCaseStatus::success(),
        Outcome::Fail(_) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Outcome::Unsupported(_) => TestCaseStatus::skipped(),
    };
    if let Some(reason) = verdict.outcome.reason() {
        status.set_message(reason);
    }
    let mut case = TestCase::new(&verdict.scenario, status);
    case.set_classname(&verdict.target).set_time(verdict.time).set_system_out(&verdict.shows);
    case
}
