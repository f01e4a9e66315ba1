//! What is stored, and what happens when somebody else has been there.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use polylock_api::ErrorKind;
use polylock_zk::ZkOptions;
use tokio::time::timeout;
use zookeeper_client::{Acl, Acls, AuthId, CreateMode, Permission};

use crate::server::{PATIENCE, client, connect, outsider, plain, queue, settings, until};

#[tokio::test]
async fn a_ticket_is_an_ephemeral_node_whose_zxid_is_its_position() -> Result<()> {
    let options = ZkOptions { chroot: Some("/shop/eu".into()), ..plain() };
    let (locks, outsider) = (connect(options, &settings("a.b")?).await?, outsider().await?);
    let guard = locks.lock("order/1").await?;
    let folder = "/shop/eu/a%2Eb/order%2F1";
    let nodes = outsider.list_children(folder).await?;
    assert!(nodes.len() == 1 && nodes[0].ends_with("-1-w-lock-0000000000"), "{nodes:?}");
    let (_, stat) = outsider.get_data(&format!("{folder}/{}", nodes[0])).await?;
    assert_ne!(stat.ephemeral_owner, 0);
    assert_eq!(guard.token().position(), stat.czxid.cast_unsigned());
    Ok(())
}

#[tokio::test]
async fn a_newer_format_is_refused() -> Result<()> {
    client("format").await?.close().await?;
    outsider().await?.set_data("/format/.polylock", b"2", None).await?;
    let refusal = connect(plain(), &settings("format")?).await.err().context("it connected")?;
    assert_eq!(refusal.kind(), ErrorKind::Backend);
    assert!(refusal.message().contains("upgrade polylock"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn tokens_rise_while_a_folder_is_deleted_and_made_anew() -> Result<()> {
    let (clients, outsider) = ([client("anew").await?, client("anew").await?], outsider().await?);
    let mut tokens = Vec::new();
    for turn in 0..12 {
        let guard = clients[turn % 2].lock("a").await?;
        tokens.push(guard.token());
        guard.release().await?;
        if turn % 3 == 0 {
            // A client's own sweep may have been first.
            let _ = outsider.delete("/anew/a", None).await;
            assert_eq!(outsider.check_stat("/anew/a").await?, None);
        }
    }
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    Ok(())
}

#[tokio::test]
async fn the_numbers_of_a_deleted_folder_are_not_taken_for_those_of_the_new() -> Result<()> {
    // So many that the next join does not read the queue.
    const READERS: usize = 64;
    let (locks, outsider) = (client("stale").await?, outsider().await?);
    let old = try_join_all((0..READERS).map(|_| locks.read("a").into_future())).await?;

    // With no bell, so the client still believes in its tickets when writers take their numbers.
    let (mut swap, acl) = (outsider.new_multi_writer(), Acls::anyone_all());
    for node in outsider.list_children("/stale/a").await? {
        swap.add_delete(&format!("/stale/a/{node}"), None)?;
    }
    swap.add_delete("/stale/a", None)?;
    swap.add_create("/stale/a", b"", &CreateMode::Persistent.with_acls(acl))?;
    let writer = CreateMode::EphemeralSequential.with_acls(acl);
    (0..READERS).try_for_each(|_| swap.add_create("/stale/a/lock-", b"", &writer))?;
    swap.commit().await?;

    let waiter = queue(&locks, "a").await?;
    until("the old guards are lost", async || Ok(!old.iter().any(|it| it.is_held()))).await?;
    assert!(!waiter.is_finished());
    drop(outsider);
    assert!(waiter.await??.is_held());
    Ok(())
}

#[tokio::test]
async fn a_holder_in_a_known_folder_is_seen_whether_or_not_that_may_be_written() -> Result<()> {
    let (a, b, outsider) = (client("count").await?, client("count").await?, outsider().await?);
    let unwritable = Permission::CREATE | Permission::DELETE | Permission::READ;
    for (name, rights) in [("open", Permission::ALL), ("unwritable", unwritable)] {
        let acl = [Acl::new(rights, AuthId::anyone())];
        let folder = CreateMode::Persistent.with_acls(Acls::new(&acl));
        outsider.create(&format!("/count/{name}"), b"", &folder).await?;
        for (holder, rival) in [(&a, &b), (&b, &a), (&a, &b)] {
            let guard = holder.lock(name).timeout(PATIENCE).await?;
            assert!(rival.lock(name).try_now().await?.is_none(), "{name}");
            guard.release().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_force_release_reaches_the_holder_with_no_heartbeat() -> Result<()> {
    let settings = polylock_api::Settings { lease: PATIENCE, ..settings("force")? };
    let (holder, operator) = (connect(plain(), &settings).await?, client("force").await?);
    let bystander = holder.lock("b").await?;
    for _ in 0..3 {
        let guard = holder.lock("a").await?;
        assert_eq!(operator.force_release("a").await?, 1);
        timeout(PATIENCE / 12, guard.lost()).await?;
    }
    assert!(bystander.is_held());
    Ok(())
}

#[tokio::test]
async fn a_foreign_node_that_may_not_be_read_still_blocks_and_frees() -> Result<()> {
    let (locks, outsider) = (client("foreign").await?, outsider().await?);
    outsider.auth("digest", b"someone:else").await?;
    outsider.mkdir("/foreign/a", &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
    let private = CreateMode::Ephemeral.with_acls(Acls::creator_all());
    outsider.create("/foreign/a/no number", &[0xff], &private).await?;
    let waiter = queue(&locks, "a").await?;
    assert_eq!(locks.list("").await?[0].holders, [Default::default()]);
    assert!(!waiter.is_finished());
    outsider.delete("/foreign/a/no number", None).await?;
    assert!(waiter.await??.is_held());
    Ok(())
}

#[tokio::test]
async fn a_client_whose_namespace_is_deleted_loses_its_locks_and_starts_again() -> Result<()> {
    let (locks, outsider) = (client("wiped").await?, outsider().await?);
    let guard = locks.lock("a").await?;
    let mut wipe = outsider.new_multi_writer();
    for folder in ["/wiped/a", "/wiped/.polylock"] {
        for node in outsider.list_children(folder).await? {
            wipe.add_delete(&format!("{folder}/{node}"), None)?;
        }
        wipe.add_delete(folder, None)?;
    }
    wipe.add_delete("/wiped", None)?;
    wipe.commit().await?;
    until("the guard is lost", async || Ok(!guard.is_held())).await?;
    assert!(locks.lock("a").timeout(PATIENCE).await?.token() > guard.token());
    Ok(())
}
