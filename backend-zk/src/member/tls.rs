//! TLS, from the files as they are now.

use std::fmt::Display;

use polylock_api::{Error, ErrorKind, Result, Tls};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription, ClientConfig, ClientConnection, RootCertStore};
use zookeeper_client::TlsOptions;

/// The text of the files, in PEM.
pub(super) struct Material {
    ca: String,
    identity: Option<(String, String)>,
}

impl Material {
    pub fn read(tls: &Tls) -> Result<Self> {
        // The client builds on the process's provider, and panics if an application has compiled in
        // two and installed neither.
        let _ = default_provider().install_default();
        let files = tls.read()?;
        let system = || std::fs::read_to_string(openssl_probe::probe().cert_file?).ok();
        let none = || invalid("tls.ca", "it is not set, and the system has no file of authorities");
        Ok(Self { ca: files.ca.or_else(system).ok_or_else(none)?, identity: files.identity })
    }

    /// For the client.
    pub fn options(&self) -> Result<TlsOptions> {
        // The client would not say which file is at fault, and may quote a line of the key.
        self.config()?;
        let options = TlsOptions::new().with_pem_ca(&self.ca).map_err(|_| empty("tls.ca"))?;
        let Some((cert, key)) = &self.identity else { return Ok(options) };
        options.with_pem_identity(cert, key).map_err(|_| no_key())
    }

    /// For a connection that is made without the client.
    pub fn session(&self, name: ServerName<'static>) -> Result<ClientConnection> {
        ClientConnection::new(self.config()?.into(), name).map_err(|error| invalid("tls", error))
    }

    fn config(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates("tls.ca", &self.ca)?);
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid("tls", error))?
            .with_root_certificates(roots);
        let Some((cert, key)) = &self.identity else { return Ok(config.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| no_key())?;
        let config = config.with_client_auth_cert(certificates("tls.cert", cert)?, key);
        config.map_err(|error| invalid("tls.key", error))
    }
}

/// The name that the certificate of `host` must carry. The client verifies the host that it
/// connects to and no other name, and panics on a host that no certificate could carry.
pub(super) fn name(tls: &Tls, host: &str) -> Result<ServerName<'static>> {
    if tls.server_name.as_ref().is_some_and(|name| !name.eq_ignore_ascii_case(host)) {
        let why = "on ZooKeeper a certificate is verified against the host in the URL: list the \
                   members by names that their certificates carry";
        return Err(invalid("tls.server_name", why));
    }
    ServerName::try_from(host.to_owned())
        .map_err(|_| invalid("url", format!("no certificate can carry the name {host:?}")))
}

/// The kind and the message of a failure in TLS. Trying again does not cure a refusal.
pub(super) fn explain(error: &rustls::Error) -> (ErrorKind, String) {
    use AlertDescription::{
        AccessDenied, BadCertificate, CertificateExpired, CertificateRequired, CertificateRevoked,
        CertificateUnknown, HandshakeFailure, UnknownCA,
    };
    match error {
        rustls::Error::InvalidCertificate(_) => {
            (ErrorKind::InvalidConfig, format!("{error}: check tls.ca and the host in the URL"))
        }
        rustls::Error::AlertReceived(
            AccessDenied | BadCertificate | CertificateExpired | CertificateRequired
            | CertificateRevoked | CertificateUnknown | HandshakeFailure | UnknownCA,
        ) => {
            let message = format!("the server refused this client ({error}): check tls.cert");
            (ErrorKind::PermissionDenied, message)
        }
        _ => (ErrorKind::Unavailable, format!("TLS failed: {error}")),
    }
}

fn certificates(key: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| empty(key))
}

fn empty(key: &str) -> Error {
    invalid(key, "it holds no certificate in PEM")
}

fn no_key() -> Error {
    invalid("tls.key", "it holds no private key in PEM")
}

fn invalid(key: &str, why: impl Display) -> Error {
    Error::new(ErrorKind::InvalidConfig, format!("{key}: {why}"))
}
