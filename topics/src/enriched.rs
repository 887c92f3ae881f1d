//! The enriched topic: each room-night joined with its room and hotel.

use model::{Date, Extra, Hotel, Id, Night, Room, Version};
use serde::Serialize;

use crate::{FORMAT_VERSION, Outgoing, json};

#[derive(Clone, Copy, Debug)]
pub struct Joined<'a> {
    pub night: &'a Night,
    pub room: &'a Room,
    pub hotel: &'a Hotel,
    pub versions: Versions,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Versions {
    pub night: Version,
    pub room: Version,
    pub hotel: Version,
}

#[derive(Clone, Copy, Serialize)]
struct RecordKey<'a> {
    room_id: &'a Id,
    stay_date: Date,
}

#[derive(Serialize)]
struct Value<'a> {
    format: u32,
    #[serde(flatten)]
    key: RecordKey<'a>,
    #[serde(flatten)]
    night: &'a Night,
    room_name: &'a str,
    max_guests: i32,
    room_active: bool,
    hotel_id: &'a Id,
    hotel_name: &'a str,
    city_id: &'a Id,
    stars: Option<&'a serde_json::Number>,
    hotel_active: bool,
    #[serde(skip_serializing_if = "Extra::is_empty")]
    room_extra: &'a Extra,
    #[serde(skip_serializing_if = "Extra::is_empty")]
    hotel_extra: &'a Extra,
    versions: Versions,
}

/// A night that is not in the join becomes a tombstone.
pub fn encode(room_id: &Id, stay_date: Date, joined: Option<Joined<'_>>) -> Outgoing {
    let key = RecordKey { room_id, stay_date };
    let value = joined.map(|Joined { night, room, hotel, versions }| Value {
        format: FORMAT_VERSION,
        key,
        night,
        room_name: &room.name,
        max_guests: room.max_guests,
        room_active: room.active,
        hotel_id: &room.hotel_id,
        hotel_name: &hotel.name,
        city_id: &hotel.city_id,
        stars: hotel.stars.as_ref(),
        room_extra: &room.extra,
        hotel_extra: &hotel.extra,
        hotel_active: hotel.active,
        versions,
    });
    Outgoing { key: json(&key), value: value.as_ref().map(json) }
}
