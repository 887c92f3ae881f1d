//! The reference hotels API: the same answers, straight from Postgres.

use std::sync::Arc;

use anyhow::Result;
use axum::{Json, Router, extract::State, routing::get};
use jiff::Timestamp;
use model::{HotelAnswer, HotelStock, Markets};
use source::Source;

use crate::{
    availability::no_such_hotel,
    listing::{self, CityPage},
    problem::{Answer, Problem},
    question::Question,
};

pub fn routes(source: Source, markets: Markets) -> Router {
    let routes = Router::new()
        .route("/v1/hotels/{id}/availability", get(hotel))
        .route("/v1/cities/{id}/availability", get(city));
    crate::with_problems(routes.with_state(Arc::new((source, markets))))
}

type Shared = State<Arc<(Source, Markets)>>;

async fn hotel(State(shared): Shared, question: Question) -> Answer<Json<HotelAnswer>> {
    let stock = shared.0.hotel_stock(&question.id, question.stay).await;
    answers(stock, &question, &shared.1)?.pop().map(Json).ok_or_else(no_such_hotel)
}

async fn city(State(shared): Shared, question: Question) -> Answer<Json<CityPage>> {
    let stock = shared.0.city_stock(&question.id, question.stay).await;
    let hotels = answers(stock, &question, &shared.1)?;
    Ok(Json(listing::page(hotels, question.after.as_ref(), question.limit)))
}

fn answers(
    stock: Result<Vec<HotelStock>>,
    question: &Question,
    markets: &Markets,
) -> Answer<Vec<HotelAnswer>> {
    let rule = question.rule(markets)?;
    let stock = stock.map_err(|_| Problem::unavailable("Postgres cannot be read"))?;
    let answers = stock.into_iter().filter_map(|stock| {
        let mut answer = stock.answer(question.guests)?;
        answer.as_of = Some(Timestamp::now());
        answer.vouch(rule);
        Some(answer)
    });
    Ok(answers.collect())
}
