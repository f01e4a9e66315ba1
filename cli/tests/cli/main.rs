//! The binary, run as people run it. With the `full` feature, also against real servers.

/// Makes a test of each named function for each backend.
macro_rules! on_every_backend {
    ($($test:ident),+ $(,)?) => {
        on_every_backend!(@ file, File, $($test),+);
        #[cfg(feature = "full")]
        on_every_backend!(@ redis, Redis, $($test),+);
        #[cfg(feature = "full")]
        on_every_backend!(@ etcd, Etcd, $($test),+);
        #[cfg(feature = "full")]
        on_every_backend!(@ zookeeper, ZooKeeper, $($test),+);
    };
    (@ $module:ident, $backend:ident, $($test:ident),+) => {
        mod $module {
            $(#[test]
            fn $test() -> anyhow::Result<()> {
                super::$test(&crate::site::Site::on(crate::site::Backend::$backend)?)
            })+
        }
    };
}

mod bad_input;
mod command;
mod holding;
mod job;
mod kill_promise;
mod operating;
#[cfg(feature = "full")]
mod secrets;
#[cfg(feature = "full")]
mod servers;
mod site;
mod terminal;
