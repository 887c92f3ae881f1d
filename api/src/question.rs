//! What an availability request asks, checked.

use axum::{
    extract::{FromRequestParts, Path, Query},
    http::{StatusCode, request::Parts},
};
use jiff::Timestamp;
use model::{
    GUESTS_MAX, Id, Markets, PAGE_HOTELS_DEFAULT, PAGE_HOTELS_MAX, PersuasionRule, Stay, horizon,
};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    listing::Cursor,
    problem::{Answer, Problem},
};

const QUERY_BYTES_MAX: usize = 2048;

// A misspelt `market` must not bring the default market's claims.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Parameters {
    /// The first night.
    #[param(required = true, value_type = String, format = Date)]
    check_in: Option<String>,
    /// The morning after the last night, at most 90 nights on.
    #[param(required = true, value_type = String, format = Date)]
    check_out: Option<String>,
    /// Leaves out rooms that are too small.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 100)]
    guests: Option<String>,
    /// Whose persuasion rule applies. The default rule if absent.
    market: Option<String>,
    /// For a city: hotels on a page, 50 if absent.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<String>,
    /// For a city: `next_cursor` of the page before.
    cursor: Option<String>,
}

pub struct Question {
    pub id: Id,
    pub stay: Stay,
    /// 0 if any room will do.
    pub guests: u32,
    market: Option<String>,
    pub limit: usize,
    pub after: Option<Cursor>,
}

impl<S: Send + Sync> FromRequestParts<S> for Question {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        if parts.uri.query().is_some_and(|query| query.len() > QUERY_BYTES_MAX) {
            let detail = format!("the query is longer than {QUERY_BYTES_MAX} bytes");
            return Err(Problem::new(StatusCode::URI_TOO_LONG, detail));
        }
        let Path(id) = Path::from_request_parts(parts, state).await?;
        let Query(Parameters { check_in, check_out, guests, market, limit, cursor }) =
            Query::try_from_uri(&parts.uri)?;
        // A form sends the fields that were left blank too.
        let [guests, market, limit, cursor] =
            [guests, market, limit, cursor].map(|text| text.filter(|text| !text.is_empty()));
        let stay =
            Stay::parse(check_in.as_deref(), check_out.as_deref(), horizon(Timestamp::now()));
        let bad_cursor = || Problem::bad_request("cursor is not the next_cursor of a page");
        Ok(Self {
            id,
            stay: stay.map_err(Problem::bad_request)?,
            guests: number("guests", guests, GUESTS_MAX)?.unwrap_or(0),
            market,
            limit: number("limit", limit, PAGE_HOTELS_MAX)?.unwrap_or(PAGE_HOTELS_DEFAULT) as usize,
            after: cursor.map(|text| Cursor::decode(&text).ok_or_else(bad_cursor)).transpose()?,
        })
    }
}

impl Question {
    pub fn rule<'a>(&self, markets: &'a Markets) -> Answer<&'a PersuasionRule> {
        markets.rule(self.market.as_deref()).map_err(Problem::bad_request)
    }
}

fn number(name: &str, text: Option<String>, max: u32) -> Answer<Option<u32>> {
    let parse = |text: String| {
        (text.parse().ok().filter(|number| (1..=max).contains(number)))
            .ok_or_else(|| Problem::bad_request(format!("{name} must be a number from 1 to {max}")))
    };
    text.map(parse).transpose()
}
