//! TLS, always with the same crypto provider, whichever others the application compiles in.

use std::fmt::Display;
use std::sync::Arc;

use polylock_api::{Result, Tls};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::error::invalid;

/// Reads the files as they are now. It blocks.
pub(super) fn connector(tls: &Tls) -> Result<TlsConnector> {
    let files = tls.read()?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &files.ca {
        Some(ca) => certificates("tls.ca", ca)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err(invalid("there is no authority to trust: set tls.ca to a PEM certificate"));
    }
    let unusable = |error: &dyn Display| invalid(format!("cannot set up TLS: {error}"));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(&error))?
        .with_root_certificates(roots);
    let config = match &files.identity {
        None => builder.with_no_client_auth(),
        Some((cert, key)) => {
            // The parser's own error can quote a line of the key.
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
                .map_err(|_| invalid("tls.key holds no PEM private key"))?;
            let chain = certificates("tls.cert", cert)?;
            builder.with_client_auth_cert(chain, key).map_err(|error| unusable(&error))?
        }
    };
    Ok(Arc::new(config).into())
}

fn certificates(setting: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    all.filter(|all| !all.is_empty())
        .ok_or_else(|| invalid(format!("{setting} holds no PEM certificate")))
}
