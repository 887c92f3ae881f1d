//! What backed a scarcity claim at a past moment.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use model::{CLAIM_NOTE_PERIOD, CheckedNight, Date, Dates, Id, Key, Scope, Stay, Table, Version};
use serde::Serialize;
use state::{FreshnessSpan, ShownClaim};

use crate::Observer;

/// A claim is noted up to this long after it was shown.
const NOTE_DELAY_MAX: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize)]
pub struct Evidence {
    pub hotel_id: Id,
    pub at: Timestamp,
    pub vouched: Vouched,
    /// A night that is not listed had a count above this, or was not on sale.
    pub low_count: u32,
    pub counts: Vec<HeldCount>,
    /// Examples of the persuasions that guests were shown beside a price about then.
    pub claims: Vec<ShownClaim>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Vouched {
    #[strum(to_string = "fresh")]
    Fresh,
    #[strum(to_string = "not fresh, so no persuasion was shown")]
    NotFresh,
    #[strum(
        to_string = "under repair after a loss: fresh only if the repair had passed this hotel"
    )]
    UnderRepair,
    #[strum(to_string = "not on record")]
    NoRecord,
}

#[derive(Debug, Serialize)]
pub struct HeldCount {
    pub room_id: Id,
    pub stay_date: Date,
    pub rooms_left: u32,
    /// When Redis got it.
    pub since: Timestamp,
    pub version: Version,
    pub writer: &'static str,
    /// Whether a check found it true in Postgres about then. Null if none is on record: only some confirmations are kept.
    pub confirmed: Option<bool>,
}

impl Observer {
    pub async fn evidence(&self, hotel: &Id, stay: Stay, at: Timestamp) -> Result<Evidence> {
        let cache = self.redis.connect().await?;
        let rooms = self.children(&cache, Table::Rooms, hotel).await?;
        let rows = self.source.rows(&[Key::hotel(hotel.clone())]).await?;
        let city = rows.found.first().and_then(|(_, row)| row.parent()).cloned();
        let mut scopes = vec![Scope::All, Scope::Hotel(hotel.clone())];
        scopes.extend(
            city.map(Scope::City).into_iter().chain(rooms.iter().cloned().map(Scope::Room)),
        );
        for room in &rooms {
            scopes.extend(
                self.children(&cache, Table::Plans, room).await?.into_iter().map(Scope::Plan),
            );
        }

        let about_then =
            at.saturating_sub(CLAIM_NOTE_PERIOD)?..=at.saturating_add(NOTE_DELAY_MAX)?;
        let recorded = self
            .state_db
            .low_counts_at(&rooms, &Vec::from_iter(stay.nights()), at)
            .await?
            .into_iter();
        let mut claims = self.state_db.claims(hotel, stay.dates(), about_then.clone()).await?;
        let nights = claims.iter().fold(stay.dates(), |all, ShownClaim { claim, .. }| Dates {
            first: all.first.min(claim.check_in),
            last: all.last.max(claim.check_out),
        });
        let checks = self.state_db.checks(&rooms, nights, about_then).await?;
        for ShownClaim { claim, confirmed, .. } in &mut claims {
            let nights = Stay::of_nights(claim.check_in, claim.check_out.yesterday()?);
            *confirmed = confirmation(&checks, &claim.room_id, nights, claim.rooms_left, at);
        }
        let counts = recorded.filter_map(|count| {
            let low_stock = count.low_stock;
            let rooms_left = low_stock.rooms_left.filter(|left| *left <= self.low_count)?;
            Some(HeldCount {
                rooms_left,
                confirmed: confirmation(
                    &checks,
                    &low_stock.room_id,
                    Stay::one_night(low_stock.stay_date),
                    rooms_left,
                    at,
                ),
                room_id: low_stock.room_id,
                stay_date: low_stock.stay_date,
                since: count.at,
                version: low_stock.version,
                writer: low_stock.version.writer(),
            })
        });
        Ok(Evidence {
            hotel_id: hotel.clone(),
            at,
            vouched: vouched(self.state_db.span_at(at).await?.as_ref(), at, &scopes),
            low_count: self.low_count,
            counts: counts.collect(),
            claims,
        })
    }
}

/// `checks` are those of about `at`. A claim is confirmed if each of its nights was, and its count is their least.
fn confirmation(
    checks: &[CheckedNight],
    room: &Id,
    nights: Stay,
    rooms_left: u32,
    at: Timestamp,
) -> Option<bool> {
    let own = || {
        checks
            .iter()
            .filter(|check| check.room_id == *room && nights.dates().contains(check.stay_date))
    };
    if own()
        .any(|check| !check.confirmed && check.last_checked >= at && check.rooms_left >= rooms_left)
    {
        return Some(false);
    }
    let confirmed = || own().filter(|check| check.confirmed && check.rooms_left >= rooms_left);
    let is_whole = nights.nights().all(|date| confirmed().any(|check| check.stay_date == date));
    (is_whole && confirmed().any(|check| check.rooms_left == rooms_left)).then_some(true)
}

fn vouched(span: Option<&FreshnessSpan>, at: Timestamp, scopes: &[Scope]) -> Vouched {
    match span {
        None => Vouched::NoRecord,
        Some(span) if at >= span.current_until => Vouched::NotFresh,
        Some(span) if scopes.iter().any(|scope| span.suspect_scopes.contains(scope)) => {
            Vouched::NotFresh
        }
        Some(span) if span.loss => Vouched::UnderRepair,
        Some(_) => Vouched::Fresh,
    }
}
