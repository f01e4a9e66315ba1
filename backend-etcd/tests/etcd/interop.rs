//! Sharing a name with `etcdctl lock`, and a namespace with keys that are not ours.

use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use polylock_api::{ErrorKind, Mode, Settings};
use polylock_conformance::servers::Topology;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::rig::*;

/// `etcdctl lock`, whose command prints a line and then runs for as long as a file exists.
struct Etcdctl(Child);

impl Etcdctl {
    fn lock(settings: &Settings, name: &str, hold: &std::path::Path) -> Result<Self> {
        let mut command = Command::from(shared().etcdctl_command());
        let script = r#"echo held; while [ -e "$0" ]; do sleep 0.05; done"#;
        command.args(["lock", &key(settings, name), "--", "sh", "-c", script]).arg(hold);
        Ok(Self(command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?))
    }

    async fn holds(&mut self) -> Result<bool> {
        let output = self.0.stdout.as_mut().expect("it is piped");
        Ok(BufReader::new(output).lines().next_line().await?.as_deref() == Some("held"))
    }
}

#[tokio::test]
async fn etcdctl_lock_excludes_us() -> Result<()> {
    let (settings, hold) = (settings(), tempfile::NamedTempFile::new()?);
    let locks = connect(&shared().addresses(), &settings).await?;
    let mut etcdctl = Etcdctl::lock(&settings, "job", hold.path())?;
    assert!(soon("etcdctl holds", etcdctl.holds()).await??);

    assert!(locks.lock("job").try_now().await?.is_none());
    assert!(locks.read("job").try_now().await?.is_none());
    let theirs = locks.status("job").await?.holders.remove(0);
    assert_eq!((theirs.mode, theirs.client), (Mode::Exclusive, None));
    let waiter = Waiter::behind_holder(&locks, "job").await?;
    sleep(Duration::from_millis(300)).await;
    assert!(waiter.is_waiting());

    hold.close()?;
    assert!(Some(waiter.granted().await?.token()) > theirs.token);
    assert!(etcdctl.0.wait().await?.success());
    Ok(())
}

#[tokio::test]
async fn we_exclude_etcdctl_lock_until_the_last_reader_has_left() -> Result<()> {
    let (settings, hold) = (settings(), tempfile::NamedTempFile::new()?);
    let locks = connect(&shared().addresses(), &settings).await?;
    let writer = locks.lock("job").await?;
    let readers = [(); 2].map(|()| tokio::spawn(locks.read("job").into_future()));
    queued(&locks, "job", 3).await?;
    let mut etcdctl = Etcdctl::lock(&settings, "job", hold.path())?;
    queued(&locks, "job", 4).await?;

    let mut holder = writer;
    for reader in readers {
        assert!(timeout(Duration::from_millis(300), etcdctl.holds()).await.is_err());
        holder.release().await?;
        holder = soon("the reader is granted", reader).await???;
    }
    assert!(timeout(Duration::from_millis(300), etcdctl.holds()).await.is_err());
    holder.release().await?;
    assert!(soon("etcdctl holds", etcdctl.holds()).await??);
    hold.close()?;
    assert!(etcdctl.0.wait().await?.success());
    Ok(())
}

#[tokio::test]
async fn a_foreign_key_blocks_its_queue_until_it_is_forced_out() -> Result<()> {
    let (etcd, settings) = (shared(), settings());
    let locks = connect(&etcd.addresses(), &settings).await?;
    for rest in ["a/0000000000000001-00000000", "loose", "%zz/1", ".session/x"] {
        etcd.etcdctl(&["put", &key(&settings, rest), r#"{"mode":"#])?;
    }
    let listed = locks.list("").await?;
    assert_eq!(Vec::from_iter(listed.iter().map(|status| status.name.as_str())), ["a"]);

    let waiter = Waiter::behind_holder(&locks, "a").await?;
    assert_eq!(locks.force_release("a").await?, 1);
    waiter.granted().await?.release().await?;
    assert_eq!(keys(etcd, &settings, "a/")?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_namespace_in_a_newer_or_unknown_format_is_refused() -> Result<()> {
    for (format, cause) in [("2", "upgrade polylock"), ("yaml", "is not polylock's")] {
        let (etcd, settings) = (shared(), settings());
        etcd.etcdctl(&["put", &key(&settings, ".format"), format])?;
        let error = connect(&etcd.addresses(), &settings).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Backend);
        assert!(error.message().contains(cause), "{error}");
        assert_eq!(keys(etcd, &settings, "")?, [key(&settings, ".format")]);
    }
    Ok(())
}
