//! Binding ports, and serving routes until shutdown.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail};
use axum::Router;
use service::Shutdown;
use tokio::{
    net::{TcpListener, TcpSocket},
    time::sleep,
};

/// How many processes without the api role can share a host.
const WORKER_PORTS_MAX: u16 = 32;
/// Connections not yet accepted. The usual 128 drops some of a burst, which then wait a second.
const BACKLOG_MAX: u32 = 4096;
const REQUEST_DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

pub fn bind(address: SocketAddr, setting: &str) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG_MAX)
    };
    listen().with_context(|| format!("cannot listen on {address} ({setting})"))
}

pub async fn bind_worker(http: &api::Settings) -> Result<TcpListener> {
    for port in (http.worker_port..=u16::MAX).take(WORKER_PORTS_MAX.into()) {
        if let Ok(listener) = TcpListener::bind((http.listen.ip(), port)).await {
            return Ok(listener);
        }
    }
    bail!(
        "none of the {WORKER_PORTS_MAX} ports from {} is free (http.worker_port)",
        http.worker_port
    )
}

pub async fn serve(listener: TcpListener, routes: Router, shutdown: Shutdown) -> Result<()> {
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    let server =
        axum::serve(listener, routes).with_graceful_shutdown(shutdown.clone().cancelled_owned());
    tokio::select! {
        ended = server => Ok(ended?),
        () = async { shutdown.cancelled().await; sleep(REQUEST_DRAIN_TIMEOUT).await } => Ok(()),
    }
}
