//! TLS, logins and ACLs, with their refusals.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use polylock_api::{Address, Error, ErrorKind, Locks, Secret, Settings, Tls};
use polylock_conformance::proxy::Proxy;
use polylock_conformance::servers::{Authority, Identity, ServerTls, Setup, Topology, ZooKeeper};
use polylock_conformance::{Link, LinkFault};
use polylock_zk::{Auth, ZkOptions};
use zookeeper_client::{Acl, Acls, AuthId, CreateMode, Permission};

use crate::server::{
    PASSWORD, PATIENCE, SHARED, connect, member, options, outsider, plain, queue, settings, until,
};

fn login(namespace: &str, user: &str, password: &str) -> Result<Settings> {
    let (username, password) = (Some(user.into()), Some(Secret::Text(password.into())));
    Ok(Settings { username, password, ..settings(namespace)? })
}

fn mutual(Identity { cert, key, .. }: Identity) -> Tls {
    Tls { ca: Some(SHARED.authority.ca()), cert: Some(cert), key: Some(key), server_name: None }
}

async fn refused(
    options: ZkOptions,
    settings: &Settings,
    kind: ErrorKind,
    cause: &str,
) -> Result<Error> {
    let refusal =
        connect(options, settings).await.err().with_context(|| format!("despite {cause}"))?;
    assert!(refusal.kind() == kind && refusal.message().contains(cause), "{refusal:?}");
    Ok(refusal)
}

/// Does everything that a client can, with a name that it has not used before.
async fn exercise(locks: &Locks) -> Result<()> {
    let (first, second) = (locks.lock("a").await?, queue(locks, "a").await?);
    assert_eq!(locks.force_release("a").await?, 1);
    tokio::time::timeout(PATIENCE, first.lost()).await?;
    second.await??.release().await?;
    assert_eq!(locks.list("").await?, []);
    let admin = locks.backend().admin().context("no admin")?;
    admin.inspect().await?;
    assert!(admin.swap_record(admin.record().await?.as_deref(), "moved").await?);
    Ok(())
}

#[tokio::test]
async fn mutual_tls_works_and_names_each_refusal() -> Result<()> {
    use ErrorKind::{InvalidConfig, PermissionDenied, Unavailable};
    let secure = || options([member().address()]);
    let with = |tls| anyhow::Ok(Settings { tls: Some(tls), ..settings("mutual")? });
    let (good, stranger) = (mutual(SHARED.authority.issue("app", &[])?), Authority::new()?);
    let named = |name: &str| Tls { server_name: Some(name.into()), ..good.clone() };
    exercise(&connect(secure(), &with(named("127.0.0.1"))?).await?).await?;

    let wrong_ca = Tls { ca: Some(stranger.ca()), ..good.clone() };
    refused(secure(), &with(wrong_ca)?, InvalidConfig, "tls.ca").await?;
    let system_ca = Tls { ca: None, ..good.clone() };
    refused(secure(), &with(system_ca)?, InvalidConfig, "tls.ca").await?;
    refused(secure(), &with(named("localhost"))?, InvalidConfig, "tls.server_name").await?;
    let nameless =
        ZkOptions::new([Address { host: "127.1".into(), port: member().address().port() }]);
    refused(nameless, &with(good.clone())?, InvalidConfig, "no certificate can carry").await?;
    let anonymous = Tls { cert: None, key: None, ..good.clone() };
    refused(secure(), &with(anonymous)?, PermissionDenied, "tls.cert").await?;
    refused(secure(), &with(mutual(stranger.issue("app", &[])?))?, PermissionDenied, "tls.cert")
        .await?;
    let no_key = Tls { key: good.cert.clone(), ..good.clone() };
    refused(secure(), &with(no_key)?, InvalidConfig, "tls.key").await?;
    refused(secure(), &settings("mutual")?, Unavailable, "TLS").await?;
    Ok(())
}

#[tokio::test]
async fn a_certificate_must_carry_the_host_in_the_url() -> Result<()> {
    let authority = Authority::new()?;
    let identity = authority.issue("server", &["localhost"])?;
    let served = ServerTls { ca: authority.ca(), identity, mutual: false };
    let zookeeper = ZooKeeper::start(1, &Setup::default().tls(served))?;
    let tls = Some(Tls { ca: Some(authority.ca()), ..Tls::default() });
    let (settings, addresses) = (Settings { tls, ..settings("host")? }, zookeeper.addresses());
    let named = ZkOptions::new([Address { host: "localhost".into(), port: addresses[0].port() }]);
    exercise(&connect(named, &settings).await?).await?;
    refused(options(addresses), &settings, ErrorKind::InvalidConfig, "not valid for name").await?;
    Ok(())
}

#[tokio::test]
async fn a_login_that_sasl_would_garble_is_refused_by_name() -> Result<()> {
    let (sasl, invalid) = (|| ZkOptions { auth: Auth::Sasl, ..plain() }, ErrorKind::InvalidConfig);
    refused(sasl(), &login("garbled", "app", "café")?, invalid, "Latin-1").await?;
    refused(sasl(), &login("garbled", "a\"pp", PASSWORD)?, invalid, "quote").await?;
    exercise(&connect(plain(), &login("garbled", "app", "café")?).await?).await
}

/// The client pads one nonce in sixteen with zero bytes, and each login draws a new one.
#[tokio::test]
async fn every_sasl_login_is_accepted() -> Result<()> {
    let settings = login("logins", "app", PASSWORD)?;
    for _ in 0..100 {
        connect(ZkOptions { auth: Auth::Sasl, ..plain() }, &settings).await?.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_holder_over_tls_outlasts_a_restart_with_a_new_authority() -> Result<()> {
    let (old, new) = (Authority::new()?, Authority::new()?);
    let (served, renewed) = (old.server_tls(false)?, new.server_tls(false)?);
    let zookeeper = ZooKeeper::start(1, &Setup::default().tls(served.clone()))?;
    let tls = Some(Tls { ca: Some(old.ca()), ..Tls::default() });
    let settings = Settings { tls, lease: 2 * PATIENCE, ..settings("restart")? };
    let locks = connect(options(zookeeper.addresses()), &settings).await?;
    let (guard, waiter) = (locks.lock("a").await?, queue(&locks, "a").await?);

    std::fs::copy(renewed.identity.bundle, served.identity.bundle)?;
    std::fs::copy(new.ca(), old.ca())?;
    zookeeper.members()[0].kill();
    zookeeper.heal()?;
    assert_eq!(locks.status("a").await?.holders[0].token, Some(guard.token()));
    guard.release().await?;
    assert!(waiter.await??.is_held());
    Ok(())
}

#[tokio::test]
async fn a_login_keeps_others_out_and_its_password_out_of_the_logs() -> Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    let writer = Arc::new(File::options().append(true).open(&log)?);
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(writer).init();
    let (denied, outsider, mut shown) =
        (ErrorKind::PermissionDenied, outsider().await?, String::new());

    for (auth, namespace) in [(Auth::Digest, "digest"), (Auth::Sasl, "sasl")] {
        let (options, settings) =
            (|| ZkOptions { auth, ..plain() }, login(namespace, "app", PASSWORD)?);
        let locks = connect(options(), &settings).await?;
        exercise(&locks).await?;
        let _guard = locks.lock("b").await?;
        for node in ["", "/b", "/.polylock", "/.record"] {
            let read = outsider.get_data(&format!("/{namespace}{node}")).await;
            assert_eq!(read.err(), Some(zookeeper_client::Error::NoAuth), "{node}");
        }
        let wrong = login(namespace, "app", &format!("{PASSWORD}!"))?;
        let refusals = [
            refused(options(), &wrong, denied, "password").await?,
            refused(options(), &login(namespace, "other", PASSWORD)?, denied, "ACL").await?,
            refused(options(), &crate::server::settings(namespace)?, denied, "ACL").await?,
        ];
        shown += &format!("{locks:?} {settings:?} {refusals:?} {:?}", locks.list("").await?);
    }
    let identity = SHARED.authority.issue("app", &[])?;
    let key = std::fs::read_to_string(&identity.key)?;
    let secured = Settings { tls: Some(mutual(identity)), ..login("logged", "app", PASSWORD)? };
    exercise(&connect(options([member().address()]), &secured).await?).await?;

    shown += &std::fs::read_to_string(&log)?;
    assert!(shown.contains("zookeeper_client"), "the client's log was not captured");
    assert!(shown.contains("cannot connect"), "the log was not captured");
    let bytes = format!("{:?}", b"sesame");
    for secret in ["sesame", bytes.trim_matches(['[', ']']), key.lines().nth(2).context("no key")?]
    {
        assert!(!shown.contains(secret), "{secret}");
    }
    Ok(())
}

#[tokio::test]
async fn the_password_file_is_read_again_on_reconnecting() -> Result<()> {
    let (file, proxy) = (tempfile::NamedTempFile::new()?, Proxy::to(member().plain_address())?);
    std::fs::write(&file, format!("{PASSWORD}\n"))?;
    let password = Some(Secret::File(file.path().into()));
    let settings = Settings { password, lease: PATIENCE, ..login("rotate", "app", "")? };
    let locks =
        connect(ZkOptions { auth: Auth::Sasl, ..options([proxy.address()]) }, &settings).await?;
    let guard = locks.lock("a").await?;

    std::fs::write(&file, "stale")?;
    proxy.fail(LinkFault::Reset);
    proxy.heal();
    let kind = async || locks.status("a").await.err().map(|error| error.kind());
    until("it is refused", async || Ok(kind().await == Some(ErrorKind::PermissionDenied))).await?;
    std::fs::write(&file, PASSWORD)?;
    until("it is let in", async || Ok(kind().await.is_none())).await?;
    locks.lock("b").timeout(PATIENCE).await?.release().await?;
    drop(guard);
    Ok(())
}

#[tokio::test]
async fn the_documented_rights_are_enough_and_a_missing_one_is_named() -> Result<()> {
    let outsider = outsider().await?;

    outsider.auth("digest", b"operator:operator").await?;
    outsider.mkdir("/rights", &CreateMode::Persistent.with_acls(Acls::creator_all())).await?;
    let options = || ZkOptions { chroot: Some("/rights".into()), auth: Auth::Sasl, ..plain() };
    let grant = async |namespace: &str, rights| {
        let acl = [Acl::new(rights, AuthId::new("sasl", "app"))];
        let mode = CreateMode::Persistent.with_acls(Acls::new(&acl));
        outsider.create(&format!("/rights/{namespace}"), b"", &mode).await?;
        login(namespace, "app", PASSWORD)
    };
    let (create, delete, read) = (Permission::CREATE, Permission::DELETE, Permission::READ);

    let locks = connect(options(), &grant("least", create | delete | read).await?).await?;
    exercise(&locks).await?;
    let swept = async || Ok(outsider.check_stat("/rights/least/a").await?.is_none());
    until("the idle folder is deleted", swept).await?;

    let denied = ErrorKind::PermissionDenied;
    refused(options(), &login("absent", "app", PASSWORD)?, denied, "/rights/absent").await?;
    refused(options(), &grant("no-create", delete | read).await?, denied, "/rights/no-create")
        .await?;
    let blind = connect(options(), &grant("no-read", create | delete).await?).await?;
    assert_eq!(blind.list("").await.err().map(|error| error.kind()), Some(denied));
    Ok(())
}

#[tokio::test]
async fn a_name_that_may_not_be_locked_fails_alone() -> Result<()> {
    let (locks, outsider) = (connect(plain(), &settings("alone")?).await?, outsider().await?);
    let write_only = [Acl::new(Permission::CREATE | Permission::DELETE, AuthId::anyone())];
    for (name, acl) in [("closed", Acls::anyone_read()), ("unread", Acls::new(&write_only))] {
        outsider
            .create(&format!("/alone/{name}"), b"", &CreateMode::Persistent.with_acls(acl))
            .await?;
        let lock = |name: &str| locks.lock(name).timeout(PATIENCE).into_future();
        let (before, denied, after) = tokio::join!(lock("a"), lock(name), lock("b"));
        assert_eq!(denied.err().map(|error| error.kind()), Some(ErrorKind::PermissionDenied));
        assert!(before?.is_held() && after?.is_held());
        let stat = outsider.check_stat(&format!("/alone/{name}")).await?;
        assert_eq!(stat.map_or(0, |stat| stat.num_children), 0);
    }
    Ok(())
}
