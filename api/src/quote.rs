//! `POST /v1/quote`: the chosen offers, priced from one snapshot of Postgres itself.

mod allowance;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use answers::{
    Refusal,
    asking::{self, Guests, require},
};
use axum::{Json, body::Bytes, extract::State};
use compact_str::CompactString;
use engine::{Block, Chosen, PlanFilter, Question};
use jiff::Timestamp;
use model::{GivenId, HotelStock, Id, PlanOffer, Status, Stay, money::ExchangeRates};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use service::{Failures, metrics::QUOTES};
use source::Source;
use utoipa::ToSchema;

use self::allowance::Allowance;
use crate::{
    Api,
    keys::Caller,
    problem::{Answer, Problem},
    question::{body, currency, stay},
};

/// For each table that a quote reads.
const READ_TIME_MAX: Duration = Duration::from_secs(2);

static FAILURES: Failures = Failures::new();

pub struct Quotes {
    source: Source,
    allowance: Allowance,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QuoteQuestion {
    #[schema(value_type = String)]
    hotel_id: GivenId,
    #[schema(required = true, value_type = String, format = Date)]
    check_in: Option<String>,
    #[schema(required = true, value_type = String, format = Date)]
    check_out: Option<String>,
    #[schema(min_items = 1, max_items = 32)]
    rooms: Vec<ChosenRoom>,
    /// What `all_in` and `expected` are in. The hotel's own if absent.
    currency: Option<String>,
    /// The `all_in` that the guest was shown. Without it, no price counts as changed.
    #[schema(value_type = Option<String>, example = "650.00")]
    expected: Option<Decimal>,
    /// Each needs a key that allows it.
    audiences: Option<Vec<String>>,
    /// A promotion's code.
    code: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ChosenRoom {
    #[schema(value_type = String)]
    room_id: GivenId,
    /// Required where plans are mapped.
    #[schema(value_type = Option<String>)]
    plan_id: Option<GivenId>,
    /// Two if absent.
    adults: Option<u32>,
    /// Adults and children together, in place of `adults`.
    guests: Option<u32>,
    /// Their ages, from 0 to 17.
    #[schema(value_type = Option<Vec<u32>>)]
    children: Option<Vec<u8>>,
}

#[derive(Serialize, ToSchema)]
pub struct Quote {
    #[schema(inline)]
    state: QuoteState,
    /// Of all the offers together. Null if one is gone, or where no price is mapped.
    #[schema(value_type = Option<String>)]
    all_in: Option<Decimal>,
    #[schema(value_type = Option<String>)]
    currency: Option<CompactString>,
    /// One for each room, in the hotel's own currency and with its nights.
    offers: Vec<PlanOffer>,
}

#[derive(Clone, Copy, Serialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum QuoteState {
    Same,
    Changed,
    /// Some offer cannot be booked, and has the reason.
    Gone,
}

#[utoipa::path(post, path = "/v1/quote", tag = "availability", security(("key" = [])), request_body = QuoteQuestion,
    responses(
        (status = 200, description = "What the chosen offers cost now. It holds no room", body = Quote),
        (status = 400, description = "A field is wrong, or `currency` has no exchange rate", body = Problem),
        (status = 401, description = "It needs a key", body = Problem),
        (status = 503, description = "Quotes have taken their share of Postgres, or it cannot be read", body = Problem)))]
pub async fn quote(
    State(api): State<Arc<Api>>,
    caller: Caller,
    bytes: Bytes,
) -> Answer<Json<Quote>> {
    caller.require_key()?;
    let given: QuoteQuestion = body(bytes)?;
    let access = caller.access_of_list(given.audiences, given.code)?;
    let (hotel, stay) = (Id::from(given.hotel_id), stay(given.check_in, given.check_out)?);
    let currency = currency(given.currency)?;
    let (chosen, guests): (Vec<_>, Vec<_>) = given.rooms.into_iter().map(ChosenRoom::split).unzip();
    let parties = asking::parties(guests)?;
    let names_plans =
        !api.quotes.source.pricing().plans || chosen.iter().all(|it| it.plan.is_some());
    require(names_plans, || "each of rooms needs a plan_id".into())?;

    let stock = api.quotes.read(&hotel, &chosen, stay).await?;
    let rates_until = stock.first().and_then(|stock| stock.pricing.rates_until);
    let block = Block::of_stay(stock, stay)
        .pop()
        .filter(|block| block.features().seen_by(&access).contains(0));
    if block.as_ref().is_some_and(|block| block.hotel(0).has_unreadable_rows) {
        return Err(Problem::unavailable("a row that this hotel's prices rest on cannot be read"));
    }
    let (plans, now, selling) = (&PlanFilter::default(), Timestamp::now(), &api.answers.selling);
    let question =
        Question { stay, parties: &parties, plans, access: &access, now, selling, rates_until };
    let offers = engine::quote(question, block.as_ref().map(|block| (block, 0)), &chosen);
    let quote = Quote::of(offers.clone(), currency, given.expected, &selling.exchange.rates())?;
    QUOTES.with([quote.state.into()]).increment(1);
    // A checkout needs no Redis. If that cannot be read, there is no fresh answer to differ from.
    tokio::spawn(async move {
        _ = api.answers.compare_quote((&hotel, stay), &parties, &access, &offers).await
    });
    Ok(Json(quote))
}

impl ChosenRoom {
    fn split(self) -> (Chosen, Guests) {
        let Self { room_id, plan_id, adults, guests, children } = self;
        (
            Chosen { room: room_id.into(), plan: plan_id.map(Id::from) },
            Guests { adults, guests, children },
        )
    }
}

impl Quotes {
    pub fn new(source: &Source) -> Self {
        Self {
            source: source.hurried(READ_TIME_MAX),
            allowance: Allowance::new(source.settings().quote_share),
        }
    }

    /// The cause of a failure is in the log, not in a guest's answer.
    async fn read(&self, hotel: &Id, chosen: &[Chosen], stay: Stay) -> Answer<Vec<HotelStock>> {
        let Some(_turn) = self.allowance.turn().await else {
            QUOTES.with(["refused"]).increment(1);
            return Err(Problem::unavailable(
                "quotes have taken their share of Postgres (postgres.quote_share)",
            ));
        };
        let is_chosen = |room: &Id| chosen.iter().any(|it| it.room == *room);
        self.source.rooms_stock(hotel, is_chosen, stay).await.map_err(|error| {
            if let Some(failures) = FAILURES.add() {
                tracing::warn!(failures, error = format!("{error:#}"), "a quote's read failed");
            }
            Problem::unavailable("Postgres cannot be read")
        })
    }
}

impl Quote {
    fn of(
        offers: Vec<PlanOffer>,
        asked: Option<String>,
        expected: Option<Decimal>,
        rates: &ExchangeRates,
    ) -> Answer<Self> {
        if offers.iter().any(|offer| offer.status != Status::Available) {
            return Ok(Self { state: QuoteState::Gone, all_in: None, currency: None, offers });
        }
        // Amounts in one currency are added first, so that the total is rounded once, as on a results page.
        let mut totals = BTreeMap::<&CompactString, Decimal>::new();
        for (currency, all_in) in offers.iter().filter_map(|it| it.currency.as_ref().zip(it.all_in))
        {
            *totals.entry(currency).or_default() += all_in;
        }
        require(asked.is_some() || totals.len() < 2, || {
            "the offers are in several currencies, so give currency".into()
        })?;
        let currency =
            totals.keys().next().map(|own| asked.map_or((*own).clone(), CompactString::from));
        let total_in = |to: &CompactString| {
            let converted = totals.iter().map(|(own, total)| {
                let lacking = if rates.has(to) { own } else { &to };
                rates
                    .convert(*total, own, to)
                    .ok_or_else(|| Refusal::MissingRate((*lacking).clone()))
            });
            converted.sum::<Result<Decimal, _>>()
        };
        let all_in = currency.as_ref().map(total_in).transpose()?;
        let state = if expected.is_none() || expected == all_in {
            QuoteState::Same
        } else {
            QuoteState::Changed
        };
        Ok(Self { state, all_in, currency, offers })
    }
}
