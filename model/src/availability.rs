//! From a hotel's rows to the answer for a stay. The cache and the reference API share it.

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Extra, Hotel, Id, Night, Persuasion, PersuasionRule, Room};

/// A hotel with its rooms, each with one slot for every night of a stay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HotelStock {
    pub id: Id,
    pub hotel: Hotel,
    pub rooms: Vec<RoomStock>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoomStock {
    pub id: Id,
    pub room: Room,
    pub nights: Vec<Option<Night>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HotelAnswer {
    #[schema(value_type = String)]
    pub hotel_id: Id,
    pub name: String,
    #[schema(value_type = String)]
    pub city_id: Id,
    /// Whether these counts can be vouched for.
    #[serde(default)]
    pub fresh: bool,
    /// The stream has been applied up to this moment. Null while that is not known.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub as_of: Option<Timestamp>,
    pub rooms: Vec<RoomAnswer>,
    /// The columns that the settings pass through. Absent if there are none.
    #[serde(default, skip_serializing_if = "Extra::is_empty")]
    #[schema(value_type = Object)]
    pub extra: Extra,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RoomAnswer {
    #[schema(value_type = String)]
    pub room_id: Id,
    pub name: String,
    pub status: Status,
    /// The least over the stay's nights. Null when the status is unknown.
    pub rooms_left: Option<u32>,
    /// Null unless every night has a price, all in one currency.
    #[serde(default, with = "rust_decimal::serde::str_option")]
    #[schema(value_type = Option<String>, example = "9998.00")]
    pub total_price: Option<Decimal>,
    pub currency: Option<String>,
    pub persuasion: Option<Persuasion>,
    /// The columns that the settings pass through. Absent if there are none.
    #[serde(default, skip_serializing_if = "Extra::is_empty")]
    #[schema(value_type = Object)]
    pub extra: Extra,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Available,
    SoldOut,
    Unknown,
}

impl HotelStock {
    /// An answer that is not fresh and claims nothing, or none for an inactive hotel.
    pub fn answer(self, guests: u32) -> Option<HotelAnswer> {
        let fits = |room: &Room| room.active && i64::from(room.max_guests) >= i64::from(guests);
        let mut rooms: Vec<_> = self
            .rooms
            .into_iter()
            .filter(|stock| fits(&stock.room))
            .map(RoomStock::answer)
            .collect();
        rooms.sort_by(|a, b| a.room_id.listing_order().cmp(&b.room_id.listing_order()));
        self.hotel.active.then_some(HotelAnswer {
            hotel_id: self.id,
            name: self.hotel.name,
            city_id: self.hotel.city_id,
            fresh: false,
            as_of: None,
            extra: self.hotel.extra,
            rooms,
        })
    }
}

impl RoomStock {
    fn answer(self) -> RoomAnswer {
        let least = self.nights.iter().flatten().map(Night::rooms_left).min();
        let (status, rooms_left) = match least {
            Some(0) => (Status::SoldOut, Some(0)),
            Some(least) if self.nights.iter().all(Option::is_some) => {
                (Status::Available, Some(least))
            }
            _ => (Status::Unknown, None),
        };
        let mut currencies = self.nights.iter().flatten().map(|night| &night.currency);
        let currency = currencies.next().filter(|first| currencies.all(|other| other == *first));
        RoomAnswer {
            status,
            rooms_left,
            total_price: currency.and_then(|_| total(&self.nights)),
            currency: currency.map(ToString::to_string),
            persuasion: None,
            room_id: self.id,
            name: self.room.name,
            extra: self.room.extra,
        }
    }
}

fn total(nights: &[Option<Night>]) -> Option<Decimal> {
    nights.iter().try_fold(Decimal::ZERO, |sum, night| {
        let price = night.as_ref()?.price;
        let mut total = sum.checked_add(price)?;
        // Adding to or from zero keeps only one side's decimal places.
        total.rescale(sum.scale().max(price.scale()));
        Some(total)
    })
}

impl HotelAnswer {
    /// Marks the answer fresh. This is the only way that it gains a persuasion.
    pub fn vouch(&mut self, rule: &PersuasionRule) {
        self.fresh = true;
        for room in &mut self.rooms {
            room.persuasion = room.rooms_left.and_then(|left| rule.claim(left));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Level;

    fn night(available: i32, price: &str) -> Option<Night> {
        Some(Night {
            extra: Extra::new(),
            available,
            price: price.parse().unwrap(),
            currency: "EUR".into(),
            closed: false,
        })
    }

    fn stock(nights: Vec<Option<Night>>) -> HotelStock {
        let room = Room {
            hotel_id: 7.into(),
            name: "Deluxe".into(),
            max_guests: 2,
            active: true,
            extra: Extra::new(),
        };
        HotelStock {
            id: 7.into(),
            hotel: Hotel {
                city_id: 3.into(),
                name: "Sea View".into(),
                stars: None,
                active: true,
                extra: Extra::new(),
            },
            rooms: vec![RoomStock { id: 71.into(), room, nights }],
        }
    }

    fn fresh_room(nights: Vec<Option<Night>>) -> RoomAnswer {
        let mut answer = stock(nights).answer(1).unwrap();
        assert_eq!(answer.rooms[0].persuasion, None, "nothing is claimed before it is vouched for");
        answer.vouch(&PersuasionRule::default());
        answer.rooms.remove(0)
    }

    #[test]
    fn a_stay_has_the_least_count_and_the_exact_sum() {
        let room = fresh_room(vec![night(4, "0.10"), night(2, "0.20"), night(9, "0.00")]);
        assert_eq!((room.status, room.rooms_left), (Status::Available, Some(2)));
        assert_eq!(room.total_price.unwrap().to_string(), "0.30");
        assert_eq!(fresh_room(vec![night(1, "0.00")]).total_price.unwrap().to_string(), "0.00");
    }

    #[test]
    fn sold_out_goes_before_unknown() {
        let closed = night(3, "1").map(|night| Night { closed: true, ..night });
        for gone in [night(0, "1"), night(-1, "1"), closed] {
            let room = fresh_room(vec![None, gone]);
            assert_eq!(
                (room.status, room.rooms_left, room.persuasion),
                (Status::SoldOut, Some(0), None)
            );
        }
        let room = fresh_room(vec![night(1, "1"), None]);
        assert_eq!((room.status, room.rooms_left, room.total_price), (Status::Unknown, None, None));
        assert_eq!(room.persuasion, None);
    }

    #[test]
    fn prices_in_two_currencies_are_not_added() {
        let yen = night(1, "100").map(|night| Night { currency: "JPY".into(), ..night });
        let room = fresh_room(vec![night(1, "1"), yen]);
        assert_eq!((room.total_price, room.currency), (None, None));
    }

    #[test]
    fn persuasion_stops_above_the_threshold() {
        let level = |left| fresh_room(vec![night(left, "1")]).persuasion.map(|claim| claim.level);
        assert_eq!(
            [1, 2, 5, 6].map(level),
            [Some(Level::LastRoom), Some(Level::FewLeft), Some(Level::FewLeft), None]
        );
    }

    #[test]
    fn small_and_inactive_rooms_and_inactive_hotels_are_left_out() {
        let mut stock = stock(vec![night(1, "1")]);
        assert_eq!(stock.clone().answer(2).unwrap().rooms.len(), 1);
        assert_eq!(stock.clone().answer(3).unwrap().rooms, []);
        stock.rooms[0].room.active = false;
        assert_eq!(stock.clone().answer(1).unwrap().rooms, []);
        stock.hotel.active = false;
        assert_eq!(stock.answer(1), None);
    }
}
