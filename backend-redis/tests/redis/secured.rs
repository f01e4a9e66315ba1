//! Users, rights and TLS.

use anyhow::Result;
use futures_util::StreamExt;
use polylock_api::admin::Admin;
use polylock_api::{ErrorKind, Locks, Secret, Tls};
use polylock_conformance::servers::{Authority, Redis, Setup};
use tokio::time::sleep;

use crate::client::{Client, SHARED, SHORT, documented_rights, log, soon, waiter};

/// Makes a user of the shared server, named as the client's namespace is.
fn user(client: Client, password: &str, change: &str) -> Result<Client> {
    let name = client.settings.namespace.to_string();
    let rights = documented_rights("Every node", &name)?;
    let rules = format!("ACL SETUSER {name} reset on >{password} {rights} {change}");
    SHARED.command(&Vec::from_iter(rules.split_whitespace()))?;
    Ok(client.login(&name, password))
}

async fn hands_over(client: &Client) -> Result<()> {
    let (one, other) = (client.connect().await?, client.connect().await?);
    let guard = one.lock("a").await?;
    let next = waiter(&other, "a").await?;
    guard.release().await?;
    // Heartbeats are too rare here to stand in for a message.
    tokio::time::timeout(SHORT * 4, next).await???.release().await?;
    // Enough for the caller to have a socket of its own.
    for _ in 0..40 {
        one.lock("a").await?.release().await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_documented_rights_are_enough() -> Result<()> {
    let mut client = user(Client::of(SHARED.primary().address()).eager(), "enough", "+select")?;
    client.options.db = 3;
    hands_over(&client).await?;
    assert!(SHARED.primary().redis_info("db3")?.starts_with("keys=1,"));

    let engine = client.engine().await?;
    let locks = Locks::new(engine.clone());
    let mut leaders = locks.election("e").observe();
    assert!(leaders.next().await.transpose()?.flatten().is_none());
    let _leader = locks.election("e").campaign("me").await?;
    assert!(soon("observed", leaders.next()).await?.transpose()?.flatten().is_some());
    assert_eq!((locks.list("").await?.len(), locks.force_release("e").await?), (1, 1));
    assert!(engine.swap_record(None, "text").await?);
    engine.inspect().await?;
    Ok(locks.close().await?)
}

#[tokio::test]
async fn each_missing_right_is_refused_at_once() -> Result<()> {
    let rights = documented_rights("Every node", "")?;
    let commands = rights.split(' ').filter_map(|right| right.strip_prefix('+'));
    // `EVAL` is needed only while the server does not know the scripts.
    let denials = commands.filter(|&it| it != "eval").map(|command| format!("-{command}"));
    for denial in denials.chain(["resetchannels".into(), "resetkeys".into()]) {
        let client = user(Client::of(SHARED.primary().address()).eager(), "short", &denial)?;
        let error = client.refusal().await;
        assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{denial}: {error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_wrong_or_missing_password_is_refused_and_never_shown() -> Result<()> {
    let redis = Redis::start(&Setup::default().config(["requirepass s3cret-right"]))?;
    let with = |server, password: Option<&str>| {
        let mut client = Client::of(server).eager();
        client.settings.password = password.map(|text| Secret::Text(text.into()));
        client
    };
    let engine = with(redis.primary().address(), Some("s3cret-right")).engine().await?;
    let mut shown = format!("{engine:?} {:?}", engine.store());

    let no_auth = Redis::start(&Setup::default().config(["rename-command AUTH \"\""]))?;
    for (server, password, kind) in [
        (&redis, Some("s3cret-wrong"), ErrorKind::PermissionDenied),
        (&redis, None, ErrorKind::PermissionDenied),
        (&*SHARED, Some("s3cret-needless"), ErrorKind::InvalidConfig),
        (&no_auth, Some("s3cret-echoed"), ErrorKind::InvalidConfig),
    ] {
        let error = with(server.primary().address(), password).refusal().await;
        assert_eq!(error.kind(), kind, "{error}");
        shown += &format!("{:?}", anyhow::Error::from(error));
    }
    assert!(!(shown + &log()).contains("s3cret"));
    Ok(())
}

#[tokio::test]
async fn a_hold_and_a_wait_outlast_a_rotation() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, "old\n")?;
    let mut client = user(Client::of(SHARED.primary().address()), "old", "")?;
    client.settings.password = Some(Secret::File(file.path().into()));
    let (one, other) = tokio::try_join!(client.connect(), client.connect())?;
    let guard = one.lock("a").await?;
    let next = waiter(&other, "a").await?;

    let name = client.settings.namespace.as_str();
    SHARED.command(&["ACL", "SETUSER", name, "<old", ">new"])?;
    assert!(SHARED.command(&["CLIENT", "KILL", "USER", name])?.int() >= Some(4));
    std::fs::write(&file, "new\n")?;
    sleep(SHORT).await;
    guard.release().await?;
    Ok(soon("granted", next).await???.release().await?)
}

#[tokio::test]
async fn tls_checks_the_authority_and_the_host_name() -> Result<()> {
    let (authority, stranger) = (Authority::new()?, Authority::new()?);
    let redis = Redis::start(&Setup::default().tls(authority.server_tls(false)?))?;
    let with = |ca, server_name: Option<&str>| {
        let mut client = Client::of(redis.primary().address()).eager();
        let server_name = server_name.map(Into::into);
        client.settings.tls = Some(Tls { ca, server_name, ..Tls::default() });
        client
    };
    hands_over(&with(Some(authority.ca()), None)).await?;
    with(Some(authority.ca()), Some("localhost")).connect().await?;

    let not_pem = redis.primary().folder().join("redis.conf");
    for (ca, server_name) in [
        (Some(stranger.ca()), None),
        (None, None),
        (Some(not_pem), None),
        (Some(authority.ca()), Some("elsewhere.invalid")),
    ] {
        let error = with(ca, server_name).refusal().await;
        assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{error}");
        assert!(error.message().contains("tls.ca"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn mutual_tls_needs_a_certificate_that_the_server_trusts() -> Result<()> {
    let (authority, stranger) = (Authority::new()?, Authority::new()?);
    let redis = Redis::start(&Setup::default().tls(authority.server_tls(true)?))?;
    let with = |issuer: Option<&Authority>| -> Result<Client> {
        let identity = issuer.map(|it| it.issue("app", &[])).transpose()?;
        let (cert, key) = identity.map(|it| (it.cert, it.key)).unzip();
        let mut client = Client::of(redis.primary().address()).eager();
        client.settings.tls = Some(Tls { ca: Some(authority.ca()), cert, key, server_name: None });
        Ok(client)
    };
    hands_over(&with(Some(&authority))?).await?;
    for issuer in [None, Some(&stranger)] {
        let error = with(issuer)?.refusal().await;
        assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
    }
    Ok(())
}
