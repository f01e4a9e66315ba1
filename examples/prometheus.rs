//! Serves polylock's metrics to Prometheus.
//!
//! `cargo run --example prometheus -- 127.0.0.1:9464` serves them until Ctrl-C. With no address it
//! picks a port, scrapes itself once and ends.

mod backend;

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::{Result, ensure};
use metrics_exporter_prometheus::PrometheusBuilder;
use polylock::telemetry;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[tokio::main]
async fn main() -> Result<()> {
    let given = std::env::args().nth(1).map(|address| address.parse()).transpose()?;
    let address = given.map_or_else(|| TcpListener::bind("127.0.0.1:0")?.local_addr(), Ok)?;

    // This is all that an application does: polylock records to whatever recorder is installed.
    let buckets = [0.001, 0.01, 0.1, 1.0, 10.0, 60.0];
    PrometheusBuilder::new().with_http_listener(address).set_buckets(&buckets)?.install()?;

    let locks = backend::connect().await?;
    for order in 0..20 {
        let work = |_token| tokio::time::sleep(Duration::from_millis(order));
        locks.lock(format!("order:{order}")).run(work).await?;
    }

    let page = scrape(address).await?;
    println!("GET http://{address}/metrics\n{page}");
    ensure!(page.contains(telemetry::ACQUISITIONS), "the page has no acquisitions");
    if given.is_some() {
        tokio::signal::ctrl_c().await?;
    }
    Ok(locks.close().await?)
}

async fn scrape(address: SocketAddr) -> Result<String> {
    let (mut stream, mut page) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
    stream.read_to_string(&mut page).await?;
    Ok(page)
}
