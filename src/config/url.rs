//! The URL that chooses a backend. It lists several hosts, which general URL parsers refuse.
//!
//! No error quotes more than the scheme, since a typing slip can put a password anywhere in it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode,
};
use polylock_api::{Address, Error, Result, Secret};

use super::invalid;

pub(super) const REDIS_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const ETCD_PORT: u16 = 2379;
const ZOOKEEPER_PORT: u16 = 2181;

const SCHEMES: &str = "redis://, rediss://, redis+sentinel://, redis+cluster://, redlock://, \
                       etcd://, zookeeper://, file:// or memory://";

/// What would change the meaning of a path.
const IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#').add(b'@');

/// A backend, its servers, and any credentials. `Display` leaves the credentials out.
///
/// ```
/// let url: polylock::Url = "REDIS://app:s%40cret@[::1]/2".parse()?;
/// assert_eq!(url.to_string(), "redis://[::1]:6379/2");
/// assert_eq!(url.password.unwrap().reveal()?, "s@cret");
/// # Ok::<(), polylock::Error>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Url {
    /// Where the locks are.
    pub backend: Backend,
    /// Whether the scheme asks for TLS, as `rediss` does.
    pub tls: bool,
    /// The user before the `@`.
    pub username: Option<String>,
    /// The password before the `@`.
    pub password: Option<Secret>,
}

/// Where a [`Url`] says that the locks are.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are the parts of each URL")]
pub enum Backend {
    /// `memory://`
    Memory,
    /// `file:///dir` or `file:dir`
    File(PathBuf),
    /// `redis://server[/db]`
    Redis { server: Address, db: u32 },
    /// `redis+sentinel://sentinels/service[/db]`
    Sentinel { sentinels: Vec<Address>, service: String, db: u32 },
    /// `redis+cluster://seeds`
    Cluster { seeds: Vec<Address> },
    /// `redlock://nodes[/db]`
    Redlock { nodes: Vec<Address>, db: u32 },
    /// `etcd://members`
    Etcd { members: Vec<Address> },
    /// `zookeeper://servers[/chroot]`
    ZooKeeper { servers: Vec<Address>, chroot: Option<String> },
}

impl Url {
    /// Whether the locks exclude nobody outside this process.
    pub fn is_memory(&self) -> bool {
        self.backend == Backend::Memory
    }

    /// Like `Display`, but with the user.
    pub(super) fn without_password(&self) -> String {
        let user = self.username.as_deref().map(|user| utf8_percent_encode(user, NON_ALPHANUMERIC));
        let start = user.map_or_else(|| "://".to_owned(), |user| format!("://{user}@"));
        self.to_string().replacen("://", &start, 1)
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let no_scheme = || invalid(format!("a URL starts with {SCHEMES}"));
        let (scheme, rest) = text.trim().split_once(':').ok_or_else(no_scheme)?;
        let local = |backend| Self { backend, tls: false, username: None, password: None };
        match (scheme.to_ascii_lowercase().as_str(), rest) {
            ("file", _) => folder(rest).map(Backend::File).map(local),
            ("memory", "" | "//") => Ok(local(Backend::Memory)),
            ("memory", _) => Err(invalid("nothing follows memory://")),
            (scheme, _) => remote(scheme, rest.strip_prefix("//").ok_or_else(no_scheme)?),
        }
    }
}

fn folder(rest: &str) -> Result<PathBuf> {
    let path = match rest.strip_prefix("//localhost").or(rest.strip_prefix("//")) {
        Some(path) => Some(path).filter(|path| path.starts_with('/')),
        None => Some(rest).filter(|path| !path.is_empty() && !path.starts_with('~')),
    };
    let path =
        path.ok_or_else(|| invalid("write a folder as file:///full/path or file:relative"))?;
    decode(path).map(PathBuf::from)
}

fn remote(scheme: &str, rest: &str) -> Result<Url> {
    // At the last `@`, so that a password works even if its `@`, `/` or `,` were not escaped.
    let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (username, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    if rest.contains(['?', '#']) {
        return Err(invalid("a URL takes no ? or #: settings have keys of their own"));
    }
    let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
    let path = path.trim_end_matches('/');
    let hosts = |port| addresses(hosts, port);
    let no_path = || {
        path.is_empty().then_some(()).ok_or_else(|| invalid(format!("{scheme}:// takes no path")))
    };
    let backend = match scheme {
        "redis" | "rediss" => match <[Address; 1]>::try_from(hosts(REDIS_PORT)?) {
            Ok([server]) => Backend::Redis { server, db: database(path)? },
            Err(_) => {
                let many = "redis+sentinel://, redis+cluster:// or redlock://";
                return Err(invalid(format!("{scheme}:// takes one host: for more, use {many}")));
            }
        },
        "redis+sentinel" | "rediss+sentinel" => match path.split_once('/').unwrap_or((path, "")) {
            ("", _) => return Err(invalid("name the service: redis+sentinel://hosts/service")),
            (service, db) => {
                let (service, db) = (decode(service)?, database(db)?);
                Backend::Sentinel { sentinels: hosts(SENTINEL_PORT)?, service, db }
            }
        },
        "redis+cluster" | "rediss+cluster" => match database(path)? {
            0 => Backend::Cluster { seeds: hosts(REDIS_PORT)? },
            _ => return Err(invalid("a cluster has only database 0")),
        },
        "redlock" => Backend::Redlock { nodes: hosts(REDIS_PORT)?, db: database(path)? },
        "etcd" => no_path().and(hosts(ETCD_PORT)).map(|members| Backend::Etcd { members })?,
        "zookeeper" | "zk" => {
            let chroot = present(path)?.map(|path| format!("/{path}"));
            Backend::ZooKeeper { servers: hosts(ZOOKEEPER_PORT)?, chroot }
        }
        _ => return Err(invalid(format!("unknown scheme {scheme:?}: use {SCHEMES}"))),
    };
    let (username, password) = (present(username)?, present(password)?.map(Secret::Text));
    Ok(Url { backend, tls: scheme.starts_with("rediss"), username, password })
}

fn addresses(hosts: &str, port: u16) -> Result<Vec<Address>> {
    let hosts = hosts.trim_end_matches([',', ' ']).split(',');
    hosts.map(|host| Address::parse(host.trim(), port)).collect()
}

fn database(path: &str) -> Result<u32> {
    match path {
        "" => Ok(0),
        _ => path.parse().map_err(|_| invalid("the database in the URL is not a number")),
    }
}

fn present(text: &str) -> Result<Option<String>> {
    (!text.is_empty()).then(|| decode(text)).transpose()
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| invalid("a %-escape is not UTF-8: write % itself as %25"))
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let redis = if self.tls { "rediss" } else { "redis" };
        let path = |text: &str| utf8_percent_encode(text, IN_PATH).to_string();
        let db = |db: &u32| if *db == 0 { String::new() } else { format!("/{db}") };
        let list = Address::list;
        match &self.backend {
            Backend::Memory => f.write_str("memory://"),
            Backend::File(folder) => {
                let slashes = if folder.is_absolute() { "//" } else { "" };
                write!(f, "file:{slashes}{}", path(&folder.to_string_lossy()))
            }
            Backend::Redis { server, db: n } => write!(f, "{redis}://{server}{}", db(n)),
            Backend::Sentinel { sentinels, service, db: n } => {
                let service = path(service).replace('/', "%2F");
                write!(f, "{redis}+sentinel://{}/{service}{}", list(sentinels), db(n))
            }
            Backend::Cluster { seeds } => write!(f, "{redis}+cluster://{}", list(seeds)),
            Backend::Redlock { nodes, db: n } => write!(f, "redlock://{}{}", list(nodes), db(n)),
            Backend::Etcd { members } => write!(f, "etcd://{}", list(members)),
            Backend::ZooKeeper { servers, chroot } => {
                write!(f, "zookeeper://{}{}", list(servers), path(chroot.as_deref().unwrap_or("")))
            }
        }
    }
}
