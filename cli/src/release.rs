//! `polylock release --force`

use polylock::{Locks, Name, Result};

use crate::exit::Exit;
use crate::output::{print, word};

pub async fn force(locks: &Locks, name: &Name) -> Result<Exit> {
    let shown = word(name);
    print(&match locks.force_release(name).await? {
        0 => format!("{shown} was not held\n"),
        1 => format!("released {shown} from 1 holder\n"),
        holders => format!("released {shown} from {holders} holders\n"),
    })
}
