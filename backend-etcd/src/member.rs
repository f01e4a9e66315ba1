//! Connects to one member, with the credentials as they are now.

use std::time::Duration;

use etcd_client::{
    Certificate, Client, ConnectOptions, Identity, KvClient, ResponseHeader, TlsOptions,
    WatchClient,
};
use polylock_api::{Address, Result, Settings, Tls};

use crate::error::{AUTH_DISABLED, Failure, malformed, says, suspect_tls};
use crate::layout::Keys;

/// etcd hashes a password slowly on purpose, however short the lease is.
const LOG_IN: Duration = Duration::from_secs(3);

/// A channel to one member. The client library's own balancer would keep sending to dead ones.
pub(crate) struct Member {
    pub client: Client,
}

impl Member {
    /// Returns once the member has answered a linearizable read, as it can only within a majority.
    pub async fn dial(address: &Address, settings: &Settings) -> Result<Self, Failure> {
        let client = within(LOG_IN, log_in(address, settings)).await.map_err(suspect_tls)?;
        let member = Self { client };
        let key = Keys::new(&settings.namespace).format();
        let read = async { Ok(member.kv().get(key, None).await?) };
        within(settings.patience(), read).await.map_err(suspect_tls)?;
        Ok(member)
    }

    pub fn kv(&self) -> KvClient {
        self.client.kv_client().max_decoding_message_size(usize::MAX)
    }

    pub fn watches(&self) -> WatchClient {
        self.client.watch_client().max_decoding_message_size(usize::MAX)
    }
}

/// Gives up on a member that takes longer than `patience`.
pub(crate) async fn within<T>(
    patience: Duration,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let silent = |_| Err(Failure::unavailable(format!("no answer within {patience:?}")));
    tokio::time::timeout(patience, call).await.unwrap_or_else(silent)
}

/// The header that every answer has.
pub(crate) fn header(header: Option<&ResponseHeader>) -> Result<&ResponseHeader> {
    header.ok_or_else(malformed)
}

async fn log_in(address: &Address, settings: &Settings) -> Result<Client, Failure> {
    // A member without a leader then refuses calls and ends watches, where it would go silent.
    let mut options = ConnectOptions::new().with_require_leader(true);
    if let Some(tls) = &settings.tls {
        options = options.with_tls(tls_options(address, tls)?);
    }
    let endpoint = [address.to_string()];
    if let (Some(user), Some(password)) = (&settings.username, &settings.password) {
        let options = options.clone().with_user(user, password.reveal()?);
        match Client::connect(&endpoint, Some(options)).await {
            // Clients get their credentials first, and then the operator turns auth on.
            Err(error) if says(&error, AUTH_DISABLED) => {}
            client => return Ok(client?),
        }
    }
    Ok(Client::connect(&endpoint, Some(options)).await?)
}

fn tls_options(address: &Address, tls: &Tls) -> Result<TlsOptions> {
    // This fails only if the process has chosen a provider already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let files = tls.read()?;
    let options = TlsOptions::new().domain_name(tls.server_name.as_ref().unwrap_or(&address.host));
    let options = match files.ca {
        Some(ca) => options.ca_certificate(Certificate::from_pem(ca)),
        None => options.with_native_roots(),
    };
    Ok(match files.identity {
        Some((cert, key)) => options.identity(Identity::from_pem(cert, key)),
        None => options,
    })
}
