//! TLS, from the files as they are now.

use std::fmt::Display;
use std::sync::Arc;

use polylock_api::{Error, ErrorKind, Result, Tls};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription, ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

/// A connector for one connection to `host`, and the name that its certificate must carry.
pub(super) fn connector(tls: &Tls, host: &str) -> Result<(TlsConnector, ServerName<'static>)> {
    let files = tls.read()?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &files.ca {
        Some(pem) => certificates("tls.ca", pem)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    // Named, because an application may have compiled in a second provider and installed none.
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| invalid("tls", error))?
        .with_root_certificates(roots);
    let config = match &files.identity {
        Some((cert, key)) => {
            // The parser's own error may quote a line of the key.
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
                .map_err(|_| invalid("tls.key", "it holds no private key in PEM"))?;
            let config = config.with_client_auth_cert(certificates("tls.cert", cert)?, key);
            config.map_err(|error| invalid("tls.key", error))?
        }
        None => config.with_no_client_auth(),
    };
    let name = ServerName::try_from(tls.server_name.as_deref().unwrap_or(host).to_owned());
    Ok((Arc::new(config).into(), name.map_err(|error| invalid("tls.server_name", error))?))
}

/// The kind and the message of a failure in TLS. Trying again does not cure a refusal.
pub(super) fn explain(error: &rustls::Error) -> (ErrorKind, String) {
    use AlertDescription::{
        AccessDenied, BadCertificate, CertificateExpired, CertificateRequired, CertificateRevoked,
        CertificateUnknown, HandshakeFailure, UnknownCA,
    };
    match error {
        rustls::Error::InvalidCertificate(_) => {
            (ErrorKind::InvalidConfig, format!("{error}: check tls.ca and tls.server_name"))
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
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| invalid(key, "it holds no certificate in PEM"))
}

fn invalid(key: &str, why: impl Display) -> Error {
    Error::new(ErrorKind::InvalidConfig, format!("{key}: {why}"))
}
