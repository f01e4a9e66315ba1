//! The operator's view. Any majority of the nodes knows of every live client and every grant.

use async_trait::async_trait;
use futures_util::future::join_all;
use polylock_api::admin::{Admin, Finding, Frontier, Inspection, Severity};
use polylock_api::{Client, Result};

use super::nodes::{LINGER, Slot};
use super::{Redlock, record};

#[async_trait]
impl Admin for Redlock {
    async fn inspect(&self) -> Result<Inspection> {
        let inspect = async |slot: &Slot| slot.lock()?.inspect().await;
        let mut whole = Inspection::default();
        for inspection in join_all(self.nodes.slots.iter().map(inspect)).await {
            let findings = match inspection {
                Ok(node) => {
                    (whole.server, whole.lease) = (node.server, whole.lease.or(node.lease));
                    node.findings
                }
                Err(error) => {
                    let message = format!("{error}. One node fewer can fail before locks are lost");
                    vec![Finding::new(Severity::Warning, message)]
                }
            };
            for finding in findings {
                if !whole.findings.contains(&finding) {
                    whole.findings.push(finding);
                }
            }
        }
        Ok(whole)
    }

    async fn clients(&self) -> Result<Vec<Client>> {
        Ok(self.nodes.gather(LINGER, |node| node.clients()).await?.concat())
    }

    async fn frontier(&self) -> Result<Frontier> {
        let all = self.nodes.gather(LINGER, |node| node.frontier()).await?;
        let none = Frontier { issued: 0, next: u64::MAX, forgetful: true };
        Ok(all.into_iter().fold(none, |all, node| Frontier {
            issued: all.issued.max(node.issued),
            next: all.next.min(node.next),
            ..all
        }))
    }

    async fn record(&self) -> Result<Option<String>> {
        record::read(&self.nodes).await
    }

    async fn swap_record(&self, old: Option<&str>, new: &str) -> Result<bool> {
        record::swap(&self.nodes, old, new).await
    }
}
