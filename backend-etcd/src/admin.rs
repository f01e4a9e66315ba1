//! The operator's view: what is wrong with the cluster, and what a migration needs.

use async_trait::async_trait;
use etcd_client::{Compare, CompareOp, GetOptions, StatusResponse, Txn, TxnOp};
use futures_util::future::join_all;
use polylock_api::admin::{Admin, Finding, Frontier, Inspection, Severity};
use polylock_api::{Address, Client, ErrorKind, Result};

use crate::connection::Connection;
use crate::error::{COMPACTED, Failure, says};
use crate::layout::{Revision, position};
use crate::member::{Member, header, within};

/// Assumed before etcd 3.6, which is the first to report its quota.
const DEFAULT_QUOTA: i64 = 2 << 30;

/// A cluster that has come this far without compaction is not just new.
const LONG_HISTORY: Revision = 1_000_000;

/// Major, minor and patch.
type Version = [u32; 3];

/// A bug in etcd's leases, with the first release of each line that is free of it.
struct LeaseBug {
    fixed: &'static [Version],
    severity: Severity,
    effect: &'static str,
}

const LEASE_BUGS: [LeaseBug; 2] = [
    LeaseBug {
        fixed: &[[3, 4, 31], [3, 5, 13]],
        severity: Severity::Warning,
        effect: "lets a leader that has stalled revoke live leases, which polylock survives only \
                 if it can move to a new lease in time",
    },
    LeaseBug {
        fixed: &[[3, 4, 38], [3, 5, 23], [3, 6, 5]],
        severity: Severity::Note,
        effect: "can confirm a keep-alive of a revoked lease, which polylock's heartbeat detects",
    },
];

#[async_trait]
impl Admin for Connection {
    async fn inspect(&self) -> Result<Inspection> {
        let mut findings = Vec::from_iter(self.uncompacted().await?.map(never_compacted));
        let mut versions = Vec::new();
        let statuses = join_all(self.endpoints.iter().map(|address| self.status_of(address))).await;
        for (address, status) in self.endpoints.iter().zip(statuses) {
            let troubles = match status {
                Ok(status) => {
                    versions.push(status.version().to_owned());
                    let alarms = status.errors().iter().map(|e| format!("reports {:?}", e.trim()));
                    alarms.chain(nearly_full(status.db_size(), status.db_size_quota())).collect()
                }
                // Some releases of 3.6 show their status only to root.
                Err(Failure { error, .. }) if error.kind() == ErrorKind::PermissionDenied => {
                    let hidden = format!("{address} does not show this user its version or size");
                    findings.push(Finding::new(Severity::Note, hidden));
                    continue;
                }
                Err(Failure { error, .. }) => vec![format!("cannot serve: {}", error.message())],
            };
            let warn = |trouble| Finding::new(Severity::Warning, format!("{address} {trouble}"));
            findings.extend(troubles.into_iter().map(warn));
        }
        versions.sort_unstable();
        versions.dedup();
        findings.extend(versions.iter().flat_map(|version| lease_bugs(version)));
        let server = format!("etcd {}", versions.join(", ").escape_debug()).trim_end().to_owned();
        Ok(Inspection { server, findings, ..Inspection::default() })
    }

    async fn clients(&self) -> Result<Vec<Client>> {
        let (_, keys) = self.scan(self.keys.sessions()).await?;
        Ok(keys.iter().filter_map(|key| serde_json::from_slice(key.value()).ok()).collect())
    }

    async fn frontier(&self) -> Result<Frontier> {
        let answer = self.get(self.keys.format().as_bytes(), GetOptions::new()).await?;
        Ok(Frontier::durable(position(header(answer.header())?.revision())))
    }

    async fn record(&self) -> Result<Option<String>> {
        let answer = self.get(self.keys.record().as_bytes(), GetOptions::new()).await?;
        Ok(answer.kvs().first().map(|record| String::from_utf8_lossy(record.value()).into_owned()))
    }

    async fn swap_record(&self, old: Option<&str>, new: &str) -> Result<bool> {
        let swap = || {
            let unchanged = match old {
                Some(old) => Compare::value(self.keys.record(), CompareOp::Equal, old),
                None => Compare::version(self.keys.record(), CompareOp::Equal, 0),
            };
            Txn::new().when([unchanged]).and_then([TxnOp::put(self.keys.record(), new, None)])
        };
        Ok(self.txn(swap).await?.succeeded())
    }
}

impl Connection {
    async fn status_of(&self, address: &Address) -> Result<StatusResponse, Failure> {
        let Member { mut client } = Member::dial(address, &self.settings).await?;
        within(self.settings.patience(), async { Ok(client.status().await?) }).await
    }

    /// The present revision, if the very first can still be read.
    async fn uncompacted(&self) -> Result<Option<Revision>> {
        let read = self.call(|member| async move {
            let first = GetOptions::new().with_revision(1);
            match member.kv().get(self.keys.format(), Some(first)).await {
                Err(error) if says(&error, COMPACTED) => Ok(None),
                answer => Ok(Some(header(answer?.header())?.revision())),
            }
        });
        read.await
    }
}

fn never_compacted(revision: Revision) -> Finding {
    let severity = if revision < LONG_HISTORY { Severity::Note } else { Severity::Warning };
    let message = format!(
        "etcd has not compacted any of its {revision} revisions, and every lock adds to them until \
         the database is full: make sure that it runs with --auto-compaction-retention"
    );
    Finding::new(severity, message)
}

fn nearly_full(size: i64, reported_quota: i64) -> Option<String> {
    let (quota, whose) = match reported_quota {
        1.. => (reported_quota, "its"),
        _ => (DEFAULT_QUOTA, "the default"),
    };
    let (used, most) = (size >> 20, quota >> 20);
    (size >= quota / 5 * 4).then(|| {
        format!(
            "has a database of {used} MiB, and grants no lock past {whose} quota of {most} MiB: \
             compact and defragment it"
        )
    })
}

fn lease_bugs(version: &str) -> Vec<Finding> {
    let numbers = version.split(['.', '-']).map_while(|part| part.parse().ok());
    let Ok(found) = Version::try_from(Vec::from_iter(numbers)) else { return Vec::new() };
    let finding = |bug: &LeaseBug| {
        let fix =
            bug.fixed.iter().find(|fix| found[..2] <= fix[..2]).filter(|&&fix| found < fix)?;
        let [major, minor, patch] = fix;
        let advice = format!("upgrade to {major}.{minor}.{patch} or later");
        let version = version.escape_debug();
        Some(Finding::new(bug.severity, format!("etcd {version} {}: {advice}", bug.effect)))
    };
    LEASE_BUGS.iter().filter_map(finding).collect()
}

#[cfg(test)]
mod tests {
    use Severity::{Note, Warning};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn lease_bugs_are_known_by_release_line() {
        let cases: [(&str, &[Severity]); 9] = [
            ("3.3.27", &[Warning, Note]),
            ("3.4.30", &[Warning, Note]),
            ("3.4.31", &[Note]),
            ("3.4.38", &[]),
            ("3.5.12", &[Warning, Note]),
            ("3.6.0-rc.1", &[Note]),
            ("3.6.5", &[]),
            ("3.7.0", &[]),
            ("unknown", &[]),
        ];
        for (version, expected) in cases {
            let found: Vec<_> = lease_bugs(version).iter().map(|bug| bug.severity).collect();
            assert_eq!(found, expected, "{version}");
        }
    }

    #[test]
    fn a_database_is_nearly_full_at_four_fifths_of_its_quota() {
        assert_eq!(nearly_full(1600 << 20, 0), None);
        assert!(nearly_full(1700 << 20, 0).unwrap().contains("the default quota of 2048 MiB"));
        assert_eq!(nearly_full(1700 << 20, 8 << 30), None);
        assert!(nearly_full(7 << 30, 8 << 30).unwrap().contains("7168 MiB"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_status_gives_plain_text(
            version in "3\\.[0-9]\\.[0-9]{1,12}(-\\p{Any}{0,8})?", size: i64, quota: i64,
        ) {
            let bugs = lease_bugs(&version).into_iter().map(|bug| bug.message);
            for message in bugs.chain(nearly_full(size, quota)) {
                prop_assert!(!message.contains(char::is_control));
            }
        }
    }
}
