//! The settings that only ZooKeeper has.

use polylock_api::Address;

/// Where the ensemble is, and how to log in to it.
///
/// ```
/// use polylock_api::Address;
/// use polylock_zk::{Auth, ZkOptions};
///
/// let servers = [Address::parse("zk1", 2181)?, Address::parse("zk2", 2181)?];
/// let options =
///     ZkOptions { chroot: Some("/shop".into()), auth: Auth::Sasl, ..ZkOptions::new(servers) };
/// # Ok::<(), polylock_api::Error>(())
/// ```
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct ZkOptions {
    /// The members to use. A session moves among them as they fail.
    pub servers: Vec<Address>,
    /// The path under which the namespace is kept, such as `/shop`. It is created if missing.
    pub chroot: Option<String>,
    /// How the user name and password in the settings are presented, if there are any.
    pub auth: Auth,
}

impl ZkOptions {
    /// These servers, with no chroot.
    pub fn new(servers: impl IntoIterator<Item = Address>) -> Self {
        Self { servers: servers.into_iter().collect(), ..Self::default() }
    }
}

/// A way to log in. With either, only that user has rights on the nodes that polylock creates.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Auth {
    /// The `digest` scheme, which sends the password as it is. Use it with TLS.
    #[default]
    Digest,
    /// SASL with DIGEST-MD5, against the users in the server's JAAS file.
    Sasl,
}
