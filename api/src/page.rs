//! `POST /v1/availability`: what a results page asks, checked.

use std::sync::Arc;

use answers::{
    Filter, Page, PageAsk, PlanFilter, Sort,
    asking::{self, Bounds, Guests, Near, require},
};
use axum::{Json, body::Bytes, extract::State, http::Uri};
use model::{GivenId, Lsn, Markets, STAY_NIGHTS_MAX, Stay};
use rust_decimal::Decimal;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::{
    Api,
    keys::Caller,
    problem::{Answer, Problem},
    question::{To, arrivals, body, currency, parameters, position, stay, unless_blank},
};

const OFFERS_MAX: usize = 2000;
const LIMIT_DEFAULT: u32 = 25;
const ALTERNATIVE_DAYS_MAX: u32 = 14;
const PRICE_BUCKETS_MAX: u32 = 100;

/// Exactly one of `hotel_ids`, `city_id`, `near` and `box` picks the hotels.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PageQuestion {
    #[schema(value_type = Option<Vec<String>>, min_items = 1, max_items = 10000)]
    hotel_ids: Option<Vec<GivenId>>,
    #[schema(value_type = Option<String>)]
    city_id: Option<GivenId>,
    near: Option<Near>,
    #[serde(rename = "box")]
    within: Option<Bounds>,
    /// It and `check_out` are required, unless `flexible` is given.
    #[schema(format = Date)]
    check_in: Option<String>,
    /// At most 90 nights on.
    #[schema(format = Date)]
    check_out: Option<String>,
    flexible: Option<Flexible>,
    /// With fixed dates: also lists the hotels that cannot take the stay, each with the nearest within so many days that it can.
    #[schema(maximum = 14)]
    alternatives: Option<u32>,
    /// One room for two adults if absent.
    #[schema(min_items = 1, max_items = 32)]
    rooms: Option<Vec<Guests>>,
    filter: Option<PageFilter>,
    /// Each needs a key that allows it.
    audiences: Option<Vec<String>>,
    /// A promotion's code.
    code: Option<String>,
    /// Divides the facet of prices into so many buckets. Every hotel is then priced.
    #[schema(maximum = 100)]
    price_buckets: Option<u32>,
    #[schema(inline)]
    sort: Option<Sort>,
    /// What each hotel's `all_in` and the filter's prices are in. The hotels' own if absent.
    currency: Option<String>,
    /// Whose persuasion rule applies. The default rule if absent.
    market: Option<String>,
    /// Hotels on a page, 25 if absent.
    #[schema(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
    /// `next_cursor` of the page before.
    cursor: Option<String>,
    /// As in the query string, where it may also be given.
    after: Option<String>,
}

/// Each hotel is listed with its cheapest stay that fits. Over several lengths, that is by the night.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Flexible {
    /// The first arrival.
    #[schema(required = true, value_type = String, format = Date)]
    from: Option<String>,
    /// The last arrival, at most 365 days on.
    #[schema(required = true, value_type = String, format = Date)]
    to: Option<String>,
    /// The lengths of stay, each from 1 to 90. One night if absent.
    nights: Option<Vec<u32>>,
    /// Of the arrival. 1 is Monday. Any if absent.
    weekdays: Option<Vec<u32>>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Parameters {
    /// A position from `pg_current_wal_lsn()`. The answer waits briefly, and is fresh only if it holds all that was committed up to there.
    #[param(example = "0/16B3748")]
    after: Option<String>,
}

/// The later of the body's position and the query string's.
pub fn later_position(in_body: Option<Lsn>, uri: &Uri) -> Answer<Option<Lsn>> {
    Ok(in_body.max(position(parameters::<Parameters>(uri)?.after)?))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PageFilter {
    /// Any of these.
    stars: Option<Vec<f64>>,
    /// All of these.
    amenities: Option<Vec<String>>,
    /// A hotel without a score does not pass it.
    min_score: Option<f64>,
    /// Of every offer.
    refundable: Option<bool>,
    /// Any of these, for every offer.
    board: Option<Vec<String>>,
    /// Of a hotel's `all_in`.
    #[schema(value_type = Option<String>)]
    min_price: Option<Decimal>,
    #[schema(value_type = Option<String>)]
    max_price: Option<Decimal>,
}

#[utoipa::path(post, path = "/v1/availability", tag = "availability", params(Parameters), request_body = PageQuestion,
    responses(
        (status = 200, description = "A page of the hotels that can take every party", body = Page),
        (status = 400, description = "A field is wrong or past its limit, or `currency` has no exchange rate", body = Problem),
        (status = 503, description = "There is too much to do, or Redis does not answer, or has yet to get these hotels back", body = Problem)))]
pub async fn results(
    State(api): State<Arc<Api>>,
    caller: Caller,
    uri: Uri,
    bytes: Bytes,
) -> Answer<Json<Page>> {
    let mut ask = body::<PageQuestion>(bytes)?.checked(&api.markets, &caller)?;
    ask.after = later_position(ask.after, &uri)?;
    Ok(Json(api.answers.page(&ask).await?))
}

impl PageQuestion {
    fn checked<'a>(self, markets: &'a Markets, caller: &Caller) -> Answer<PageAsk<'a>> {
        let access = caller.access_of_list(self.audiences, self.code)?;
        let sort = self.sort.unwrap_or_default();
        asking::check_sort(sort == Sort::Distance, self.near)?;
        let place = asking::place(self.hotel_ids, self.city_id, self.near, self.within)?;
        let stays = match (self.flexible, self.check_in, self.check_out) {
            (None, check_in, check_out) => vec![stay(check_in, check_out)?],
            (Some(flexible), None, None) if self.alternatives.is_none() => flexible.stays()?,
            _ => {
                return Err(Problem::bad_request(
                    "flexible takes the place of check_in, check_out and alternatives",
                ));
            }
        };
        for (name, given, most) in [
            ("alternatives", self.alternatives, ALTERNATIVE_DAYS_MAX),
            ("price_buckets", self.price_buckets, PRICE_BUCKETS_MAX),
        ] {
            require(given <= Some(most), || format!("{name} must be at most {most}"))?;
        }
        let limit = self.limit.unwrap_or(LIMIT_DEFAULT);
        asking::check_limit(limit)?;
        let parties = asking::parties(self.rooms.unwrap_or_else(|| vec![Guests::default()]))?;
        require(limit as usize * parties.len() <= OFFERS_MAX, || {
            format!("limit times the number of rooms must be at most {OFFERS_MAX}")
        })?;
        Ok(PageAsk {
            place,
            stays,
            alternatives: self.alternatives.map(|days| days as u8),
            access,
            price_buckets: self.price_buckets.unwrap_or(0),
            parties,
            filter: self.filter.unwrap_or_default().checked()?,
            sort,
            currency: currency(self.currency)?,
            persuasion: markets
                .rule(unless_blank(self.market).as_deref())
                .map_err(Problem::bad_request)?,
            limit: limit as usize,
            cursor: unless_blank(self.cursor),
            after: position(self.after)?,
        })
    }
}

impl Flexible {
    /// By arrival, and then by length.
    fn stays(self) -> Answer<Vec<Stay>> {
        let checked = |name, given: Option<Vec<u32>>, most: u32| {
            let mut numbers = given.unwrap_or_default();
            numbers.sort_unstable();
            numbers.dedup();
            let fits = numbers.iter().all(|number| (1..=most).contains(number));
            require(fits, || format!("each of flexible.{name} must be from 1 to {most}"))
                .map(|()| numbers)
        };
        let weekdays = checked("weekdays", self.weekdays, 7)?;
        let nights = Some(checked("nights", self.nights, STAY_NIGHTS_MAX as u32)?)
            .filter(|it| !it.is_empty());
        let nights = nights.unwrap_or(vec![1]);
        let dates =
            arrivals(self.from, self.to, To::LastArrival, nights[nights.len() - 1] as u8)?.iter();
        let dates = dates.filter(|date| {
            weekdays.is_empty()
                || weekdays.contains(&(date.weekday().to_monday_one_offset() as u32))
        });
        let stays =
            Vec::from_iter(dates.flat_map(|date| {
                nights.iter().map(move |count| Stay::starting(date, *count as u8))
            }));
        require(!stays.is_empty(), || {
            "no date from flexible.from to flexible.to is one of its weekdays".into()
        })?;
        Ok(stays)
    }
}

impl PageFilter {
    pub fn checked(self) -> Answer<Filter> {
        let Self { refundable, min_score, min_price, max_price, .. } = self;
        let stars = self.stars.unwrap_or_default();
        let [amenities, boards] = [self.amenities, self.board].map(Option::unwrap_or_default);
        require(min_price.zip(max_price).is_none_or(|(min, max)| min <= max), || {
            "filter.min_price is over filter.max_price".into()
        })?;
        let plans = PlanFilter { refundable, boards };
        let filter = Filter { stars, amenities, min_score, plans, min_price, max_price };
        asking::check_filter("filter.", &filter)?;
        Ok(filter)
    }
}
