//! No password shows anywhere, whether a real server accepts it or not.

use anyhow::Result;
use polylock_conformance::servers::{Etcd, Redis, Setup, Topology, ZooKeeper};

use crate::bad_input::refused;
use crate::job::{Ended, Job};
use crate::site::Site;

/// The wrong password starts with it, so one search finds either.
const PASSWORD: &str = "opensesame7";

#[test]
fn redis() -> Result<()> {
    let config = ["user default off".into(), format!("user app on >{PASSWORD} ~* &* +@all")];
    stays_secret(&Redis::start(&Setup::default().config(config).login("app", PASSWORD))?.url(), "")
}

#[test]
fn etcd() -> Result<()> {
    let etcd = Etcd::start(1, &Setup::default().config(["--bcrypt-cost=4"]))?;
    for user in ["root", "app"] {
        etcd.etcdctl(&["user", "add", &format!("{user}:{PASSWORD}")])?;
        etcd.etcdctl(&["user", "grant-role", user, "root"])?;
    }
    etcd.etcdctl(&["auth", "enable"])?;
    stays_secret(&etcd.url(), "")
}

/// With `digest`, the first user's nodes are what keep a wrong password out.
#[test]
fn zookeeper() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (jaas, module) = (folder.path().join("jaas"), "org.apache.zookeeper.server.auth");
    let users = format!("{module}.DigestLoginModule required user_app=\"{PASSWORD}\"");
    std::fs::write(&jaas, format!("Server {{ {users}; }};"))?;
    let setup = Setup::default()
        .config([format!("authProvider.1={module}.SASLAuthenticationProvider")])
        .jvm([format!("-Djava.security.auth.login.config={}", jaas.display())]);
    let zookeeper = ZooKeeper::start(1, &setup)?;
    ["digest", "sasl"].iter().try_for_each(|auth| stays_secret(&zookeeper.url(), auth))
}

fn stays_secret(url: &str, zookeeper_auth: &str) -> Result<()> {
    let site = Site::at(url)?;
    let plain = site.read("polylock.toml")?;
    let with = |password: &str| url.replace("://", &format!("://app:{password}@"));
    let call = |words: &str, log: &str| {
        let mut command = site.polylock(words);
        command.env("POLYLOCK_LOG", log).env("POLYLOCK_ZOOKEEPER__AUTH", zookeeper_auth);
        Job::start(&mut command)?.wait().map(has_no_secret)
    };
    site.write("password", &format!("{PASSWORD}\n"))?;
    site.write("look", "env; polylock status; polylock status --json")?;

    // A nested polylock gets the password in each way that it can be configured.
    for config in [
        plain.replace(url, &with(PASSWORD)),
        format!("{plain}username = 'app'\npassword = '{PASSWORD}'"),
        format!("{plain}username = 'app'\npassword_file = 'password'"),
    ] {
        site.write("polylock.toml", &config)?;
        call("run a -- sh -e look", "trace")?.expect(0).says("granted").says("\"holders\":[{");
    }
    site.write("polylock.toml", &plain)?;
    for words in ["run a @ -- env", "release a --force @", "migrate status @"] {
        call(&words.replace('@', &format!("--url {}", with(PASSWORD))), "trace")?.expect(0);
    }
    call(&format!("check --url {}", with(PASSWORD)), "trace")?.says("Result:");
    let wrong = format!("run a --url {} -- echo ran", with(&format!("{PASSWORD}x")));
    call(&wrong, "trace")?.expect(77);
    refused(call(&wrong, "")?, 77, url);
    call(&format!("status --url {}:x/y?z", with(PASSWORD)), "trace")?.expect(78);
    Ok(())
}

/// Libraries log bytes as text, as hex and as lists of numbers.
fn has_no_secret(ended: Ended) -> Ended {
    let hex: String = PASSWORD.bytes().map(|byte| format!("{byte:02x}")).collect();
    let numbers = format!("{:?}", PASSWORD.as_bytes());
    for form in [PASSWORD, &hex, numbers.trim_matches(['[', ']'])] {
        let mut lines = ended.stdout.lines().chain(ended.stderr.lines());
        assert_eq!(lines.find(|line| line.contains(form)), None);
    }
    ended
}
