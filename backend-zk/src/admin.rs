//! The operator's view of a namespace.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use polylock_api::admin::{Admin, Finding, Frontier, Inspection, Severity};
use polylock_api::store::SessionId;
use polylock_api::{Address, Client, Error, FencingToken, Result};
use zookeeper_client::CreateMode;

use crate::ZkStore;
use crate::link::OPENING;
use crate::member::{Code, Connection, Znode, refused};
use crate::session::heartbeat::relay_time;
use crate::store::outage;
use crate::survey::{Survey, present};

#[async_trait]
impl Admin for ZkStore {
    async fn inspect(&self) -> Result<Inspection> {
        let (_, zxid) = self.caught_up().await?;
        let (asked, lease) = (self.settings.lease, self.borrow().await?.0.link.lease);
        let mut findings = Vec::new();
        let mut find = |severity, message| findings.push(Finding::new(severity, message));

        if lease.as_millis() != asked.as_millis() {
            let limit = if lease < asked { "maxSessionTimeout" } else { "minSessionTimeout" };
            let clamped = format!("the server clamped the lease of {asked:?} to {lease:?}");
            find(Severity::Warning, format!("{clamped}: change lease, or its {limit}"));
        }
        let shortest = self.ensemble.probe(lease).await.map_err(outage)?;
        if relay_time(shortest) >= lease / 6 {
            let message = format!(
                "a lease of {lease:?} is near the server's minimum, so holders ride out shorter \
                 outages: make it {:?} or more",
                shortest * 2
            );
            find(Severity::Note, message);
        }
        if FencingToken::at(zxid.saturating_mul(2), 0).is_err() {
            let message = "the ensemble has used over half of the 1048576 elections that tokens \
                           have room for: find out why its leader changes so often";
            find(Severity::Warning, message.into());
        }
        if self.ensemble.dialer.exposes_password() {
            let message = "the digest scheme sends the password unencrypted: use TLS or SASL";
            find(Severity::Warning, message.into());
        }

        let servers = &self.ensemble.servers;
        let answers =
            join_all(servers.iter().map(|it| self.ensemble.dialer.describe(it, OPENING))).await;
        let version = answers.iter().flatten().find_map(|answer| version(answer));
        let server = version.map_or("ZooKeeper".into(), |version| format!("ZooKeeper {version}"));
        let members = servers.iter().zip(&answers);
        findings
            .extend(members.filter_map(|(address, answer)| judge(address, answer, servers.len())));
        Ok(Inspection { server, findings, ..Inspection::default() })
    }

    async fn clients(&self) -> Result<Vec<Client>> {
        let (connection, _) = self.caught_up().await?;
        let survey = Survey::new(&connection, &self.paths);
        let nodes = survey.children(&self.paths.sessions()).await.map_err(outage)?;
        let sessions = nodes.iter().filter_map(|node| node.parse::<SessionId>().ok());
        let paths: Vec<_> = sessions.map(|id| self.paths.session(id)).collect();
        let mut clients = Vec::new();
        for (path, read) in paths.iter().zip(survey.get_each(&paths).await.map_err(outage)?) {
            clients.extend(
                present(read, path)?
                    .and_then(|(data, _)| serde_json::from_slice::<Client>(&data).ok()),
            );
        }
        Ok(clients)
    }

    async fn frontier(&self) -> Result<Frontier> {
        Ok(Frontier::durable(self.caught_up().await?.1))
    }

    async fn record(&self) -> Result<Option<String>> {
        let (_, record) = self.read_record().await?;
        Ok(record.map(|(data, _)| String::from_utf8_lossy(&data).into_owned()))
    }

    async fn swap_record(&self, old: Option<&str>, new: &str) -> Result<bool> {
        let (connection, record) = self.read_record().await?;
        if record.as_ref().map(|(data, _)| &**data) != old.map(str::as_bytes) {
            return Ok(false);
        }
        let (path, new, acl) = (self.paths.record(), new.as_bytes(), self.ensemble.dialer.acl());
        let written = match record {
            Some((_, stat)) => {
                let set = connection.send(|client| client.set_data(&path, new, Some(stat.version)));
                set.await.map(|set| set.map(drop))
            }
            None => connection.create(&path, new, &CreateMode::Persistent.with_acls(acl)).await,
        };
        match written.map_err(outage)? {
            Ok(()) => Ok(true),
            Err(Code::BadVersion | Code::NodeExists) => Ok(false),
            Err(code) => Err(refused(&code, &path)),
        }
    }
}

impl ZkStore {
    /// A connection whose member has all that was committed before this call, and the zxid by then.
    async fn caught_up(&self) -> Result<(Arc<Connection>, u64)> {
        let (session, connection) = self.borrow().await?;
        let zxid = session.stamp(&connection).await.map_err(outage)?.mzxid.cast_unsigned();
        Ok((connection, zxid))
    }

    async fn read_record(&self) -> Result<(Arc<Connection>, Option<Znode>)> {
        let ((_, connection), path) = (self.borrow().await?, self.paths.record());
        connection.sync();
        let read = connection.send(|client| client.get_data(&path)).await.map_err(outage)?;
        Ok((connection, present(read, &path)?))
    }
}

/// The digits and dots of the version in an answer to `srvr`.
fn version(answer: &str) -> Option<&str> {
    field(answer, "Zookeeper version:")?.split(|c: char| !c.is_ascii_digit() && c != '.').next()
}

fn field<'a>(answer: &'a str, key: &str) -> Option<&'a str> {
    answer.lines().find_map(|line| line.strip_prefix(key)).map(str::trim)
}

/// What is amiss with one of the `listed` members, from its answer to `srvr`.
fn judge(address: &Address, answer: &Result<String, Error>, listed: usize) -> Option<Finding> {
    let (severity, what) = match answer.as_ref().map(|text| (text, field(text, "Mode:"))) {
        Err(error) => (Severity::Warning, format!("cannot be reached: {}", error.message())),
        Ok((text, None)) if text.contains("not currently serving") => {
            (Severity::Warning, "is not in the quorum".into())
        }
        Ok((_, Some("standalone"))) if listed > 1 => (
            Severity::Unsafe,
            "is a standalone server, so its clients and those of the others listed do not exclude \
             each other: list the members of one ensemble"
                .into(),
        ),
        Ok((_, Some("standalone"))) => {
            (Severity::Note, "is a standalone server: no lock is granted while it is down".into())
        }
        Ok((_, Some(_))) if listed == 1 => (
            Severity::Note,
            "is the only member listed: list them all, so that locks outlast its failure".into(),
        ),
        Ok(_) => return None,
    };
    Some(Finding::new(severity, format!("{address} {what}")))
}
