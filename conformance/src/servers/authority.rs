//! Certificates for secured servers.

use std::path::PathBuf;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};
use tempfile::TempDir;

use super::ServerTls;

/// A certificate authority that writes PEM files into a temporary folder.
///
/// ```
/// use polylock_conformance::servers::{Authority, Setup};
///
/// let authority = Authority::new()?;
/// let setup = Setup::default().tls(authority.server_tls(true)?);
/// let client = authority.issue("app", &[])?;
/// assert!(client.cert.exists() && authority.ca().exists());
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

/// The PEM files of a server or a client.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate.
    pub cert: PathBuf,
    /// Its key, as PKCS #8.
    pub key: PathBuf,
    /// Both in one file, as ZooKeeper reads them.
    pub bundle: PathBuf,
}

impl Authority {
    /// A new authority, which no other trusts.
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "polylock test authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let authority = Self { issuer, folder: TempDir::with_prefix("polylock-authority-")? };
        std::fs::write(authority.ca(), authority.issuer.pem())?;
        Ok(authority)
    }

    /// The authority's own certificate.
    pub fn ca(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    /// Signs a new certificate for `hosts`, which a server or a client can use.
    pub fn issue(&self, common_name: &str, hosts: &[&str]) -> Result<Identity> {
        let hosts: Vec<_> = hosts.iter().map(|&host| host.to_owned()).collect();
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate()?;
        let (cert, key) = (params.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem());

        let folder = TempDir::new_in(&self.folder)?.keep();
        let write = |name, text: &str| {
            let path = folder.join(name);
            std::fs::write(&path, text).map(|()| path)
        };
        Ok(Identity {
            cert: write("cert.pem", &cert)?,
            key: write("key.pem", &key)?,
            bundle: write("bundle.pem", &format!("{key}{cert}"))?,
        })
    }

    /// TLS for a server that is reached as `localhost` or `127.0.0.1`.
    pub fn server_tls(&self, mutual: bool) -> Result<ServerTls> {
        let identity = self.issue("server", &["localhost", "127.0.0.1"])?;
        Ok(ServerTls { ca: self.ca(), identity, mutual })
    }
}
