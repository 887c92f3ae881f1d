//! The routes that change state or read the source.

use std::sync::Arc;

use axum::{
    Json,
    extract::{
        Path, Query, State,
        rejection::{JsonRejection, PathRejection, QueryRejection},
    },
    http::{StatusCode, header},
    response::IntoResponse,
};
use jiff::Timestamp;
use model::{Access, Date, GivenId, Id, Stay};
use serde::Deserialize;
use state::{Order, Run, StateDatabase, Trigger};
use status::{Explanation, NIGHTS_EXPLAINED_MAX};
use utoipa::{IntoParams, ToSchema};

use crate::{
    Api,
    problem::{Answer, Problem},
};

const NIGHTS_EXPLAINED_DEFAULT: u8 = 14;

type RunId = Result<Path<i64>, PathRejection>;

/// Exactly one of `since`, `hotel_id`, `city_id` and `all`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayBody {
    /// The rows changed within this period.
    #[schema(example = "1h")]
    since: Option<String>,
    #[schema(value_type = Option<String>)]
    hotel_id: Option<GivenId>,
    #[schema(value_type = Option<String>)]
    city_id: Option<GivenId>,
    #[serde(default)]
    all: bool,
    /// The first night to look at.
    #[schema(format = Date)]
    from: Option<String>,
    /// The last night to look at.
    #[schema(format = Date)]
    to: Option<String>,
    /// Counts the differences and sends nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ExplanationParameters {
    /// The first night, today if absent.
    #[param(format = Date)]
    from: Option<String>,
    /// For the offers, as in an availability request.
    #[param(value_type = Option<u32>)]
    adults: Option<String>,
    children: Option<String>,
    /// With commas between them. The token may name any.
    audiences: Option<String>,
    code: Option<String>,
    /// 14 if absent. The offers are for one stay over all of them.
    #[param(minimum = 1, maximum = 31)]
    nights: Option<u8>,
}

#[utoipa::path(post, path = "/v1/replays", tag = "admin", security(("token" = [])), request_body = ReplayBody,
    responses(
        (status = 202, description = "The queued run", body = Object),
        (status = 400, description = "The body is wrong", body = Problem),
        (status = 404, description = "Neither side has the hotel or the city", body = Problem),
        (status = 429, description = "Too many replays are waiting", body = Problem)))]
pub async fn request_replay(
    State(api): State<Arc<Api>>,
    body: Result<Json<ReplayBody>, JsonRejection>,
) -> Answer<impl IntoResponse> {
    let Json(ReplayBody { since, hotel_id, city_id, all, from, to, dry_run }) = body?;
    let since = since.map(|text| humantime::parse_duration(&text)).transpose();
    let since = since.map_err(|_| {
        Problem::bad_request("since must be a period with its unit, such as 60m or 2h")
    })?;
    let hotel = hotel_id.map(Id::from);
    let city = city_id.map(Id::from);
    let order =
        Order { since, hotel, city, all, from: date("from", from)?, to: date("to", to)?, dry_run };
    let request = order
        .request(
            api.observer.source.wal().await?.now,
            api.observer.source.mapping().await?.has_clocks(),
        )
        .map_err(Problem::bad_request)?;
    api.observer.require_known(request.scope()).await.map_err(Problem::not_found)?;
    let run = api.observer.state_db.enqueue(Trigger::Manual, &request).await?.ok_or_else(|| {
        let detail = format!("{} replays are waiting already", StateDatabase::MANUAL_RUNS_MAX);
        Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
    })?;
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/v1/replays/{}", run.id))], Json(run)))
}

#[utoipa::path(get, path = "/v1/replays/{id}", tag = "admin", security(("token" = [])), params(("id" = i64, Path)),
    responses(
        (status = 200, description = "The run. Its status is done once Redis has it", body = Object),
        (status = 404, description = "There is no such run", body = Problem)))]
pub async fn replay(State(api): State<Arc<Api>>, id: RunId) -> Answer<Json<Run>> {
    find(&api, id?.0).await
}

#[utoipa::path(delete, path = "/v1/replays/{id}", tag = "admin", security(("token" = [])), params(("id" = i64, Path)),
    responses(
        (status = 200, description = "The cancelled run", body = Object),
        (status = 409, description = "It had already ended", body = Problem)))]
pub async fn cancel(State(api): State<Arc<Api>>, id: RunId) -> Answer<Json<Run>> {
    let Path(id) = id?;
    let cancelled = api.observer.state_db.cancel_run(id).await?;
    let run = find(&api, id).await?;
    cancelled.then_some(run).ok_or_else(|| Problem::new(StatusCode::CONFLICT, "the run has ended"))
}

#[utoipa::path(post, path = "/v1/replays/{id}/confirm", tag = "admin", security(("token" = [])), params(("id" = i64, Path)),
    responses(
        (status = 200, description = "The run, which may now delete what it found", body = Object),
        (status = 409, description = "It is not held", body = Problem)))]
pub async fn confirm(State(api): State<Arc<Api>>, id: RunId) -> Answer<Json<Run>> {
    let run = api.observer.state_db.confirm_deletes(Some(id?.0)).await?.pop();
    run.map(Json).ok_or_else(|| Problem::new(StatusCode::CONFLICT, "no held run has this id"))
}

#[utoipa::path(get, path = "/v1/hotels/{id}/explanation", tag = "admin", security(("token" = [])),
    params(("id" = String, Path), ExplanationParameters),
    responses(
        (status = 200, description = "The hotel's cached and source rows, with their versions", body = Object),
        (status = 404, description = "Neither side has the hotel", body = Problem)))]
pub async fn explanation(
    State(api): State<Arc<Api>>,
    hotel: Result<Path<Id>, PathRejection>,
    calendar: Result<Query<ExplanationParameters>, QueryRejection>,
) -> Answer<Json<Explanation>> {
    let Path(hotel) = hotel?;
    let Query(ExplanationParameters { from, nights, adults, children, audiences, code }) =
        calendar?;
    let access = Access::new(audiences.iter().flat_map(|list| list.split(',')), code.as_deref());
    let party = crate::question::party(adults, None, children.as_deref())?;
    let first = date("from", from)?.unwrap_or_else(|| model::utc_date(Timestamp::now()));
    let nights = nights.unwrap_or(NIGHTS_EXPLAINED_DEFAULT);
    if !(1..=NIGHTS_EXPLAINED_MAX).contains(&nights) {
        return Err(Problem::bad_request(format!(
            "nights must be from 1 to {NIGHTS_EXPLAINED_MAX}"
        )));
    }
    let explanation =
        api.observer.explain(&hotel, Stay::starting(first, nights), &party, &access).await?;
    explanation
        .map(Json)
        .ok_or_else(|| Problem::not_found("neither Redis nor Postgres has this hotel"))
}

async fn find(api: &Api, id: i64) -> Answer<Json<Run>> {
    api.observer
        .state_db
        .run(id)
        .await?
        .map(Json)
        .ok_or_else(|| Problem::not_found("no run has this id"))
}

fn date(name: &'static str, text: Option<String>) -> Answer<Option<Date>> {
    text.map(|text| crate::question::date(name, Some(text))).transpose()
}
