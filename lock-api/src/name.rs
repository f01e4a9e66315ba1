//! Lock names and their stored spelling.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Serialize;

use crate::{Error, ErrorKind, Result, limits};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b':');

/// The name of a lock or a namespace: any UTF-8 of 1 to 256 bytes. Cheap to clone.
///
/// ```
/// use polylock_api::Name;
///
/// let name = Name::new("order:1001/α")?;
/// assert_eq!(name.encoded(), "order:1001%2F%CE%B1");
/// assert_eq!(Name::decode("order:1001%2F%CE%B1"), Some(name));
/// # Ok::<(), polylock_api::Error>(())
/// ```
#[derive(Clone, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Name(Arc<str>);

impl Name {
    /// Fails with [`ErrorKind::InvalidName`] if `name` is empty or too long.
    pub fn new(name: impl AsRef<str>) -> Result<Self> {
        let name = name.as_ref();
        if (1..=limits::NAME_BYTES).contains(&name.len()) {
            return Ok(Self(name.into()));
        }
        let (most, found) = (limits::NAME_BYTES, name.len());
        let message = format!("a name takes 1 to {most} bytes, and this one has {found}");
        Err(Error::new(ErrorKind::InvalidName, message))
    }

    pub(crate) fn default_namespace() -> Self {
        Self("polylock".into())
    }

    /// The name as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name as stores spell it: letters, digits and `-_:` stay, other bytes become `%XX`.
    ///
    /// A store may therefore use any other character to mark what is not a name.
    pub fn encoded(&self) -> Cow<'_, str> {
        Self::encode_prefix(self)
    }

    /// What [`encoded`](Self::encoded) starts with for every name that starts with `prefix`.
    pub fn encode_prefix(prefix: &str) -> Cow<'_, str> {
        utf8_percent_encode(prefix, ESCAPED).into()
    }

    /// The name that [`encoded`](Self::encoded) spells exactly so, if there is one.
    pub fn decode(encoded: &str) -> Option<Self> {
        let name = Self::new(percent_decode_str(encoded).decode_utf8().ok()?).ok()?;
        (name.encoded() == encoded).then_some(name)
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
