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
    /// The connector's address in Kafka Connect. Direct capture has none.
    connector_url: Option<String>,
}

pub fn routes(
    Settings { connector_url }: Settings,
    all: &crate::settings::Settings,
) -> Result<Router> {
    let (pool, redis_url) = (all.postgres.pool(1)?, all.redis.url.clone());
    let publication = all.postgres.publication.clone();
    let ledger = all.postgres.ledger_pool()?;
    let pause = |is_paused| {
        let (url, ledger) = (connector_url.clone(), ledger.clone());
        post(async move || match url {
            Some(url) => {
                done(faults::tell_connector(&url, if is_paused { "pause" } else { "resume" }).await)
            }
            None => done(faults::pause_direct_capture(&ledger, is_paused).await),
        })
    };
    let lose = async move || {
        done(faults::change_unseen(&pool, &publication, faults::SCATTERED_BOOKINGS).await)
    };
    let empty = async move || done(faults::empty_redis(redis_url.expose_secret()).await);
    Ok(Router::new()
        .route("/v1/demo/pause-capture", pause(true))
        .route("/v1/demo/resume-capture", pause(false))
        .route("/v1/demo/lose-changes", post(lose))
        .route("/v1/demo/empty-redis", post(empty)))
}

fn done(outcome: Result<()>) -> Result<StatusCode, Problem> {
    Ok(outcome.map(|()| StatusCode::NO_CONTENT)?)
}
