//! TLS and client certificates.

use anyhow::Result;
use polylock_api::{ErrorKind, Settings, Tls};
use polylock_conformance::proxy::Proxy;
use polylock_conformance::servers::{Authority, Etcd, Identity, Setup, Topology};
use polylock_conformance::{Link, LinkFault};

use crate::rig::*;

pub fn trusting(authority: &Authority, identity: Option<Identity>) -> Tls {
    let (cert, key) = identity.map(|identity| (identity.cert, identity.key)).unzip();
    Tls { ca: Some(authority.ca()), cert, key, server_name: None }
}

fn over(tls: Tls) -> Settings {
    Settings { tls: Some(tls), ..settings() }
}

#[tokio::test]
async fn the_servers_certificate_is_verified() -> Result<()> {
    let (authority, stranger) = (Authority::new()?, Authority::new()?);
    let etcd = Etcd::start(1, &Setup::default().tls(authority.server_tls(false)?))?;
    let (members, good) = (etcd.addresses(), trusting(&authority, None));
    let named = |name: &str| Tls { server_name: Some(name.into()), ..good.clone() };
    for tls in [good.clone(), named("localhost")] {
        connect(&members, &over(tls)).await?.lock("a").await?.release().await?;
    }

    let empty = tempfile::NamedTempFile::new()?;
    let refusals = [
        (trusting(&stranger, None), "tls.ca"),
        (Tls::default(), "tls.ca"),
        (Tls { ca: Some(empty.path().into()), ..good.clone() }, "tls.ca"),
        (Tls { ca: Some(empty.path().join("missing")), ..good.clone() }, "cannot read tls.ca"),
        (named("other.invalid"), "not valid for name"),
        (named("no host name"), "TLS settings"),
    ];
    for (tls, cause) in refusals {
        let error = connect(&members, &over(tls)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{error}");
        assert!(error.message().contains(cause), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn tls_on_one_side_only_is_refused_with_a_hint() -> Result<()> {
    let authority = Authority::new()?;
    let etcd = Etcd::start(1, &Setup::default().tls(authority.server_tls(false)?))?;
    let (server, secure, plain) =
        (&etcd.members()[0], over(trusting(&authority, None)), settings());
    let (to_secure, to_plain) = ([server.address()], [server.plain_address()]);
    let (one, other) = tokio::join!(connect(&to_secure, &plain), connect(&to_plain, &secure));
    for error in [one.unwrap_err(), other.unwrap_err()] {
        assert!(error.message().contains("TLS"), "{error} {error:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_client_certificate_is_demanded_and_read_again_on_reconnect() -> Result<()> {
    let (authority, stranger) = (Authority::new()?, Authority::new()?);
    let etcd = Etcd::start(1, &Setup::default().tls(authority.server_tls(true)?))?;
    for identity in [None, Some(stranger.issue("app", &[])?)] {
        let settings = over(trusting(&authority, identity));
        let error = connect(&etcd.addresses(), &settings).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error:?}");
        assert!(error.message().contains("tls.cert"), "{error}");
    }

    let (files, proxy) = (authority.issue("app", &[])?, Proxy::to(etcd.addresses()[0])?);
    let settings = over(trusting(&authority, Some(files.clone())));
    let locks = connect(&[proxy.address()], &settings).await?;
    let guard = locks.lock("a").await?;
    let install = |issuer: &Authority| {
        let new = issuer.issue("app", &[])?;
        std::fs::copy(new.cert, &files.cert)?;
        std::fs::copy(new.key, &files.key)?;
        proxy.fail(LinkFault::Reset);
        anyhow::Ok(proxy.heal())
    };
    install(&stranger)?;
    until("the new certificate is refused", async || Ok(locks.status("a").await.is_err())).await?;
    install(&authority)?;
    renewed(&guard, settings.lease).await
}
