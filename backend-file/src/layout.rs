//! The stored layout, format 1.
//!
//! ```text
//! <dir>/<key of the namespace>/
//!     position        "<format> <last position>", and the lock that writers take turns on
//!     record          the text of `Admin::record`
//!     draft           the next version of some file, until it is renamed into place
//!     queues/<key>    the encoded name, then "<session> <serial> <position> <claim>" per ticket
//!     leases/<id>     the session's deadline twice, then its client; locked while its process lives
//!     bells/<id>      a FIFO that carries the keys of queues which the session should read
//! ```

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use polylock_api::Name;
use polylock_api::store::SessionId;
use sha2::{Digest, Sha256};

use crate::error::if_present;

pub(crate) const POSITION: &str = "position";
pub(crate) const RECORD: &str = "record";
pub(crate) const DRAFT: &str = "draft";
pub(crate) const QUEUES: &str = "queues";
pub(crate) const LEASES: &str = "leases";
pub(crate) const BELLS: &str = "bells";

/// Stands for a name in a path: the first half of its SHA-256, in hex. The name itself may be too
/// long for a file's, or differ from another only by case.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Key(pub u128);

impl Key {
    pub fn of(name: &Name) -> Self {
        let digest = Sha256::digest(name.as_bytes());
        Self(u128::from_be_bytes(std::array::from_fn(|index| digest[index])))
    }

    fn file_name(self) -> String {
        format!("{:032x}", self.0)
    }
}

/// The directory of one namespace.
#[derive(Debug)]
pub(crate) struct Directory {
    pub path: PathBuf,
    /// Of the directory that the user named. Everything inside takes after it.
    mode: u32,
    owner: u32,
    group: u32,
}

impl Directory {
    /// Finds the namespace under `root`, or lays it out with `position` as that file's text.
    pub fn establish(root: &Path, namespace: &Name, position: &str) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        let (path, metadata) = (root.join(Key::of(namespace).file_name()), root.metadata()?);
        // Only those who may write get any right, since even a reader could take the writers' lock.
        let mode = 0o700 | ((metadata.mode() & 0o022) / 2 * 7);
        let directory = Self { path, mode, owner: metadata.uid(), group: metadata.gid() };
        if !directory.path.try_exists()? {
            // Built aside, so that nobody meets half of it.
            let aside = root.join(format!("new-{}", SessionId::random()));
            let built = directory.lay_out(&aside, position);
            if let Err(error) = built.and_then(|()| fs::rename(&aside, &directory.path)) {
                if_present(fs::remove_dir_all(&aside))?;
                directory.path.metadata().or(Err(error))?;
            }
            File::open(root)?.sync_all()?;
        }
        Ok(directory)
    }

    fn lay_out(&self, path: &Path, position: &str) -> io::Result<()> {
        for folder in [path.to_owned(), path.join(QUEUES), path.join(LEASES), path.join(BELLS)] {
            fs::create_dir(&folder)?;
            self.share(&open(&folder, false)?, 0o777)?;
        }
        self.create(&path.join(POSITION), position)?.sync_all()?;
        File::open(path)?.sync_all()
    }

    pub fn queue(&self, key: Key) -> PathBuf {
        self.path.join(QUEUES).join(key.file_name())
    }

    pub fn lease(&self, session: SessionId) -> PathBuf {
        self.path.join(LEASES).join(session.to_string())
    }

    pub fn bell(&self, session: SessionId) -> PathBuf {
        self.path.join(BELLS).join(session.to_string())
    }

    pub fn keys(&self) -> io::Result<Vec<Key>> {
        self.list(QUEUES, |name| u128::from_str_radix(name, 16).ok().map(Key))
    }

    /// Every session that has not been cleared away. Its bell is made first and removed last.
    pub fn sessions(&self) -> io::Result<Vec<SessionId>> {
        self.list(BELLS, |name| name.parse().ok())
    }

    fn list<T>(&self, folder: &str, parse: impl Fn(&str) -> Option<T>) -> io::Result<Vec<T>> {
        let parse = |entry: fs::DirEntry| parse(entry.file_name().to_str()?);
        let entries = fs::read_dir(self.path.join(folder))?;
        entries.filter_map(|entry| entry.map(parse).transpose()).collect()
    }

    /// Makes a new file that holds `text`.
    pub fn create(&self, path: &Path, text: &str) -> io::Result<File> {
        let mut file = File::create_new(path)?;
        self.share(&file, 0o666)?;
        io::Write::write_all(&mut file, text.as_bytes())?;
        Ok(file)
    }

    /// Gives `rights` to all who may write to the user's directory, whatever the umask.
    pub fn share(&self, file: &File, rights: u32) -> io::Result<()> {
        // Only root may give a file away, and only a member may give it to a group.
        let grouped = fchown(file, Some(self.owner), Some(self.group))
            .or_else(|_| fchown(file, None, Some(self.group)));
        let mode = if grouped.is_err() && self.mode == 0o770 { 0o700 } else { self.mode };
        file.set_permissions(Permissions::from_mode(mode & rights))
    }
}

/// Opens what is there, without following a link that another user may have planted.
pub(crate) fn open(path: &Path, write: bool) -> io::Result<File> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    File::options().read(true).write(write).custom_flags(flags.bits()).open(path)
}

/// The text of a file. A power cut may have left any bytes in it.
pub(crate) fn read(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The text at `path`, if there is a file.
pub(crate) fn load(path: &Path) -> io::Result<Option<String>> {
    if_present(open(path, false))?.as_ref().map(read).transpose()
}
