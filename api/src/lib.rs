//! The HTTP routes: availability from Redis, searches, the admin routes, the console, and the
//! reference hotels API.
//!
//! Internal to lastroom: this API may change in any release.

mod admin;
mod alerts;
mod auth;
mod availability;
mod console;
mod health;
mod hotels_api;
mod listing;
mod openapi;
mod problem;
mod question;
mod searches;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::StatusCode,
    middleware,
    routing::{get, post},
};
use cache::Redis;
use model::Markets;
use secrecy::SecretString;
use serde::Deserialize;
use status::{Board, Observer};
use tokio::sync::watch;

pub use self::{
    health::routes as health_routes, hotels_api::routes as hotels_api_routes, problem::Problem,
    searches::routes as search_routes,
};

const BODY_BYTES_MAX: usize = 256 << 10;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: SocketAddr,
    /// A process without the api role serves its metrics on the first free port from this one.
    pub worker_port: u16,
    /// Without one, the admin routes refuse everyone.
    pub token: Option<SecretString>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 8080).into(), worker_port: 8090, token: None }
    }
}

pub struct Api {
    /// For guests' requests alone.
    pub redis: Redis,
    pub observer: Observer,
    pub board: watch::Receiver<Board>,
    pub markets: Markets,
    pub token: Option<SecretString>,
    /// The demo's buttons.
    pub demo: Option<Router>,
    pub searches: Option<Router>,
}

impl Api {
    pub fn routes(self) -> Router {
        let searches = self.searches.clone().unwrap_or_default();
        let (demo, api) = (self.demo.clone().unwrap_or_default(), Arc::new(self));
        let guarded = Router::new()
            .route("/v1/replays", post(admin::request_replay))
            .route("/v1/replays/{id}", get(admin::replay).delete(admin::cancel))
            .route("/v1/replays/{id}/confirm", post(admin::confirm))
            .route("/v1/hotels/{id}/explanation", get(admin::explanation))
            .route("/v1/alerts", post(alerts::receive))
            .with_state(api.clone())
            .merge(demo)
            .route_layer(middleware::from_fn_with_state(api.clone(), auth::require_token));
        let open = Router::new()
            .route("/v1/hotels/{id}/availability", get(availability::hotel))
            .route("/v1/cities/{id}/availability", get(availability::city))
            .route_layer(middleware::from_fn(availability::measure))
            .route("/v1/status", get(console::status))
            .route("/openapi.json", get(openapi::document))
            .with_state(api);
        with_problems(open.merge(guarded).merge(searches).merge(console::routes()))
    }
}

pub fn with_problems(routes: Router) -> Router {
    routes
        .fallback(async || Problem::not_found("there is no such route"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
}
