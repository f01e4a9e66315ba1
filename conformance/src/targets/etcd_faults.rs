//! The faults that only etcd has, through its JSON gateway.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::servers::Server;

/// `canary`, in the Base64 that the gateway wants.
const CANARY: &str = "Y2FuYXJ5";

pub(super) fn hand_over(leader: &Server, follower: &Server) -> Result<()> {
    let status = follower.etcd_call("/v3/maintenance/status", &json!({}))?;
    let target = json!({ "targetID": status["header"]["member_id"] });
    leader.etcd_call("/v3/maintenance/transfer-leadership", &target).map(drop)
}

/// Compacts up to a new revision, and checks that the one before it is gone.
pub(super) fn compact(member: &Server) -> Result<()> {
    let write = || {
        let reply = member.etcd_call("/v3/kv/put", &json!({ "key": CANARY }))?;
        anyhow::Ok(reply["header"]["revision"].clone())
    };
    let (past, present) = (write()?, write()?);
    member.etcd_call("/v3/kv/compaction", &json!({ "revision": present, "physical": true }))?;
    let read = member.etcd_call("/v3/kv/range", &json!({ "key": CANARY, "revision": past }));
    ensure!(read.is_err_and(|it| it.to_string().contains("compacted")), "the past is still there");
    Ok(())
}
