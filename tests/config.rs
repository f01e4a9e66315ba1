//! Configuration as people write it: each form gives the clean result, or an error that says why.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use figment::Figment;
use figment::providers::{Format, Toml};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use polylock::config::{Backend, Loader};
use polylock::{Config, ErrorKind, Result, Secret, Url};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn with_variables(variables: &[(&str, &str)]) -> Loader {
    Loader::new(variables.iter().copied())
}

fn password(config: &Config) -> String {
    config.settings().password.unwrap().reveal().unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    let text = format!("{error} {error:?}");
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} lacks one of {words:?}");
    assert!(!text.contains("hunter2"), "{text:?} shows the password");
}

#[test]
fn urls_as_typed_mean_what_clean_ones_do() {
    for (typed, clean) in [
        (" REDIS://cache \n", "redis://cache:6379"),
        ("redis://cache:6380/0/", "redis://cache:6380"),
        ("rediss://app:pw@[2001:db8::1]/3", "rediss://[2001:db8::1]:6379/3"),
        ("Redis+Sentinel://a, b:1 ,c/main/2", "redis+sentinel://a:26379,b:1,c:26379/main/2"),
        ("redis+cluster://a,b,", "redis+cluster://a:6379,b:6379"),
        ("redlock://a,b,c", "redlock://a:6379,b:6379,c:6379"),
        ("etcd://a, [::1]:1/", "etcd://a:2379,[::1]:1"),
        ("zk://a,b/apps/shop/", "zookeeper://a:2181,b:2181/apps/shop"),
        ("file://localhost/var/my locks", "file:///var/my%20locks"),
        ("file:locks", "file:locks"),
        ("memory:", "memory://"),
    ] {
        let url: Url = typed.parse().unwrap();
        assert_eq!(url.to_string(), clean);
        assert_eq!(url.backend, clean.parse::<Url>().unwrap().backend);
    }
}

#[test]
fn a_wrong_url_is_refused_without_showing_its_password() {
    for (url, cause) in [
        ("", "starts with"),
        ("cache:6379", "starts with"),
        ("postgres://app:hunter2@db", "unknown scheme \"postgres\""),
        ("redis://:hunter2@", "host is missing"),
        ("redis://app:hunter2", "port"),
        ("redis://cache:0", "port"),
        ("redis://::1:6379", "IPv6"),
        ("redis://a,b", "one host"),
        ("redis://cache/hunter2", "database"),
        ("redis://cache?password=hunter2", "keys of their own"),
        ("redis+sentinel://a", "service"),
        ("redis+cluster://a/1", "database 0"),
        ("etcd://a/hunter2", "no path"),
        ("file://locks", "file:///full/path"),
        ("file:~/locks", "file:///full/path"),
    ] {
        assert_refused(url.parse::<Url>(), &[cause]);
    }
}

#[test]
fn a_password_keeps_its_spelling_from_every_source() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("password");
    std::fs::write(&file, "\u{feff}007\r\n").unwrap();
    let url = ("POLYLOCK_URL", "redis://cache");
    for config in [
        with_variables(&[url, ("POLYLOCK_PASSWORD", "007")]).load(),
        with_variables(&[url, ("POLYLOCK_PASSWORD_FILE", file.to_str().unwrap())]).load(),
        with_variables(&[("POLYLOCK_URL", "redis://:%3007@cache")]).load(),
        Config::from_toml("url = 'redis://:old@cache'\npassword = '007'"),
    ] {
        assert_eq!(password(&config.unwrap()), "007");
    }
    assert_eq!(password(&Config::from_toml("url = 'zk://a'\npassword = 1234").unwrap()), "1234");
    assert_eq!(password(&Config::from_toml("url = 'zk://u:p@/,#?@a'").unwrap()), "p@/,#?");
}

#[test]
fn a_file_may_have_a_byte_order_mark_and_any_spelling_of_a_duration() {
    for lease in ["90", "90.0", "'90'", "'90s'", "' 1m 30s '", "'1m30s'", "'90000ms'"] {
        let text = format!("\u{feff}url = 'memory://'\r\nlease = {lease}\r\n[etcd]\r\n");
        assert_eq!(Config::from_toml(&text).unwrap().lease, Duration::from_secs(90), "{lease}");
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("locks.toml");
    std::fs::write(&file, "url = 'etcd://a'\nnamespace = 'file'\nlease = 1\nusername = 'u'")
        .unwrap();
    let config = with_variables(&[
        ("POLYLOCK_CONFIG", file.to_str().unwrap()),
        ("POLYLOCK_NAMESPACE", "true"),
        ("POLYLOCK_LEASE", "2"),
        ("POLYLOCK_REDIS__GRACE", "0"),
        ("POLYLOCK_USERNAME", ""),
        ("POLYLOCK_REDIS_PORT", "tcp://10.0.0.1:6379"),
    ]);
    let config = config.flag("lease", "3").load().unwrap();
    assert_eq!((config.namespace.as_str(), config.lease.as_secs()), ("true", 3));
    assert_eq!((config.username.as_deref(), config.redis.grace), (Some("u"), Some(Duration::ZERO)));
}

#[test]
fn an_error_names_the_key_and_where_it_came_from() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("locks.toml");
    let from_file = |text: &str| {
        std::fs::write(&file, format!("url = 'redis://cache'\n{text}")).unwrap();
        with_variables(&[]).file(&file).load()
    };
    assert_refused(from_file("leese = 3"), &["leese", "locks.toml", "unknown key", "lease"]);
    assert_refused(from_file("[redis]\npasword = 'hunter2'"), &["redis.pasword", "locks.toml"]);
    assert_refused(from_file("lease = '1ms'"), &["lease", "locks.toml", "200ms"]);
    assert_refused(from_file("password = hunter2"), &["locks.toml", "line 2", "quotes"]);
    assert_refused(from_file("password =\u{a0}'hunter2'"), &["line 2", "no-break"]);
    assert_refused(from_file("password = 'hunter2'\rlease = 3"), &["line 2", "CR alone"]);
    assert_refused(from_file("```toml"), &["line 2", "```"]);
    assert_refused(from_file("password = ['hunter2']"), &["password", "one value"]);
    assert_refused(from_file("tls = 'hunter2'"), &["tls", "a section"]);
    assert_refused(from_file("password = 'hunter2'\npassword_file = 'p'"), &["not both"]);
    assert_refused(from_file("[migrate_from]\nlease = 3"), &["migrate_from", "url is not set"]);

    let url = ("POLYLOCK_URL", "redis://cache");
    let grace = ("POLYLOCK_REDIS__GRACE", "soon");
    assert_refused(with_variables(&[url, grace]).load(), &["redis.grace", grace.0, "soon"]);
    assert_refused(with_variables(&[url]).flag("lease", "-1").load(), &["--lease"]);
    assert_refused(with_variables(&[url]).file("absent.toml").load(), &["absent.toml"]);
    assert_refused(with_variables(&[("POLYLOCK_URL", " ")]).load(), &["url is not set"]);
}

#[test]
fn a_section_of_the_applications_figment_is_a_config() {
    let section =
        |text| Figment::from(Toml::string(text)).extract_inner::<Config>("locks").map_err(Box::new);
    let config = section("[locks]\nurl = 'zk://a'\nlease = 20\ntls.enabled = true").unwrap();
    assert_eq!((config.lease.as_secs(), config.tls.is_some()), (20, true));
    // Its variables turn 007 into 7, which must not become another namespace.
    let error = section("[locks]\nurl = 'zk://a'\nnamespace = 7").unwrap_err().to_string();
    assert!(error.contains("namespace") && error.contains("quotes"), "{error}");
}

#[test]
fn naming_a_certificate_turns_tls_on() {
    let tls = |text: &str| Config::from_toml(text).map(|config| config.settings().tls.is_some());
    assert!(!tls("url = 'etcd://a'").unwrap());
    assert!(tls("url = 'rediss://a'").unwrap());
    assert!(tls("url = 'etcd://a'\ntls.ca = 'ca.pem'").unwrap());
    assert_refused(tls("url = 'rediss://a'\ntls.enabled = false"), &["tls.enabled"]);
}

#[test]
fn the_old_backend_keeps_the_namespace_but_not_the_credentials() {
    let config = with_variables(&[
        ("POLYLOCK_URL", "etcd://new"),
        ("POLYLOCK_NAMESPACE", "shop"),
        ("POLYLOCK_PASSWORD", "hunter2"),
        ("POLYLOCK_MIGRATE_FROM__URL", "redis://old"),
        ("POLYLOCK_MIGRATE_FROM__REDIS__GRACE", "30"),
    ]);
    let old = config.load().unwrap().migrate_from.unwrap();
    assert_eq!((old.namespace.as_str(), old.password), ("shop", None));
    assert_eq!(old.redis.grace, Some(Duration::from_secs(30)));
}

#[test]
fn a_child_in_another_folder_gets_the_same_config_and_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("locks.toml");
    for url in ["file:locks", "redis://app:hunter2@cache"] {
        std::fs::write(&file, format!("url = '{url}'\ntls.ca = 'ca.pem'")).unwrap();
        let parent = with_variables(&[]).file(&file).flag("lease", "1.5").load().unwrap();
        assert_eq!(parent.tls.as_ref().unwrap().ca, Some(folder.path().join("ca.pem")));
        if let Backend::File(locks) = &parent.url.backend {
            assert_eq!(*locks, folder.path().join("locks"));
        }
        assert!(!format!("{parent:?} {:?}", parent.variables()).contains("hunter2"));
        let child = Loader::new(parent.variables()).load().unwrap();
        assert_eq!((child.url, child.lease, child.tls), (parent.url, parent.lease, parent.tls));
    }
}

#[test]
fn a_child_follows_a_roll_out_that_changes_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "url = 'redis://old'").unwrap();
    let parent = with_variables(&[]).file(file.path()).load().unwrap();
    std::fs::write(&file, "url = 'zk://new'\nmigrate_from.url = 'redis://old'").unwrap();
    assert_eq!(Loader::new(parent.variables()).load().unwrap().url, "zk://new".parse().unwrap());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_escaped_credentials_come_back_whole(user in "\\PC+", password in "(?s).+") {
        let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let url: Url = format!("etcd://{}:{}@a", escape(&user), escape(&password)).parse().unwrap();
        prop_assert_eq!((url.username, url.password), (Some(user), Some(Secret::Text(password))));
    }

    #[test]
    fn a_url_that_parses_prints_as_one_that_means_the_same(
        text in "(redis|rediss\\+sentinel|redlock|etcd|zk|file):(//)?([a1:,/@%. é]|\\[::1\\]|%2F){0,12}",
    ) {
        if let Ok(url) = text.parse::<Url>() {
            prop_assert_eq!(url.to_string().parse::<Url>().unwrap().backend, url.backend);
        }
    }
}
