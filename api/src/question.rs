//! What an availability request asks, checked.

use answers::{Cursor, Paging, Sort};
use axum::{
    Json,
    body::Bytes,
    extract::{FromRequestParts, Path, Query},
    http::{StatusCode, Uri, request::Parts},
};
use jiff::Timestamp;
use model::{
    Access, Date, Dates, GUESTS_MAX, Id, Lsn, Markets, PAGE_HOTELS_DEFAULT, PAGE_HOTELS_MAX, Party,
    PersuasionRule, Stay, StayError, horizon, money::is_currency_code, parse_date,
};
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use crate::{
    keys::Caller,
    problem::{Answer, Problem},
};

const QUERY_BYTES_MAX: usize = 2048;
const ARRIVALS_MAX: i64 = 366;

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
    /// With `children`, sets the price and leaves out rooms that are too small. Two are priced if absent.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 100)]
    adults: Option<String>,
    /// The children's ages, from 0 to 17.
    #[param(example = "4,9")]
    children: Option<String>,
    /// Adults and children together, in place of `adults`.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 100)]
    guests: Option<String>,
    /// Whose persuasion rule applies. The default rule if absent.
    market: Option<String>,
    /// With commas between them. Each needs a key that allows it.
    audiences: Option<String>,
    /// A promotion's code.
    code: Option<String>,
    /// For a city: hotels on a page, 50 if absent.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    limit: Option<String>,
    /// For a city: `next_cursor` of the page before.
    cursor: Option<String>,
    /// A position from `pg_current_wal_lsn()`. The answer waits briefly, and is fresh only if it holds all that was committed up to there.
    #[param(example = "0/16B3748")]
    after: Option<String>,
}

pub struct Question {
    pub id: Id,
    pub stay: Stay,
    pub party: Party,
    pub access: Access,
    market: Option<String>,
    limit: usize,
    cursor: Option<Cursor>,
    pub after: Option<Lsn>,
}

impl<S: Send + Sync> FromRequestParts<S> for Question {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let Ok(caller) = Caller::from_request_parts(parts, state).await;
        let Path(id) = Path::from_request_parts(parts, state).await?;
        let Parameters {
            check_in,
            check_out,
            adults,
            children,
            guests,
            market,
            audiences,
            code,
            limit,
            cursor,
            after,
        } = parameters(&parts.uri)?;
        let [adults, children, guests, market, limit, cursor] =
            [adults, children, guests, market, limit, cursor].map(unless_blank);
        let bad_cursor = || Problem::bad_request("cursor is not the next_cursor of a page");
        Ok(Self {
            id,
            stay: stay(check_in, check_out)?,
            party: party(adults, guests, children.as_deref())?,
            access: caller.access(audiences, code)?,
            market,
            limit: number("limit", limit, PAGE_HOTELS_MAX)?.unwrap_or(PAGE_HOTELS_DEFAULT) as usize,
            after: position(after)?,
            cursor: cursor
                .map(|text| Cursor::decode(&text, Sort::Price, None).ok_or_else(bad_cursor))
                .transpose()?,
        })
    }
}

impl Question {
    pub fn paging(&self) -> Paging<'_> {
        Paging { after: self.cursor.as_ref(), limit: self.limit }
    }

    pub fn rule<'a>(&self, markets: &'a Markets) -> Answer<&'a PersuasionRule> {
        markets.rule(self.market.as_deref()).map_err(Problem::bad_request)
    }
}

pub fn parameters<T: DeserializeOwned>(uri: &Uri) -> Answer<T> {
    if uri.query().is_some_and(|query| query.len() > QUERY_BYTES_MAX) {
        let detail = format!("the query is longer than {QUERY_BYTES_MAX} bytes");
        return Err(Problem::new(StatusCode::URI_TOO_LONG, detail));
    }
    Ok(Query::try_from_uri(uri)?.0)
}

/// The body of a request, whatever type it says that it has.
pub fn body<T: DeserializeOwned>(bytes: Bytes) -> Answer<T> {
    Ok(Json::from_bytes(&bytes).map_err(|wrong| Problem::bad_request(wrong.body_text()))?.0)
}

/// What `to` names in a range of arrivals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum To {
    DayAfter,
    LastArrival,
}

pub fn stay(check_in: Option<String>, check_out: Option<String>) -> Answer<Stay> {
    Stay::parse(check_in.as_deref(), check_out.as_deref(), horizon(Timestamp::now()))
        .map_err(Problem::bad_request)
}

pub fn date(name: &'static str, text: Option<String>) -> Answer<Date> {
    let text = text.ok_or(StayError::Missing(name)).map_err(Problem::bad_request)?;
    parse_date(&text).ok_or(StayError::NotADate(name)).map_err(Problem::bad_request)
}

/// Dates of arrival, for stays of up to so many `nights`.
pub fn arrivals(
    from: Option<String>,
    to: Option<String>,
    meaning: To,
    nights: u8,
) -> Answer<Dates> {
    let (first, to) = (date("from", from)?, date("to", to)?);
    let least = i64::from(meaning == To::DayAfter);
    let (allowed, days) =
        (least..=least + ARRIVALS_MAX - 1, to.duration_since(first).as_hours() / 24);
    let last = if meaning == To::DayAfter { to.yesterday().ok() } else { Some(to) };
    let last = last.filter(|_| allowed.contains(&days)).ok_or_else(|| {
        Problem::bad_request(format!("to must be {least} to {} days after from", allowed.end()))
    })?;
    let kept = horizon(Timestamp::now());
    if !kept.contains(first) || !kept.contains(Stay::starting(last, nights).dates().last) {
        let Dates { first, last } = kept;
        return Err(Problem::bad_request(format!(
            "from and to are out of range: nights from {first} to {last} are kept"
        )));
    }
    Ok(Dates { first, last })
}

/// A form sends the fields that were left blank too.
pub fn unless_blank(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

pub fn position(text: Option<String>) -> Answer<Option<Lsn>> {
    // A blank one may be a variable that was not set, and would otherwise pass for no condition.
    text.map(|text| text.parse().map_err(Problem::bad_request)).transpose()
}

pub fn currency(text: Option<String>) -> Answer<Option<String>> {
    let code = unless_blank(text).map(|text| text.trim().to_ascii_uppercase());
    let is_right = code.as_deref().is_none_or(is_currency_code);
    is_right
        .then_some(code)
        .ok_or_else(|| Problem::bad_request("currency must be a code of 3 letters"))
}

pub fn party(
    adults: Option<String>,
    guests: Option<String>,
    children: Option<&str>,
) -> Answer<Party> {
    let adults = number("adults", adults, GUESTS_MAX)?;
    let guests = number("guests", guests, GUESTS_MAX)?;
    Party::parse(adults, guests, children).map_err(Problem::bad_request)
}

pub fn number(name: &str, text: Option<String>, max: u32) -> Answer<Option<u32>> {
    let parse = |text: String| {
        (text.parse().ok().filter(|number| (1..=max).contains(number)))
            .ok_or_else(|| Problem::bad_request(format!("{name} must be a number from 1 to {max}")))
    };
    text.map(parse).transpose()
}
