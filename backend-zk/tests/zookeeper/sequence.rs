//! A queue whose 32-bit counter runs out.

use anyhow::{Context, Result};
use polylock_api::ErrorKind;
use polylock_conformance::servers::Setup;

use crate::server::{PATIENCE, client, outsider, queue};

const FOLDER: &str = "/sequence/old";

/// Has the server start from a log in which the folder has had 2147483644 children. No request can
/// set the counter, but the record of a creation states it.
pub fn prepare(setup: Setup) -> Result<Setup> {
    let nodes = [("/sequence", 2), (FOLDER, 1), ("/sequence/old/pin", i32::MAX - 3)];
    let mut log = [*b"ZKLG", 2i32.to_be_bytes(), [0; 4], [0; 4]].concat();
    for (zxid, (path, counter)) in (1..).zip(nodes) {
        let record = creation(zxid, path, counter);
        log.extend([&adler32(&record).to_be_bytes()[..], &sized(&record), b"B"].concat());
    }
    // The server is in a static, which is never dropped, so this goes where cargo cleans up.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?.keep();
    std::fs::create_dir(folder.join("version-2"))?;
    std::fs::write(folder.join("version-2/log.1"), log)?;
    let setup = setup.config([format!("dataLogDir={}", folder.display())]);
    Ok(setup.jvm(["-Dzookeeper.snapshot.trust.empty=true"]))
}

fn creation(zxid: i64, path: &str, counter: i32) -> Vec<u8> {
    let (int, long) = (i32::to_be_bytes, i64::to_be_bytes);
    let (session, request, time, create) = (long(1), int(0), long(0), int(1));
    let header = [&session[..], &request, &long(zxid), &time, &create].concat();
    let acl = [&int(1)[..], &int(31), &sized(b"world"), &sized(b"anyone")].concat();
    let (data, ephemeral) = (sized(b""), vec![0]);
    [header, sized(path.as_bytes()), data, acl, ephemeral, int(counter).into()].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn adler32(bytes: &[u8]) -> u64 {
    let add = |(a, b), &byte| ((a + u64::from(byte)) % 65521, (a + b + u64::from(byte)) % 65521);
    let (low, high) = bytes.iter().fold((1, 0), add);
    high << 16 | low
}

#[tokio::test]
async fn a_queue_keeps_its_order_to_the_last_number_and_then_refuses() -> Result<()> {
    let (a, b, outsider) =
        (client("sequence").await?, client("sequence").await?, outsider().await?);
    // The pin is a foreign holder, and keeps the folder from being deleted meanwhile.
    let waiters = [queue(&a, "old").await?, queue(&b, "old").await?, queue(&a, "old").await?];
    let nodes = outsider.list_children(FOLDER).await?;
    assert!(nodes.iter().any(|node| node.ends_with("lock-2147483646")), "{nodes:?}");

    // Together, since within one multi the counter runs negative.
    let late = || b.lock("old").timeout(PATIENCE).into_future();
    let (one, two, three) = tokio::join!(late(), b.read("old").try_now(), late());
    for refusal in [one.err(), two.err(), three.err()] {
        let refusal = refusal.context("a ticket with a spent number was accepted")?;
        assert_eq!(refusal.kind(), ErrorKind::LimitExceeded, "{refusal}");
        assert!(refusal.message().contains("2147483647"));
    }

    outsider.delete("/sequence/old/pin", None).await?;
    let mut tokens = Vec::new();
    for (turn, waiter) in waiters.into_iter().enumerate() {
        let guard = waiter.await??;
        let status = a.status("old").await?;
        assert_eq!(
            (status.holders[0].token, status.waiters.len()),
            (Some(guard.token()), 2 - turn)
        );
        tokens.push(guard.token());
        guard.release().await?;
    }
    let anew = b.lock("old").timeout(PATIENCE).await?;
    tokens.push(anew.token());
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    assert!(outsider.list_children(FOLDER).await?[0].ends_with("lock-0000000000"));
    Ok(())
}
