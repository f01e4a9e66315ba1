//! A running target.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use polylock::Config;
use polylock_api::{DistributedLock, Name, Settings};

use super::client::{self, ClientConfig, RedisSection};
use super::deployment::Deployment;
use super::memory::{self, Plug, Stores};
use super::{Options, Target};
use crate::proxy::Proxies;
use crate::servers::{Folder, Server, Topology};
use crate::{Fault, LinkFault, Linked, Subject};

/// An election takes up to 3 s, and a ZooKeeper holder counts from its heartbeat before last.
const ELECTION_LEASE: Duration = Duration::from_secs(10);

const LINK_FAULTS: &[LinkFault] = &[
    LinkFault::Reset,
    LinkFault::Silence,
    LinkFault::DropRequests,
    LinkFault::DropReplies,
    LinkFault::HoldRequests,
    LinkFault::HoldReplies,
    LinkFault::Delay,
];

/// What [`Target::start`] gives: the servers, and the [`Subject`] that they are.
#[derive(Clone, Debug)]
pub struct Testbed {
    target: Target,
    version: String,
    faults: Vec<Fault>,
    grace: Option<Duration>,
    ground: Arc<Ground>,
}

/// Where the locks are kept.
#[derive(Debug)]
enum Ground {
    Memory(Stores),
    File(Folder),
    Servers { deployment: Arc<Deployment>, distance: Option<Proxies> },
}

impl Testbed {
    pub(super) fn start(target: Target, options: Options) -> Result<Self> {
        let own = concat!("polylock ", env!("CARGO_PKG_VERSION")).to_owned();
        let (version, ground) = match Deployment::start(target, options)?.map(Arc::new) {
            Some(deployment) => {
                let distance = (!options.round_trip.is_zero())
                    .then(|| Proxies::to(&deployment.topology().addresses()))
                    .transpose()?
                    .inspect(|proxies| proxies.set_delay(options.round_trip / 2));
                (deployment.topology().version()?, Ground::Servers { deployment, distance })
            }
            None if target == Target::File => (own, Ground::File(Folder::new()?)),
            None => (own, Ground::Memory(Stores::default())),
        };
        let faults = target.faults(options);
        Ok(Self { target, version, faults, grace: None, ground: Arc::new(ground) })
    }

    /// Which target this is.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The server and its version, such as `etcd 3.4.23`. Ours, where there is no server.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The servers, unless the target has none. Its calls block, and its URL needs no password.
    pub fn topology(&self) -> Option<Arc<dyn Topology>> {
        self.deployment().ok().map(|deployment| deployment.topology())
    }

    /// Where clients reach each server, [`Options::round_trip`] away.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        match &*self.ground {
            Ground::Servers { distance: Some(proxies), .. } => proxies.addresses(),
            Ground::Servers { deployment, .. } => deployment.topology().addresses(),
            Ground::Memory(_) | Ground::File(_) => Vec::new(),
        }
    }

    /// The URL that leads to [`addresses`](Self::addresses).
    pub fn url(&self) -> String {
        self.url_via(&self.addresses())
    }

    /// The address of the server that leads `name` at this moment.
    pub async fn leader(&self, settings: &Settings, name: &Name) -> Result<SocketAddr> {
        let (namespace, name) = (settings.namespace.clone(), name.clone());
        self.on_deployment(move |deployment| deployment.leader_address(&namespace, &name)).await
    }

    /// The same servers, for clients with this `redis.grace` in place of their lease.
    pub fn with_grace(&self, grace: Duration) -> Arc<Self> {
        Arc::new(Self { grace: Some(grace), ..self.clone() })
    }

    fn url_via(&self, addresses: &[SocketAddr]) -> String {
        match &*self.ground {
            Ground::Memory(_) => "memory://".into(),
            Ground::File(folder) => {
                let mut url: polylock::Url = "file:.".parse().expect("this is a file URL");
                url.backend = polylock::config::Backend::File(folder.path().into());
                url.to_string()
            }
            Ground::Servers { deployment, .. } => deployment.topology().url_via(addresses),
        }
    }

    fn config_via(&self, addresses: &[SocketAddr], settings: &Settings) -> String {
        let announces = matches!(self.target, Target::RedisSentinel | Target::RedisCluster);
        let announced: Vec<_> = match self.topology() {
            Some(servers) if announces => servers.members().iter().map(Server::announced).collect(),
            _ => Vec::new(),
        };
        let redis = self.target.is_redis().then(|| RedisSection {
            grace: self.grace.unwrap_or(self.lease().max(settings.lease)),
            address_map: announced.into_iter().zip(addresses.iter().copied()).collect(),
        });
        ClientConfig { url: self.url_via(addresses), settings, redis }.to_string()
    }

    fn deployment(&self) -> Result<&Arc<Deployment>> {
        match &*self.ground {
            Ground::Servers { deployment, .. } => Ok(deployment),
            Ground::Memory(_) | Ground::File(_) => bail!("{} has no servers", self.target),
        }
    }

    async fn on_deployment<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Deployment) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let deployment = self.deployment()?.clone();
        tokio::task::spawn_blocking(move || work(&deployment)).await.context("the harness broke")?
    }
}

#[async_trait]
impl Subject for Testbed {
    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn DistributedLock>> {
        if let Ground::Memory(stores) = &*self.ground {
            return Ok(Arc::new(stores.client(settings).await?));
        }
        client::connect(&Config::from_toml(&self.config_via(&self.addresses(), settings))?).await
    }

    fn lease(&self) -> Duration {
        Duration::from_secs(if self.deployment().is_ok() { 2 } else { 1 })
    }

    fn version(&self) -> Option<String> {
        Some(self.version.clone())
    }

    fn election_lease(&self) -> Option<Duration> {
        let elects = matches!(self.target, Target::Etcd | Target::Zookeeper)
            && self.faults.contains(&Fault::KillLeader);
        elects.then_some(ELECTION_LEASE)
    }

    fn link_faults(&self) -> &[LinkFault] {
        match &*self.ground {
            Ground::Memory(_) => memory::LINK_FAULTS,
            Ground::File(_) => &[],
            Ground::Servers { .. } => LINK_FAULTS,
        }
    }

    async fn connect_linked(
        &self,
        settings: &Settings,
    ) -> Result<Linked<Arc<dyn DistributedLock>>> {
        if let Ground::Memory(stores) = &*self.ground {
            let client = stores.client(settings).await?;
            return Ok(Linked { link: Arc::new(Plug::of(&client)), client: Arc::new(client) });
        }
        let Linked { client: text, link } = self.config_linked(settings).await?;
        Ok(Linked { client: client::connect(&Config::from_toml(&text)?).await?, link })
    }

    fn config(&self, settings: &Settings) -> Option<String> {
        (self.target != Target::Memory).then(|| self.config_via(&self.addresses(), settings))
    }

    async fn config_linked(&self, settings: &Settings) -> Result<Linked<String>> {
        self.deployment()?;
        let proxies = Proxies::to(&self.addresses())?;
        let client = self.config_via(&proxies.addresses(), settings);
        Ok(Linked { client, link: Arc::new(proxies) })
    }

    fn faults(&self) -> &[Fault] {
        &self.faults
    }

    async fn inject(&self, fault: Fault, settings: &Settings, name: &Name) -> Result<()> {
        ensure!(self.faults.contains(&fault), "{} cannot suffer {fault:?}", self.target);
        let (namespace, name) = (settings.namespace.clone(), name.clone());
        self.on_deployment(move |deployment| deployment.inject(fault, &namespace, &name)).await
    }

    fn shard(&self, settings: &Settings, name: &Name) -> usize {
        self.deployment()
            .and_then(|deployment| deployment.slot(&settings.namespace, name))
            .map_or(0, usize::from)
    }

    async fn requests(&self) -> Result<u64> {
        self.on_deployment(Deployment::requests).await
    }

    async fn heal(&self) -> Result<()> {
        if self.deployment().is_ok() { self.on_deployment(Deployment::heal).await } else { Ok(()) }
    }
}
