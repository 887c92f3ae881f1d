//! Availability for guests, from Redis alone.

use std::{sync::Arc, time::Instant};

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderValue, header},
    middleware::Next,
    response::Response,
};
use cache::{Cache, Place, Redis};
use model::HotelAnswer;
use service::metrics::REQUESTS;

use crate::{
    Api,
    listing::{self, CityPage},
    problem::{Answer, Problem},
    question::{Parameters, Question},
};

pub const REBUILDING: &str = "the cache is being filled";

#[utoipa::path(get, path = "/v1/hotels/{id}/availability", tag = "availability",
    params(("id" = String, Path), Parameters),
    responses(
        (status = 200, description = "The hotel's rooms for the stay", body = HotelAnswer),
        (status = 400, description = "A parameter is wrong", body = Problem),
        (status = 404, description = "The hotel is unknown or inactive", body = Problem),
        (status = 503, description = "Redis is unreachable, or has yet to get this hotel back", body = Problem)))]
pub async fn hotel(State(api): State<Arc<Api>>, question: Question) -> Answer<Json<HotelAnswer>> {
    let rules = (&api.observer.freshness, question.rule(&api.markets)?);
    let ask = async |cache: Cache| {
        cache
            .answer(&Place::Hotel(question.id.clone()), (question.stay, question.guests), rules)
            .await
    };
    let mut served = from_redis(&api.redis, ask).await?;
    match served.hotels.pop() {
        Some(answer) => Ok(Json(answer)),
        None if served.rebuilding => Err(Problem::unavailable(REBUILDING)),
        None => Err(no_such_hotel()),
    }
}

#[utoipa::path(get, path = "/v1/cities/{id}/availability", tag = "availability",
    params(("id" = String, Path), Parameters),
    responses(
        (status = 200, description = "A page of the city's active hotels", body = CityPage),
        (status = 400, description = "A parameter is wrong", body = Problem),
        (status = 503, description = "Redis is unreachable, or has yet to get this city back", body = Problem)))]
pub async fn city(State(api): State<Arc<Api>>, question: Question) -> Answer<Json<CityPage>> {
    let rules = (&api.observer.freshness, question.rule(&api.markets)?);
    let ask = async |cache: Cache| {
        cache
            .answer(&Place::City(question.id.clone()), (question.stay, question.guests), rules)
            .await
    };
    let served = from_redis(&api.redis, ask).await?;
    if served.rebuilding && served.hotels.is_empty() {
        return Err(Problem::unavailable(REBUILDING));
    }
    Ok(Json(listing::page(served.hotels, question.after.as_ref(), question.limit)))
}

pub fn no_such_hotel() -> Problem {
    Problem::not_found("no active hotel has this id")
}

/// The cause is in the status, not in a guest's answer.
pub async fn from_redis<T, F>(redis: &Redis, ask: impl FnOnce(Cache) -> F) -> Answer<T>
where
    F: Future<Output = anyhow::Result<T>>,
{
    cache::for_guest(async { ask(redis.connect().await?).await })
        .await
        .ok_or_else(|| Problem::unavailable("Redis is unreachable"))
}

/// Also forbids keeping the answer: `fresh` is true of the moment that it was given.
pub async fn measure(request: Request, next: Next) -> Response {
    let route = if request.uri().path().starts_with("/v1/cities") { "city" } else { "hotel" };
    let (began, mut response) = (Instant::now(), next.run(request).await);
    let status = match response.status().as_u16() {
        ..400 => "2xx",
        400..500 => "4xx",
        _ => "5xx",
    };
    REQUESTS.with([route, status]).record(began.elapsed());
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
