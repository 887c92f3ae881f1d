//! A persuasion as a guest was shown it, with the plan and the price that it stood beside.

use compact_str::CompactString;
use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::{Counted, Date, HotelAnswer, Id, Key, Party, PlanOffer, Stay};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Claim {
    pub hotel_id: Id,
    pub room_id: Id,
    pub plan_id: Option<Id>,
    pub check_in: Date,
    pub check_out: Date,
    pub adults: u32,
    pub children: Vec<u8>,
    pub rooms_left: u32,
    #[serde(with = "rust_decimal::serde::str")]
    pub price: Decimal,
    #[serde(with = "rust_decimal::serde::str")]
    pub all_in: Decimal,
    pub currency: CompactString,
}

/// A stay whose rows are to be checked, with the plan that it was shown on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ShownStay {
    pub hotel_id: Id,
    pub room_id: Id,
    pub plan_id: Option<Id>,
    first_night: Date,
    last_night: Date,
    /// The count in its persuasion. None if it had none, and a quote differed from the cache.
    pub rooms_left: Option<u32>,
}

/// What comparing one night of such a stay with Postgres found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckedNight {
    pub room_id: Id,
    pub stay_date: Date,
    /// As the cache had it.
    pub rooms_left: u32,
    pub confirmed: bool,
    pub first_shown: Timestamp,
    pub last_checked: Timestamp,
}

impl ShownStay {
    pub fn new(
        hotel_id: &Id,
        room_id: &Id,
        plan_id: Option<&Id>,
        rooms_left: Option<u32>,
        stay: Stay,
    ) -> Self {
        Self {
            hotel_id: hotel_id.clone(),
            room_id: room_id.clone(),
            plan_id: plan_id.cloned(),
            first_night: stay.dates().first,
            last_night: stay.dates().last,
            rooms_left,
        }
    }

    /// None unless the offer has a persuasion.
    pub fn of(hotel_id: &Id, offer: &PlanOffer, stay: Stay) -> Option<Self> {
        let PlanOffer { room_id, plan_id, rooms_left, persuasion, .. } = offer;
        persuasion
            .as_ref()
            .map(|_| Self::new(hotel_id, room_id, plan_id.as_ref(), *rooms_left, stay))
    }

    pub fn stay(&self) -> Stay {
        Stay::of_nights(self.first_night, self.last_night)
    }

    pub fn nights(&self) -> impl Iterator<Item = Key> {
        self.stay().nights().map(|date| Key::night(self.room_id.clone(), date))
    }

    /// The rows that the persuasion and its price rest on, apart from the terms of sale.
    pub fn keys(&self, has_rates: bool) -> impl Iterator<Item = Key> {
        let rates = self.plan_id.iter().filter(move |_| has_rates).flat_map(|plan| {
            self.stay().with_departure().nights().map(|date| Key::rate(plan.clone(), date))
        });
        let parents = [Key::room(self.room_id.clone()), Key::hotel(self.hotel_id.clone())];
        self.nights().chain(parents).chain(self.plan_id.clone().map(Key::plan)).chain(rates)
    }
}

impl Claim {
    /// None unless the offer has a persuasion and a price.
    pub fn of(hotel_id: &Id, offer: &PlanOffer, stay: Stay, party: &Party) -> Option<Self> {
        offer.persuasion.as_ref()?;
        Some(Self {
            hotel_id: hotel_id.clone(),
            room_id: offer.room_id.clone(),
            plan_id: offer.plan_id.clone(),
            check_in: stay.dates().first,
            check_out: stay.check_out(),
            adults: party.adults,
            children: party.children.clone(),
            rooms_left: offer.rooms_left?,
            price: offer.price?,
            all_in: offer.all_in?,
            currency: offer.currency.clone()?,
        })
    }
}

impl HotelAnswer {
    pub fn shown_stays(&self, stay: Stay) -> impl Iterator<Item = ShownStay> {
        let bare =
            self.rooms.iter().filter(|room| room.offers.is_none() && room.persuasion.is_some());
        bare.map(move |room| {
            ShownStay::new(&self.hotel_id, &room.room_id, None, room.rooms_left, stay)
        })
        .chain(self.claiming().filter_map(move |it| ShownStay::of(&self.hotel_id, it, stay)))
    }

    pub fn claims(&self, stay: Stay, party: &Party) -> impl Iterator<Item = Claim> {
        self.claiming().filter_map(move |offer| Claim::of(&self.hotel_id, offer, stay, party))
    }

    /// Each room's cheapest offer, and those with a count of their own. The others only repeat the room's.
    fn claiming(&self) -> impl Iterator<Item = &PlanOffer> {
        self.rooms.iter().flat_map(|room| {
            let offers = room.offers.iter().flatten();
            offers.filter(|offer| offer.plan_id == room.plan_id || offer.counted != Counted::Room)
        })
    }
}
