//! How servers differ from the usual ones.

use std::path::PathBuf;

use super::Identity;

/// Options for every member of a topology. The default is a plain server that starts quickly.
///
/// ```
/// use polylock_conformance::servers::Setup;
///
/// let secured = Setup::default()
///     .config(["requirepass sesame", "masterauth sesame"])
///     .login("default", "sesame");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub(super) config: Vec<String>,
    pub(super) sentinel_config: Vec<String>,
    pub(super) jvm: Vec<String>,
    pub(super) login: Option<(String, String)>,
    pub(super) tls: Option<ServerTls>,
    pub(super) stock: bool,
    pub(super) partitionable: bool,
}

/// What a server needs to speak TLS to its clients.
#[derive(Clone, Debug)]
pub struct ServerTls {
    /// The authority that signed the server's certificate, and its clients'.
    pub ca: PathBuf,
    /// The server's certificate and key.
    pub identity: Identity,
    /// Whether clients must show a certificate.
    pub mutual: bool,
}

impl Setup {
    /// Adds lines to `redis.conf` or `zoo.cfg`, or flags to etcd. They override the usual ones.
    #[must_use]
    pub fn config(mut self, lines: impl IntoIterator<Item: Into<String>>) -> Self {
        self.config.extend(lines.into_iter().map(Into::into));
        self
    }

    /// Adds lines to each sentinel's configuration.
    #[must_use]
    pub fn sentinel_config(mut self, lines: impl IntoIterator<Item: Into<String>>) -> Self {
        self.sentinel_config.extend(lines.into_iter().map(Into::into));
        self
    }

    /// Adds flags, such as `-Dname=value`, to ZooKeeper's JVM.
    #[must_use]
    pub fn jvm(mut self, flags: impl IntoIterator<Item: Into<String>>) -> Self {
        self.jvm.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Whom [`Server::redis`](super::Server::redis) logs in as. It does not create the user.
    #[must_use]
    pub fn login(mut self, user: &str, password: &str) -> Self {
        self.login = Some((user.to_owned(), password.to_owned()));
        self
    }

    /// Makes [`Server::address`](super::Server::address) speak TLS. A second, plain port stays
    /// open for raw commands.
    #[must_use]
    pub fn tls(mut self, tls: ServerTls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Keeps the server's own durability and JVM flags, as a benchmark must.
    #[must_use]
    pub fn stock(mut self) -> Self {
        self.stock = true;
        self
    }

    /// Has the members reach each other through proxies, which
    /// [`Topology::isolate`](super::Topology::isolate) needs. Linux only.
    #[must_use]
    pub fn partitionable(mut self) -> Self {
        self.partitionable = true;
        self
    }
}
