//! A results page: the hotels that can take every party, filtered, counted and in order.

use compact_str::CompactString;
use engine::{Choice, Pricer, RoomOffer};
use jiff::Span;
use model::{
    Access, Claim, Date, Extra, Id, Lsn, Party, PersuasionRule, Reason, ShownStay, Status, Stay,
    Table, horizon,
};
use rust_decimal::Decimal;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Answers, Cursor, Filter, Place, Point, Refusal, Sort, Verdict,
    listing::{Entry, Facets, Listing, Priced, first_available},
    read::{Reading, Work},
};

pub struct PageAsk<'a> {
    pub place: Place,
    /// At least one, by arrival and then by length.
    pub stays: Vec<Stay>,
    /// For one stay: lists the hotels that cannot take it too, each with another within so many days.
    pub alternatives: Option<u8>,
    /// One for each room, and at least one.
    pub parties: Vec<Party>,
    pub filter: Filter,
    pub access: Access,
    pub sort: Sort,
    pub price_buckets: u32,
    /// Each hotel's own if None.
    pub currency: Option<String>,
    pub persuasion: &'a PersuasionRule,
    pub limit: usize,
    pub cursor: Option<String>,
    pub after: Option<Lsn>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page {
    #[serde(flatten)]
    verdict: Verdict,
    /// The hotels on all pages.
    total: usize,
    /// Those of them that can take the stay. It is less than `total` only with `alternatives`.
    available: usize,
    facets: Facets,
    /// Null on the last page.
    next_cursor: Option<String>,
    hotels: Vec<ListedHotel>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ListedHotel {
    #[schema(value_type = String)]
    hotel_id: Id,
    name: String,
    #[schema(value_type = String)]
    city_id: Id,
    #[schema(value_type = Option<f64>)]
    stars: Option<serde_json::Number>,
    #[schema(value_type = Option<f64>)]
    score: Option<serde_json::Number>,
    latitude: Option<f64>,
    longitude: Option<f64>,
    #[schema(value_type = Vec<String>)]
    amenities: Vec<CompactString>,
    /// From the centre of `near`, to the metre. Null without that.
    distance_km: Option<f64>,
    /// Whether its counts and prices can be vouched for.
    fresh: bool,
    /// Any other than `available` only with `alternatives`.
    status: Status,
    reason: Option<Reason>,
    #[serde(flatten)]
    #[schema(inline)]
    stay: PricedDates,
    /// For a hotel that cannot take the stay: the nearest one of that length that it can.
    #[schema(inline)]
    alternative: Option<PricedDates>,
    /// One for each room that was asked for, in that order, and in the hotel's own currency.
    #[schema(value_type = Vec<RoomOffer>)]
    offers: Choice,
    /// The hotel's columns that the settings pass through. Absent if there are none.
    #[serde(skip_serializing_if = "Extra::is_empty")]
    #[schema(value_type = Object)]
    extra: Extra,
}

#[derive(Debug, Serialize, ToSchema)]
struct PricedDates {
    #[schema(value_type = String, format = Date)]
    check_in: Date,
    #[schema(value_type = String, format = Date)]
    check_out: Date,
    /// Of all its offers together, in the currency that was asked for, or else in its own. Null where no price is mapped.
    #[schema(value_type = Option<String>, example = "650.00")]
    all_in: Option<Decimal>,
    #[schema(value_type = Option<String>)]
    currency: Option<CompactString>,
}

impl Answers {
    pub async fn page(&self, ask: &PageAsk<'_>) -> Result<Page, Refusal> {
        let PageAsk { place, stays, parties, filter, access, sort, limit, after, .. } = ask;
        let currency = ask.currency.as_deref();
        let bad_cursor = || {
            Refusal::BadQuestion(
                "cursor is not the next_cursor of a page with this sort and currency".into(),
            )
        };
        let cursor = ask
            .cursor
            .as_ref()
            .map(|text| Cursor::decode(text, *sort, currency).ok_or_else(bad_cursor));
        let cursor = cursor.transpose()?;
        let listing = Listing {
            sort: *sort,
            cursor: cursor.as_ref(),
            keeps_unavailable: ask.alternatives.is_some(),
            facets: Some(ask.price_buckets),
            ..Listing::by_price(filter, stays, currency, *limit)
        };
        let nearby = nearby(stays[0], ask.alternatives.unwrap_or(0));
        let reading = Reading {
            nights: Stay::covering(stays.iter().chain(&nearby).copied()),
            work: Work::of_stays(stays, parties.len(), listing.priced_hotels()),
            ..self.reading(place, access, *after)
        };
        let mut read = self.read(reading).await?;
        let pricer = &mut Pricer::new(read.question(stays[0], parties, &filter.plans));
        let ranked = listing.rank(&read.parts, pricer, &mut read.pace).await?;
        self.report_missing_rates(ranked.missing_rates);
        let mut hotels = Vec::with_capacity(ranked.page.len());
        for entry in ranked.page {
            hotels.push(ListedHotel::of(entry, pricer, ask, &nearby));
            read.pace.spend(pricer.take_effort()).await?;
        }
        let vouching = read.vouching(ask.persuasion).await?;
        for hotel in &mut hotels {
            hotel.fresh = vouching.finish_choice(&mut hotel.offers, !hotel.fresh);
        }
        let shown = hotels.iter().flat_map(ListedHotel::shown_stays).collect();
        self.note_persuasions(shown, hotels.iter().flat_map(|hotel| hotel.claims(parties)));
        Ok(Page {
            verdict: vouching.verdict,
            total: ranked.total,
            available: ranked.available,
            facets: ranked.facets,
            next_cursor: ranked.next_cursor,
            hotels,
        })
    }
}

/// The stays of the same length within so many days, nearest first and then earliest.
fn nearby(stay: Stay, days: u8) -> Vec<Stay> {
    let shifts = (1..=i32::from(days)).flat_map(|days| [-days, days]);
    let arrivals = shifts.map(|days| stay.dates().first.saturating_add(Span::new().days(days)));
    let stays = arrivals.map(|arrival| Stay::starting(arrival, stay.length() as u8));
    let kept = horizon(jiff::Timestamp::now());
    stays
        .filter(|stay| kept.contains(stay.dates().first) && kept.contains(stay.dates().last))
        .collect()
}

impl PricedDates {
    fn of(stay: Stay, priced: Option<Priced>) -> Self {
        let stay = priced.as_ref().map_or(stay, |priced| priced.pick.stay);
        let (all_in, currency) =
            priced.and_then(|it| it.shown).map(|it| (it.amount, it.currency)).unzip();
        Self { check_in: stay.dates().first, check_out: stay.check_out(), all_in, currency }
    }

    fn stay(&self) -> Stay {
        Stay::of_nights(self.check_in, self.check_out.saturating_sub(Span::new().days(1)))
    }
}

impl ListedHotel {
    /// Its `fresh` says only that it is not doubtful.
    fn of(entry: Entry<'_>, pricer: &mut Pricer<'_>, ask: &PageAsk<'_>, nearby: &[Stay]) -> Self {
        let (Entry { part, hotel, priced, .. }, stay) = (entry, ask.stays[0]);
        let (mut offers, mut reason, mut alternative) = (Choice::default(), None, None);
        if let Some(priced) = &priced {
            offers = pricer.choice(&part.block, &priced.pick);
        } else {
            pricer.set_stay(stay);
            reason = pricer.nearest_reason(&part.block, hotel).or(Some(Reason::NoRoom));
            alternative = first_available(
                nearby,
                (part, hotel),
                (&ask.filter, ask.currency.as_deref()),
                pricer,
            );
        }
        let (id, row) = (&part.block.hotel(hotel).id, &part.block.hotel(hotel).hotel);
        let (latitude, longitude) =
            Point::of(row).map(|point| (point.latitude, point.longitude)).unzip();
        Self {
            hotel_id: id.clone(),
            name: row.name.clone(),
            city_id: row.city_id.clone(),
            stars: row.stars.clone(),
            score: row.score.clone(),
            latitude,
            longitude,
            amenities: row.amenities.clone(),
            distance_km: part.distance_km(hotel).map(crate::to_the_metre),
            fresh: !part.doubtful.contains(hotel),
            status: reason.map_or(Status::Available, Reason::status),
            reason,
            stay: PricedDates::of(stay, priced),
            alternative: alternative.map(|priced| PricedDates::of(stay, Some(priced))),
            offers,
            extra: pricer.question().selling.shown_of(Table::Hotels, &row.extra),
        }
    }

    fn shown_stays(&self) -> impl Iterator<Item = ShownStay> {
        let persuading = self.offers.offers.iter().filter(|room| room.offer.persuasion.is_some());
        persuading.filter_map(|room| ShownStay::of(&self.hotel_id, &room.offer, self.stay.stay()))
    }

    fn claims(&self, parties: &[Party]) -> impl Iterator<Item = Claim> {
        let rooms = self.offers.offers.iter().zip(parties);
        rooms.filter_map(|(room, party)| {
            Claim::of(&self.hotel_id, &room.offer, self.stay.stay(), party)
        })
    }
}
