//! The demo's buttons. They exist only where the settings have a `[demo]` section.

use anyhow::Result;
use api::Problem;
use axum::{Router, http::StatusCode, routing::post};
use secrecy::ExposeSecret;
use serde::Deserialize;
use simulator::faults;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The connector's address in Kafka Connect.
    connector_url: String,
    publication: String,
}

pub fn routes(
    Settings { connector_url, publication }: Settings,
    all: &crate::settings::Settings,
) -> Result<Router> {
    let (pool, redis_url) = (all.postgres.pool(1)?, all.redis.url.clone());
    let tell = |verb| {
        let url = connector_url.clone();
        post(async move || done(faults::tell_connector(&url, verb).await))
    };
    let lose = async move || {
        done(faults::change_unseen(&pool, &publication, faults::SCATTERED_BOOKINGS).await)
    };
    let empty = async move || done(faults::empty_redis(redis_url.expose_secret()).await);
    Ok(Router::new()
        .route("/v1/demo/pause-capture", tell("pause"))
        .route("/v1/demo/resume-capture", tell("resume"))
        .route("/v1/demo/lose-changes", post(lose))
        .route("/v1/demo/empty-redis", post(empty)))
}

fn done(outcome: Result<()>) -> Result<StatusCode, Problem> {
    Ok(outcome.map(|()| StatusCode::NO_CONTENT)?)
}
