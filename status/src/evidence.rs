//! What backed a scarcity claim at a past moment.

use anyhow::Result;
use jiff::Timestamp;
use model::{Date, Id, Key, Scope, Version};
use serde::Serialize;
use source::Span;

use crate::Observer;

#[derive(Debug, Serialize)]
pub struct Evidence {
    pub hotel_id: Id,
    pub at: Timestamp,
    pub vouched: Vouched,
    /// A night that is not listed had a count above this, or was not on sale.
    pub low_count: u32,
    pub counts: Vec<HeldCount>,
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
}

impl Observer {
    pub async fn evidence(&self, hotel: &Id, dates: &[Date], at: Timestamp) -> Result<Evidence> {
        let rooms = self.rooms(&self.redis.connect().await?, hotel).await?;
        let rows = self.source.rows(&[Key::Hotel(hotel.clone())]).await?;
        let city = rows.first().and_then(|(_, row)| row.parent()).cloned();
        let mut scopes = vec![Scope::All, Scope::Hotel(hotel.clone())];
        scopes.extend(
            city.map(Scope::City).into_iter().chain(rooms.iter().cloned().map(Scope::Room)),
        );

        let recorded = self.ledger.low_counts_at(&rooms, dates, at).await?.into_iter();
        let counts = recorded.filter_map(|count| {
            let sighting = count.sighting;
            Some(HeldCount {
                rooms_left: sighting.rooms_left.filter(|left| *left <= self.low_count)?,
                room_id: sighting.room_id,
                stay_date: sighting.stay_date,
                since: count.at,
                version: sighting.version,
                writer: sighting.version.writer(),
            })
        });
        Ok(Evidence {
            hotel_id: hotel.clone(),
            at,
            vouched: vouched(self.ledger.span_at(at).await?.as_ref(), at, &scopes),
            low_count: self.low_count,
            counts: counts.collect(),
        })
    }
}

fn vouched(span: Option<&Span>, at: Timestamp, scopes: &[Scope]) -> Vouched {
    match span {
        None => Vouched::NoRecord,
        Some(span) if at >= span.current_until => Vouched::NotFresh,
        Some(span) if scopes.iter().any(|scope| span.doubts.contains(scope)) => Vouched::NotFresh,
        Some(span) if span.loss => Vouched::UnderRepair,
        Some(_) => Vouched::Fresh,
    }
}
