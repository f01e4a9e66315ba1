//! Where values come from: a file, then variables, then flags.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf, absolute};

use figment::error::Kind;
use figment::providers::{Format, Toml};
use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider};
use polylock_api::{Error, Result};

use super::keys::{Keys, SETTABLE};
use super::{Config, invalid};

const DEFAULT_FILE: &str = "polylock.toml";
const FILE_VARIABLE: &str = "POLYLOCK_CONFIG";

/// Loads a [`Config`] as a command line would: a file, then variables, then flags.
///
/// ```
/// let variables = [("POLYLOCK_URL", "zk://zoo"), ("POLYLOCK_LEASE", "30")];
/// let config = polylock::config::Loader::new(variables).flag("lease", "15s").load()?;
/// assert_eq!(config.lease.as_secs(), 15);
/// # Ok::<(), polylock::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Loader {
    variables: HashMap<OsString, OsString>,
    file: Option<PathBuf>,
    defaults: Vec<(String, String)>,
    flags: Vec<(String, String)>,
}

impl Loader {
    /// A loader that sees these variables. [`Config::loader`] sees those of the process.
    pub fn new(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { variables: variables.collect(), file: None, defaults: Vec::new(), flags: Vec::new() }
    }

    /// Reads this file, which must exist, in place of the default one.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Sets a key below every other source.
    pub fn default(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.defaults.push((key.into(), value.into()));
        self
    }

    /// Sets a key, such as `lease` or `redis.grace`, above every other source.
    pub fn flag(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.flags.push((key.into(), value.into()));
        self
    }

    /// Reads and checks everything. An error names the key and where it came from.
    pub fn load(self) -> Result<Config> {
        let file = self.read_file()?;
        let mut figment = Figment::new();
        for (key, value) in &self.defaults {
            figment = figment.merge(Layer::one("the program's defaults".into(), key, value));
        }
        if let Some((path, text)) = &file {
            let origin = Metadata::named(format!("{path:?}")).source(path.as_path());
            figment = figment.merge(Layer::toml(origin, text)?);
        }
        let old_keys = SETTABLE.iter().map(|key| format!("migrate_from.{key}"));
        for key in SETTABLE.iter().map(|&key| key.to_owned()).chain(old_keys) {
            if let Some(value) = self.variable(&variable_name(&key))? {
                figment = figment.merge(Layer::one(variable_name(&key), &key, value));
            }
        }
        for (key, value) in &self.flags {
            figment = figment.merge(Layer::one(format!("--{key}"), key, value));
        }
        let mut config = extract(&figment)?;
        config.variables = self.for_children(&config, &figment, file.map(|(path, _)| path));
        Ok(config)
    }

    /// An empty variable counts as unset, since that is how templates and CI systems leave one out.
    fn variable(&self, name: &str) -> Result<Option<&str>> {
        let Some(value) = self.variables.get(std::ffi::OsStr::new(name)) else { return Ok(None) };
        let value = value.to_str().ok_or_else(|| invalid(format!("{name} is not UTF-8")))?;
        Ok(Some(value).filter(|value| !value.trim().is_empty()))
    }

    fn read_file(&self) -> Result<Option<(PathBuf, String)>> {
        let named = self.file.as_deref().or(self.variable(FILE_VARIABLE)?.map(Path::new));
        let path = named.unwrap_or(Path::new(DEFAULT_FILE));
        match std::fs::read_to_string(path).and_then(|text| Ok((absolute(path)?, text))) {
            Ok(file) => Ok(Some(file)),
            Err(error) if named.is_none() && error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(invalid(format!("cannot read {path:?}: {error}")).with_source(error)),
        }
    }

    /// What the file says is left to the file, which a roll-out may change under a running parent.
    fn for_children(
        &self,
        config: &Config,
        figment: &Figment,
        file: Option<PathBuf>,
    ) -> Vec<(String, String)> {
        let mut values = vec![
            ("namespace".to_owned(), config.namespace.to_string()),
            ("lease".to_owned(), humantime::format_duration(config.lease).to_string()),
        ];
        // A URL without its password must not hide the one that the child could read for itself.
        if config.url.password.is_none() || self.flags.iter().any(|(key, _)| key == "url") {
            values.push(("url".to_owned(), config.url.without_password()));
        }
        let mut config = config.clone();
        let paths = config.paths().into_iter().filter(|(key, _)| !key.ends_with("url"));
        values.extend(paths.filter_map(|(key, path)| Some((key, path.to_str()?.to_owned()))));

        let own = values.into_iter().filter(|(key, _)| file_of(figment, key).is_none());
        let file = file.and_then(|path| path.into_os_string().into_string().ok());
        own.map(|(key, value)| (variable_name(&key), value))
            .chain(file.map(|path| (FILE_VARIABLE.to_owned(), path)))
            .collect()
    }
}

impl std::fmt::Debug for Loader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Loader").field("file", &self.file).finish_non_exhaustive()
    }
}

pub(super) fn from_toml(text: &str) -> Result<Config> {
    extract(&Figment::from(Layer::toml(Metadata::named("the config"), text)?))
}

fn variable_name(key: &str) -> String {
    format!("POLYLOCK_{}", key.replace('.', "__").to_ascii_uppercase())
}

/// The file that a key's value came from, if it came from one.
fn file_of<'a>(figment: &'a Figment, key: &str) -> Option<&'a Path> {
    figment.find_metadata(key)?.source.as_ref()?.file_path()
}

/// A relative path in a file starts at that file, so that every process which reads it, from
/// whatever folder, means the same lock directory.
fn extract(figment: &Figment) -> Result<Config> {
    let mut config = Config::try_from(figment.extract::<Keys>().map_err(|error| explain(&error))?)?;
    for (key, path) in config.paths() {
        let folder = file_of(figment, &key).and_then(Path::parent).unwrap_or(Path::new(""));
        *path =
            absolute(folder.join(&*path)).map_err(|error| invalid(format!("{key}: {error}")))?;
    }
    Ok(config)
}

/// Figment's own message can quote a value, and does not name the variable that it came from.
fn explain(error: &figment::Error) -> Error {
    let problem = match &error.kind {
        Kind::Message(message) => message.clone(),
        Kind::UnknownField(_, []) => "unknown key: this section has none".to_owned(),
        Kind::UnknownField(_, known) => {
            format!("unknown key: the keys here are {}", known.join(", "))
        }
        Kind::InvalidType(_, expected) => format!("must be {expected}"),
        _ => "is not valid".to_owned(),
    };
    let origin = error.metadata.as_ref().map_or("the config", |from| &from.name);
    invalid(format!("{} (from {origin}): {problem}", error.path.join(".").escape_debug()))
}

/// Values from one place. All are text: figment's own sources guess types, and lose `007`.
struct Layer {
    origin: Metadata,
    values: Dict,
}

impl Layer {
    fn one(origin: String, key: &str, value: &str) -> Self {
        let values = figment::util::nest(key, value.into()).into_dict().unwrap_or_default();
        Self { origin: Metadata::named(origin), values }
    }

    fn toml(origin: Metadata, text: &str) -> Result<Self> {
        // The parser's own message shows the whole line, which may hold a password.
        let mut values: Dict = Toml::from_str(text).map_err(|error| {
            let split = error.span().and_then(|span| text.split_at_checked(span.start));
            let (before, after) = split.unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            let problem = error.message().replace('\n', ": ");
            let hint = hint(after);
            invalid(format!("{} is not TOML at line {line}: {problem} ({hint})", origin.name))
        })?;
        values.values_mut().for_each(spell_out);
        Ok(Self { origin, values })
    }
}

/// The likely cure for a file that stops being TOML where `rest` starts.
fn hint(rest: &str) -> &'static str {
    match rest.chars().next() {
        Some('`') => "leave out the ``` around it",
        Some('\r') if !rest.starts_with("\r\n") => "lines must end in LF or CRLF, not in CR alone",
        Some(space) if space.is_whitespace() && !space.is_ascii() => {
            "it has a no-break or other unusual space: type a plain one"
        }
        _ => "text must be in straight quotes, as in lease = \"10s\"",
    }
}

/// TOML has no `007`, so its whole numbers can be taken for the text that was typed.
fn spell_out(value: &mut Value) {
    if let Value::Dict(_, section) = value {
        section.values_mut().for_each(spell_out);
    } else if let Some(number) = value.to_i128() {
        *value = number.to_string().into();
    }
}

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        self.origin.clone()
    }

    fn data(&self) -> Result<Map<Profile, Dict>, figment::Error> {
        Ok(Profile::Default.collect(self.values.clone()))
    }
}
