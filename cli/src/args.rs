//! The command line's grammar. The doc comments here are its help.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand, ValueHint, value_parser};
use clap_complete::Shell;
use polylock::{Config, Error, ErrorKind, Mode, Name, Result, parse_duration};

use crate::exit::Exit;

const EXAMPLES: &str = "\
Examples:
  polylock --url file:///var/lock/shop run backup -- ./backup.sh
  polylock --url redis://cache run report --no-wait --min-hold 30s -- ./report.sh
  polylock --url etcd://a,b,c status

Settings come from polylock.toml, then POLYLOCK_* variables, then flags.
POLYLOCK_LOG=debug shows what happens.";

const EXIT_CODES: &str = "\
The command gets POLYLOCK_NAME and POLYLOCK_TOKEN. If the lock cannot be kept, its process group is
sent TERM, and then KILL before anyone else can have the lock.

Exit codes: the command's own (128+n after signal n, 126 not executable, 127 not found), or
  75 busy   69 backend unavailable   70 lock lost   77 permission denied   78 bad config   2 usage";

/// Runs commands under distributed locks on Redis, etcd, ZooKeeper or files
#[derive(Parser)]
#[command(name = "polylock", version, after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    pub action: Action,
    #[command(flatten)]
    pub source: Source,
}

/// The values stay text for the loader to check, because clap's errors would quote a password.
#[derive(clap::Args)]
#[command(next_help_heading = "Settings", about = None, long_about = None)]
pub struct Source {
    /// The backend, such as redis://host, etcd://a,b,c, zk://a,b,c or file:///dir
    #[arg(long, global = true)]
    url: Option<String>,
    /// The file to read in place of ./polylock.toml
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Keeps these locks apart from others on the same server [default: polylock]
    #[arg(long, global = true, value_name = "NAME")]
    namespace: Option<String>,
    /// How long a lock outlives a holder that has gone silent [default: 10s]
    #[arg(long, global = true, value_name = "DURATION", allow_hyphen_values = true)]
    lease: Option<String>,
}

impl Source {
    pub fn load(self) -> Result<Config> {
        let mut loader = Config::loader();
        if let Some(path) = self.config {
            loader = loader.file(path);
        }
        let flags = [("url", self.url), ("namespace", self.namespace), ("lease", self.lease)];
        for (key, value) in flags.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            loader = loader.flag(key, value);
        }
        let config = loader.load()?;
        if config.url.is_memory() || config.migrate_from.iter().any(|old| old.url.is_memory()) {
            let message = "memory:// excludes no other process: on one host, use file:///some/dir";
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        Ok(config)
    }
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a command while holding a lock
    #[command(after_help = EXIT_CODES)]
    Run(Run),
    /// Show who holds and who waits
    Status {
        /// The lock [default: every lock in use]
        #[arg(value_parser = name)]
        name: Option<Name>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Take a lock away from its holders
    Release {
        /// The lock
        #[arg(value_parser = name)]
        name: Name,
        /// Accept that the next holder may start before the present one has stopped
        #[arg(long, required = true)]
        force: bool,
    },
    /// Take a lock, and report what is unsafe or slow in this set-up
    Check,
    /// Move a live fleet from the backend under `migrate_from` to the one at `url`
    Migrate {
        #[command(subcommand)]
        action: Migrate,
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
    },
    /// Print a completion script
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
}

#[derive(Subcommand)]
pub enum Migrate {
    /// Say which step the fleet is at, and what to do next
    Status,
    /// Make every client hand out the new backend's tokens. There is no way back
    CutOver,
    /// Free the new backend for other use, after a rollback
    Abandon,
}

#[derive(clap::Args)]
pub struct Run {
    /// The lock
    #[arg(value_parser = name)]
    pub name: Name,
    /// Give up after this long [default: wait for ever]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    wait: Option<Duration>,
    /// Give up at once if the lock is busy
    #[arg(long, conflicts_with = "wait")]
    no_wait: bool,
    /// Share the lock with other readers
    #[arg(long, conflicts_with_all = ["permits", "take"])]
    read: bool,
    /// Share the lock as a semaphore of N permits
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    permits: Option<u32>,
    /// How many of the permits to take [default: 1]
    #[arg(long, value_name = "K", requires = "permits")]
    take: Option<u32>,
    /// End the command and free the lock this long after the grant
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    pub max_hold: Option<Duration>,
    /// Keep the lock at least this long, even if the command ends sooner
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    pub min_hold: Option<Duration>,
    /// The exit code if the lock is busy. With 0, nothing is printed either
    #[arg(long, value_name = "N", default_value_t = Exit::BUSY.0)]
    pub busy_exit_code: u8,
    /// The program and its arguments. No shell reads them
    #[arg(last = true, required = true, value_hint = ValueHint::CommandName)]
    pub command: Vec<OsString>,
}

impl Run {
    pub fn mode(&self) -> Mode {
        match self.permits {
            Some(of) => Mode::Permits { take: self.take.unwrap_or(1), of },
            None if self.read => Mode::Shared,
            None => Mode::Exclusive,
        }
    }

    /// How long to wait, unless for ever.
    pub fn patience(&self) -> Option<Duration> {
        self.no_wait.then_some(Duration::ZERO).or(self.wait)
    }

    /// Refuses values that cannot go together.
    pub fn validate(&self) -> Result<()> {
        polylock::Request::new(self.name.clone(), self.mode())?;
        let problem = match self.max_hold {
            Some(Duration::ZERO) => "--max-hold must be above zero",
            Some(_) if self.min_hold > self.max_hold => "--min-hold is longer than --max-hold",
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::InvalidRequest, problem))
    }
}

fn name(text: &str) -> Result<Name> {
    Name::new(text)
}
