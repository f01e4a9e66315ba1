//! The binary: what it leaves behind, and what it tells.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use polylock_conformance::servers::{Redis, Setup, Topology, eventually};
use rustix::process::{Pid, Signal, kill_process_group};

fn tool(args: &str, folder: &Path) -> Command {
    let binary = std::env::var_os("CARGO_BIN_EXE_polylock-conformance").expect("cargo runs this");
    let mut command = Command::new(binary);
    command.args(args.split(' ')).current_dir(folder).env("TMPDIR", folder);
    command
}

fn server_folders(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder)?.flatten();
    let ours =
        entries.filter(|it| it.file_name().to_string_lossy().starts_with("polylock-server-"));
    Ok(ours.map(|entry| entry.path()).collect())
}

fn redis_port(folder: &Path) -> Option<u16> {
    let config = std::fs::read_to_string(folder.join("redis.conf")).ok()?;
    config.lines().find_map(|line| line.strip_prefix("port ")?.parse().ok())
}

#[test]
fn no_server_and_no_folder_outlives_the_tool() -> Result<()> {
    // A terminal sends Ctrl-C to the whole group.
    for signal in [Signal::INT, Signal::KILL] {
        let folder = tempfile::tempdir()?;
        let mut run = tool("run --target redis,file --scenario live-holder", folder.path());
        let mut run = run.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let connected = eventually("both targets are up", || {
            let folders = server_folders(folder.path())?;
            ensure!(folders.len() == 2);
            let port = folders.iter().find_map(|it| redis_port(it)).context("no port yet")?;
            Ok(TcpStream::connect(("127.0.0.1", port))?)
        });
        kill_process_group(Pid::from_child(&run), signal)?;
        assert!(!run.wait()?.success());

        let connection = connected?;
        connection.set_nonblocking(true)?;
        eventually("all is gone", || {
            let hung_up = connection
                .peek(&mut [0])
                .map_or_else(|it| it.kind() != std::io::ErrorKind::WouldBlock, |read| read == 0);
            ensure!(hung_up, "Redis still runs");
            ensure!(server_folders(folder.path())?.is_empty(), "a folder is left");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_missing_server_fails_the_run_and_says_what_to_install() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut run = tool("run --target redis --scenario live-holder --html page", folder.path());
    let output = run.env("POLYLOCK_TEST_REDIS_SERVER", folder.path().join("absent")).output()?;
    assert_eq!(output.status.code(), Some(1));
    assert!(std::fs::read_to_string(folder.path().join("page"))?.contains("install Redis"));
    assert_eq!(server_folders(folder.path())?, [] as [PathBuf; 0]);
    Ok(())
}

#[test]
fn a_comparison_shows_no_password() -> Result<()> {
    let redis = Redis::start(&Setup::default().config(["requirepass other"]))?;
    let address = redis.addresses()[0];
    for (url, code) in [(format!("redis://app:sesame@{address}"), 1), ("x://a:sesame@b".into(), 2)]
    {
        let folder = tempfile::tempdir()?;
        let mut compare = tool(&format!("compare --url {url} --html a --json b"), folder.path());
        let output = compare.env("RUST_LOG", "trace").output()?;
        let files = ["a", "b"].map(|it| std::fs::read(folder.path().join(it)).unwrap_or_default());
        assert_eq!(output.status.code(), Some(code));
        for text in files.iter().chain([&output.stdout, &output.stderr]) {
            let text = String::from_utf8_lossy(text);
            assert!(!text.contains("sesame"), "{text}");
            assert_eq!(text.contains(&address.to_string()), code == 1, "{text}");
        }
    }
    Ok(())
}
