//! etcd's users, roles and auth tokens.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use polylock_api::{ErrorKind, Name, Secret, Settings};
use polylock_conformance::servers::{Authority, Etcd, Setup, Topology};
use tempfile::NamedTempFile;
use tokio::time::sleep;

use crate::rig::*;
use crate::tls::trusting;

const PASSWORD: &str = "open-sesame";
const ROOT: &str = "--user=root:root";
const TOKEN_LIFE: Duration = Duration::from_secs(3);

/// A server on which the user `app` has the rights that the manual lists, and `reader` fewer.
fn secured(setup: Setup) -> Result<Etcd> {
    let signing_key = NamedTempFile::new()?;
    std::fs::write(&signing_key, "signs the tokens of one test")?;
    // Use keeps a simple token alive, where a signed one expires whatever happens.
    let tokens = format!(
        "--auth-token=jwt,sign-method=HS256,priv-key={},ttl={TOKEN_LIFE:?}",
        signing_key.path().display()
    );
    let etcd = Etcd::start(1, &setup.config([&tokens, "--bcrypt-cost=4"]))?;
    for (user, right) in [("app", "readwrite"), ("reader", "read")] {
        etcd.etcdctl(&["role", "add", user])?;
        etcd.etcdctl(&["role", "grant-permission", user, "--prefix", right, "polylock/"])?;
        etcd.etcdctl(&["user", "add", &format!("{user}:{PASSWORD}")])?;
        etcd.etcdctl(&["user", "grant-role", user, user])?;
    }
    etcd.etcdctl(&["user", "add", "root:root"])?;
    etcd.etcdctl(&["auth", "enable"])?;
    Ok(etcd)
}

fn login(user: &str, password: &str) -> Settings {
    let (username, password) = (Some(user.into()), Some(Secret::Text(password.into())));
    Settings { username, password, ..Settings::default() }
}

#[tokio::test]
async fn the_least_rights_are_enough_for_everything_and_fewer_are_refused() -> Result<()> {
    let etcd = secured(Setup::default())?;
    let (members, app) = (etcd.addresses(), login("app", PASSWORD));
    let (locks, other) = (connect(&members, &app).await?, connect(&members, &app).await?);

    let mut leaders = other.election("a").observe();
    assert!(leaders.next().await.expect("it never ends")?.is_none());
    let guard = locks.election("a").campaign("one").await?;
    assert!(leaders.next().await.expect("it never ends")?.is_some());
    assert!(other.lock("a").try_now().await?.is_none());
    let waiter = Waiter::behind_holder(&other, "a").await?;
    assert_eq!(other.force_release("a").await?, 1);
    soon("the holder hears of it", guard.lost()).await?;
    renewed(&waiter.granted().await?, app.lease).await?;
    assert!(admin(&locks).swap_record(None, "record").await?);
    let findings = admin(&locks).inspect().await?.findings;
    assert!(
        findings.iter().all(|finding| !finding.message.contains("cannot serve")),
        "{findings:?}"
    );
    other.close().await?;

    // A user's tickets are spread over leases.
    let many = try_join_all((0..2000).map(|n| locks.lock(format!("n{n}")).into_future())).await?;
    assert_eq!(locks.list("n").await?.len(), many.len());
    assert_eq!(admin(&locks).clients().await?.len(), 2);

    let refusals = [
        (Settings::default(), "set username and password"),
        (login("app", "wrong"), "invalid user ID or password"),
        (login("nobody", PASSWORD), "invalid user ID or password"),
        (login("reader", PASSWORD), "needs readwrite"),
        (Settings { namespace: Name::new("other")?, ..app.clone() }, "needs readwrite"),
    ];
    for (settings, cause) in refusals {
        let error = connect(&members, &settings).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
        assert!(error.message().contains(cause), "{error}");
    }
    let error = connect(&members, &Settings { password: None, ..app }).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    Ok(())
}

#[tokio::test]
async fn credentials_do_no_harm_before_auth_is_enabled() -> Result<()> {
    let settings = Settings { namespace: settings().namespace, ..login("app", PASSWORD) };
    Ok(connect(&shared().addresses(), &settings).await?.lock("a").await?.release().await?)
}

#[tokio::test]
async fn a_hold_and_a_wait_outlast_their_tokens_and_a_new_password() -> Result<()> {
    let (etcd, file) = (secured(Setup::default())?, NamedTempFile::new()?);
    std::fs::write(&file, format!("{PASSWORD}\n"))?;
    let app = Settings { password: Some(Secret::File(file.path().into())), ..login("app", "") };
    let members = etcd.addresses();
    let (holder, other) = (connect(&members, &app).await?, connect(&members, &app).await?);
    let (guard, second) = (holder.lock("a").await?, holder.lock("b").await?);
    let waiter = Waiter::behind_holder(&other, "a").await?;
    let place = other.status("a").await?.waiters[0].token;

    sleep(TOKEN_LIFE + Duration::from_secs(1)).await;
    let later_waiter = Waiter::behind_holder(&other, "b").await?;
    renewed(&guard, app.lease).await?;

    // The server changes first, so for a while the file is wrong.
    let mut passwd = etcd.etcdctl_command();
    let new = NamedTempFile::new()?;
    std::fs::write(&new, "rotated\n")?;
    passwd.args([ROOT, "user", "passwd", "app", "--interactive=false"]).stdin(new.reopen()?);
    assert!(passwd.output()?.status.success());
    until("the old password is refused", async || Ok(other.status("a").await.is_err())).await?;
    std::fs::copy(&new, &file)?;
    renewed(&guard, app.lease).await?;

    assert!(waiter.is_waiting() && later_waiter.is_waiting());
    try_join_all([guard.release(), second.release()]).await?;
    assert_eq!(Some(waiter.granted().await?.token()), place);
    Ok(later_waiter.granted().await?.release().await?)
}

/// Tracing is set up for a whole process, so this test runs itself in a second one.
#[tokio::test]
async fn no_secret_is_in_any_log_or_error() -> Result<()> {
    const TRACED: &str = "POLYLOCK_TEST_TRACED";
    if std::env::var_os(TRACED).is_none() {
        let mut traced = Command::new(std::env::current_exe()?);
        let name = "users::no_secret_is_in_any_log_or_error";
        let output = traced.args(["--exact", name, "--nocapture"]).env(TRACED, "1").output()?;
        let log = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert!(output.status.success() && log.contains("TRACE") && log.contains("h2::"), "{log}");
        let key = log.lines().find_map(|line| line.split_once("a line of the key: ")).unwrap().1;
        assert_eq!(log.matches(key).count(), 1);
        // A signed token starts with the last of these.
        for secret in [PASSWORD, "PRIVATE KEY", "eyJhbGci"] {
            let bytes = format!("{:?}", secret.as_bytes());
            assert!(!log.contains(secret) && !log.contains(bytes.trim_matches(['[', ']'])));
        }
        return Ok(());
    }

    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_ansi(false).init();
    let authority = Authority::new()?;
    let etcd = secured(Setup::default().tls(authority.server_tls(true)?))?;
    let identity = authority.issue("app", &[])?;
    let key = std::fs::read_to_string(&identity.key)?;
    println!("a line of the key: {}", key.lines().nth(2).expect("a key has several lines"));
    let tls = Some(trusting(&authority, Some(identity)));
    // Without a user name, the certificate's common name is the user.
    for settings in [login("app", PASSWORD), Settings::default()] {
        let settings = Settings { tls: tls.clone(), ..settings };
        let locks = connect(&etcd.addresses(), &settings).await?;
        let guard = locks.lock("a").await?;
        println!("{settings:?} {locks:?} {guard:?} {:?}", locks.list("").await?);
        locks.close().await?;
    }
    let stranger = Settings { tls, ..login("nobody", PASSWORD) };
    let error = connect(&etcd.addresses(), &stranger).await.unwrap_err();
    println!("{error} {error:?}");
    Ok(())
}
