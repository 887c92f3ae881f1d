//! `lastroom run`: starts the roles, and stops them all when one ends or a signal comes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use api::Api;
use axum::Router;
use cache::Redis;
use futures::future::OptionFuture;
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use service::{
    Shutdown,
    metrics::{CATALOGUE, Kind},
};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use crate::{
    arguments::Role,
    demo,
    listen::{bind, bind_worker, serve},
    settings::Settings,
};

const METRICS_UPKEEP_PERIOD: Duration = Duration::from_secs(5);

pub async fn run(settings: &Settings, mut roles: Vec<Role>, suppliers: &[String]) -> Result<()> {
    if roles.is_empty() {
        roles = vec![Role::Speed, Role::Batch, Role::Reconciler, Role::Api];
        roles.extend(settings.hotels_api.listen.map(|_| Role::HotelsApi));
        if settings.search.is_wanted() {
            roles.extend([Role::Search, Role::Driver]);
        }
    }
    // Without Kafka, one process is the whole pipeline.
    if roles.contains(&Role::Speed) && settings.kafka()?.is_none() {
        roles.push(Role::Batch);
    }
    ensure!(
        suppliers.is_empty() || roles.contains(&Role::Driver),
        "--suppliers needs the driver role"
    );
    roles.sort();
    roles.dedup();
    let (shutdown, metrics, mut tasks) = (super::on_signal()?, install_metrics()?, JoinSet::new());
    let drivers = roles.contains(&Role::Driver).then(|| settings.drivers(suppliers)).transpose()?;
    // Ports first: a process that cannot serve must not take a lease.
    let (listener, routes) = front(settings, &roles, metrics, &shutdown, &mut tasks).await?;
    let address = listener.local_addr()?;
    tasks.spawn(serve(listener, routes, shutdown.clone()));
    if roles.contains(&Role::HotelsApi) {
        let address = settings.hotels_api.listen.context("hotels_api.listen is not set")?;
        let routes =
            api::hotels_api_routes(settings.postgres()?.source, settings.persuasion.clone());
        tasks.spawn(serve(bind(address, "hotels_api.listen")?, routes, shutdown.clone()));
    }
    if roles.contains(&Role::Reconciler) {
        tasks.spawn(infallible(settings.reconciler()?.run(shutdown.clone())));
    }
    if roles.contains(&Role::Speed) {
        let speed = settings.speed()?.run(shutdown.clone());
        tasks.spawn_blocking(|| on_this_thread(speed));
    }
    if roles.contains(&Role::Batch) {
        tasks.spawn(settings.batch()?.run(shutdown.clone()));
    }
    for driver in drivers.into_iter().flatten() {
        tasks.spawn(infallible(driver.run(shutdown.clone())));
    }
    tracing::info!(?roles, %address, version = env!("CARGO_PKG_VERSION"), "started");

    let mut outcome = Ok(());
    while let Some(ended) = tasks.join_next().await {
        shutdown.cancel();
        outcome = outcome.and(ended.context("a role panicked").flatten());
    }
    tracing::info!("stopped");
    outcome
}

/// The process's own listener, with the observer that feeds its metrics and its console.
async fn front(
    settings: &Settings,
    roles: &[Role],
    metrics: PrometheusHandle,
    shutdown: &Shutdown,
    tasks: &mut JoinSet<Result<()>>,
) -> Result<(TcpListener, Router)> {
    let has_inventory_role = roles.iter().any(|role| ![Role::Search, Role::Driver].contains(role));
    let observer = has_inventory_role.then(|| settings.observer()).transpose()?;
    let (redis, (poster, board)) =
        (Redis::new(&settings.redis)?, watch::channel(status::Board::default()));
    let (watcher, upkeep, stop) = (observer.clone(), metrics.clone(), shutdown.clone());
    tasks.spawn(infallible(async move {
        let upkeep = service::repeat("metrics", METRICS_UPKEEP_PERIOD, || {
            upkeep.run_upkeep();
            std::future::ready(Ok(()))
        });
        let watch = OptionFuture::from(watcher.as_ref().map(|watcher| watcher.watch(&poster)));
        stop.run_until_cancelled(async { tokio::join!(watch, upkeep) }).await;
    }));
    let orchestrator =
        roles.contains(&Role::Search).then(|| settings.orchestrator()).transpose()?;
    if let Some(orchestrator) = orchestrator.clone() {
        tasks.spawn(infallible(orchestrator.run(shutdown.clone())));
    }

    let health = api::health_routes(redis.clone(), move || metrics.render());
    let (searches, listener) =
        (orchestrator.map(api::search_routes), || bind(settings.http.listen, "http.listen"));
    let Some(observer) = observer.filter(|_| roles.contains(&Role::Api)) else {
        return Ok(match searches {
            Some(searches) => (listener()?, api::with_problems(searches).merge(health)),
            None => (bind_worker(&settings.http).await?, health),
        });
    };
    let demo = settings.demo.clone().map(|demo| demo::routes(demo, settings)).transpose()?;
    let (markets, token) = (settings.persuasion.clone(), settings.http.token.clone());
    let routes =
        Api { redis, observer, board, markets, token, demo, searches }.routes().merge(health);
    Ok((listener()?, routes))
}

fn install_metrics() -> Result<PrometheusHandle> {
    let mut builder = PrometheusBuilder::new();
    for metric in CATALOGUE {
        if let Kind::Histogram(buckets) = metric.kind {
            builder = builder.set_buckets_for_metric(Matcher::Full(metric.name.into()), buckets)?;
        }
    }
    let handle = builder.install_recorder()?;
    service::metrics::describe();
    Ok(handle)
}

async fn infallible(role: impl Future<Output = ()>) -> Result<()> {
    role.await;
    Ok(())
}

/// Speed takes a tenth less CPU when its tasks stay on one core, and a backlog then delays no guest.
fn on_this_thread(role: impl Future<Output = ()>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(role);
    runtime.shutdown_timeout(crate::CLOSE_TIMEOUT);
    Ok(())
}
