//! The settings that only etcd has.

use polylock_api::Address;

/// Where the cluster is. Credentials and TLS are in [`Settings`](polylock_api::Settings).
///
/// ```
/// use polylock_api::Address;
/// use polylock_etcd::EtcdOptions;
///
/// let members = ["etcd-0", "etcd-1", "etcd-2"].map(|host| Address::parse(host, 2379));
/// let options = EtcdOptions::new(members.into_iter().collect::<Result<_, _>>()?);
/// assert_eq!(options.endpoints[2].to_string(), "etcd-2:2379");
/// # Ok::<(), polylock_api::Error>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct EtcdOptions {
    /// The client addresses of one cluster's members. A client uses the first that answers.
    pub endpoints: Vec<Address>,
}

impl EtcdOptions {
    /// The options for a cluster with these members.
    pub fn new(endpoints: Vec<Address>) -> Self {
        Self { endpoints }
    }
}
