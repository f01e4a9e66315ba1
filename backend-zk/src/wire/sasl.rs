//! The client's side of DIGEST-MD5 (RFC 2831), for authentication only.

use polylock_api::store::SessionId;
use polylock_api::{Error, ErrorKind, Result};

/// The service and the host that every ZooKeeper server goes by.
const URI: &str = "zookeeper/zk-sasl-md5";

/// The answer to a challenge, and what a server that knows the password says to it.
pub(super) struct Exchange {
    pub response: String,
    proof: String,
}

impl Exchange {
    pub fn new(challenge: &str, user: &str, password: &str) -> Result<Self> {
        let cnonce = format!("{}{}", SessionId::random(), SessionId::random());
        Self::with(challenge, user, password, URI, &cnonce).ok_or_else(|| {
            let message = "the server does not offer SASL with DIGEST-MD5: check zookeeper.auth";
            Error::new(ErrorKind::PermissionDenied, message)
        })
    }

    pub fn with(
        challenge: &str,
        user: &str,
        password: &str,
        uri: &str,
        cnonce: &str,
    ) -> Option<Self> {
        let (realm, nonce) = (field(challenge, "realm")?, field(challenge, "nonce")?);
        let secret = md5::compute([user, realm, password].map(narrowed).join(&b':'));
        let key = md5::compute([&secret.0, nonce.as_bytes(), cnonce.as_bytes()].join(&b':'));
        let sign = |method: &str| {
            let target = md5::compute(format!("{method}:{uri}"));
            let signed = format!("{key:x}:{nonce}:00000001:{cnonce}:auth:{target:x}");
            format!("{:x}", md5::compute(signed))
        };
        let (user, signature) =
            (user.replace('\\', r"\\").replace('"', "\\\""), sign("AUTHENTICATE"));
        let response = format!(
            "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc=00000001,\
             cnonce=\"{cnonce}\",digest-uri=\"{uri}\",response={signature},qop=auth"
        );
        Some(Self { response, proof: sign("") })
    }

    pub fn verify(&self, reply: &str) -> Result<()> {
        if field(reply, "rspauth") == Some(&self.proof) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::PermissionDenied, "the server refused the user name or password"))
    }
}

fn field<'a>(message: &'a str, key: &str) -> Option<&'a str> {
    let mut fields = message.split(',').filter_map(|field| field.split_once('='));
    fields.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim_matches('"'))
}

/// The RFC hashes a text as Latin-1 if it can be written so, and otherwise as UTF-8.
fn narrowed(text: &str) -> Vec<u8> {
    text.chars().map(u8::try_from).collect::<Result<_, _>>().unwrap_or_else(|_| text.into())
}
