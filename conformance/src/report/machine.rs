//! The hardware behind a report's figures.

use std::fmt;
use std::num::NonZeroUsize;

use serde::Serialize;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

/// A machine, and the build that ran on it.
#[derive(Clone, Debug, Serialize)]
pub struct Machine {
    /// The processor's model, or else its architecture.
    pub cpu: String,
    /// How many cores this process may use.
    pub cores: usize,
    /// Its memory, or 0 if it does not tell.
    pub memory_bytes: u64,
    /// The operating system.
    pub system: String,
    /// Whether the tool was built without `--release`.
    pub debug_build: bool,
}

impl Machine {
    /// The one that this process runs on.
    pub fn this() -> Self {
        let wanted = RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(wanted).ok();
        let model = system.as_ref().and_then(|it| Some(it.cpus().first()?.brand().trim()));
        Self {
            cpu: model.filter(|it| !it.is_empty()).map_or_else(System::cpu_arch, str::to_owned),
            cores: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            memory_bytes: system.as_ref().map_or(0, System::total_memory),
            system: System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.into()),
            debug_build: cfg!(debug_assertions),
        }
    }

    /// What matters most to a figure.
    pub(super) fn hardware(&self) -> String {
        let cores = if self.cores == 1 { "core" } else { "cores" };
        let build = if self.debug_build { ", debug build" } else { "" };
        format!("{} {cores} of {}{build}", self.cores, self.cpu)
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gibibytes = self.memory_bytes as f64 / f64::from(1 << 30);
        write!(f, "{}, {gibibytes:.1} GiB, {}", self.hardware(), self.system)
    }
}
