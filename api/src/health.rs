//! What every process serves, whatever its roles.

use axum::{Router, extract::State, routing::get};
use cache::{Cache, Redis};

use crate::{
    availability::{REBUILDING, from_redis},
    problem::{Answer, Problem},
};

pub fn routes(
    redis: Redis,
    metrics: impl Fn() -> String + Clone + Send + Sync + 'static,
) -> Router {
    Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .route("/metrics", get(move || std::future::ready(metrics())))
        .with_state(redis)
}

#[utoipa::path(get, path = "/healthz", tag = "health",
    responses((status = 200, description = "The process runs")))]
async fn alive() -> &'static str {
    "ok\n"
}

/// A stale cache is still ready: its counts are served, marked as not fresh.
#[utoipa::path(get, path = "/readyz", tag = "health",
    responses(
        (status = 200, description = "Redis answers and is filled"),
        (status = 503, description = "Redis is unreachable, or being filled from empty", body = Problem)))]
async fn ready(State(redis): State<Redis>) -> Answer<&'static str> {
    let held = from_redis(&redis, async |cache: Cache| cache.trust().await).await?;
    held.is_filled().then_some("ok\n").ok_or_else(|| Problem::unavailable(REBUILDING))
}
