//! Reading one value as people write it. No error here quotes a value that may be a secret.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use polylock_api::{Address, Name, Result, Secret, Settings};
use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::{Url, ZkAuth, invalid};

/// Reads `10` as seconds, and `250ms`, `10s` or `1m 30s` as they say.
///
/// ```
/// assert_eq!(polylock::parse_duration("1m 30s")?, polylock::parse_duration("90")?);
/// # Ok::<(), polylock::Error>(())
/// ```
pub fn parse_duration(text: &str) -> Result<Duration> {
    let text = text.trim();
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.ok_or_else(|| invalid(format!("{text:?} is not a duration such as 10s or 1m 30s")))
}

/// A value that is read from its text.
pub(super) trait FromText: Sized {
    /// Whether a number or a boolean may stand for its text. Not where the spelling matters: some
    /// sources turn `007` into 7, and a namespace read that way would exclude nobody.
    const ANY_SCALAR: bool = false;

    fn from_text(text: &str) -> Result<Self>;
}

/// Deserializes `T` from its text.
pub(super) struct Text<T>(pub T);

impl<'de, T: FromText> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor(PhantomData)).map(Self)
    }
}

struct TextVisitor<T>(PhantomData<T>);

impl<T: FromText> TextVisitor<T> {
    fn scalar<E: de::Error>(self, value: impl ToString) -> Result<T, E> {
        match T::ANY_SCALAR {
            true => self.visit_str(&value.to_string()),
            false => Err(E::custom("must be text, so put it in quotes")),
        }
    }
}

impl<T: FromText> Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::from_text(text).map_err(|error| E::custom(error.message()))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.scalar(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        self.scalar(value)
    }
}

impl FromText for String {
    fn from_text(text: &str) -> Result<Self> {
        Ok(text.trim().to_owned())
    }
}

impl FromText for Secret {
    fn from_text(text: &str) -> Result<Self> {
        Ok(Self::Text(text.trim_end_matches(['\r', '\n']).to_owned()))
    }
}

impl FromText for PathBuf {
    fn from_text(text: &str) -> Result<Self> {
        Ok(text.trim().into())
    }
}

impl FromText for Name {
    fn from_text(text: &str) -> Result<Self> {
        Self::new(text.trim())
    }
}

impl FromText for Url {
    fn from_text(text: &str) -> Result<Self> {
        text.parse()
    }
}

impl FromText for Address {
    fn from_text(text: &str) -> Result<Self> {
        Self::parse(text.trim(), super::url::REDIS_PORT)
    }
}

impl FromText for ZkAuth {
    fn from_text(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "digest" => Ok(Self::Digest),
            "sasl" => Ok(Self::Sasl),
            _ => Err(invalid("must be digest or sasl")),
        }
    }
}

impl FromText for Duration {
    const ANY_SCALAR: bool = true;

    fn from_text(text: &str) -> Result<Self> {
        parse_duration(text)
    }
}

/// A duration within the limits of a lease.
pub(super) struct Lease(pub Duration);

impl FromText for Lease {
    const ANY_SCALAR: bool = true;

    fn from_text(text: &str) -> Result<Self> {
        let lease = parse_duration(text)?;
        Settings { lease, ..Settings::default() }.validate().map(|()| Self(lease))
    }
}

impl FromText for u32 {
    const ANY_SCALAR: bool = true;

    fn from_text(text: &str) -> Result<Self> {
        text.trim().parse().map_err(|_| invalid(format!("{text:?} is not a count")))
    }
}

impl FromText for bool {
    const ANY_SCALAR: bool = true;

    fn from_text(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(invalid(format!("{text:?} is neither true nor false"))),
        }
    }
}
