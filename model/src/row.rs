use std::fmt;

use compact_str::CompactString;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::{Date, Id};

/// Keeps an enriched record, which holds three rows, under Kafka's default size limit.
pub const TEXT_BYTES_MAX: usize = 64 * 1024;
/// Stands for a long text that an update left unchanged, and so out of its event.
pub const UNCHANGED: &str = "__debezium_unavailable_value";

/// Columns that are passed through, by name.
pub type Extra = std::collections::BTreeMap<String, serde_json::Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(strum::IntoStaticStr, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Table {
    Hotels,
    Rooms,
    Inventory,
}

impl Table {
    pub const ALL: [Self; 3] = [Self::Hotels, Self::Rooms, Self::Inventory];
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hotel {
    pub city_id: Id,
    pub name: String,
    pub stars: Option<serde_json::Number>,
    pub active: bool,
    #[serde(default, skip_serializing_if = "Extra::is_empty")]
    pub extra: Extra,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    pub hotel_id: Id,
    pub name: String,
    pub max_guests: i32,
    pub active: bool,
    #[serde(default, skip_serializing_if = "Extra::is_empty")]
    pub extra: Extra,
}

/// One room on one night. `available` is negative when the room is overbooked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Night {
    pub available: i32,
    #[serde(serialize_with = "crate::price::serialize_price")]
    #[serde(deserialize_with = "rust_decimal::serde::str::deserialize")]
    pub price: Decimal,
    pub currency: CompactString,
    pub closed: bool,
    #[serde(default, skip_serializing_if = "Extra::is_empty")]
    pub extra: Extra,
}

impl Night {
    pub fn rooms_left(&self) -> u32 {
        if self.closed { 0 } else { self.available.max(0).unsigned_abs() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Row {
    Hotel(Hotel),
    Room(Room),
    Night(Night),
}

impl Row {
    /// The city of a hotel, or the hotel of a room.
    pub fn parent(&self) -> Option<&Id> {
        match self {
            Self::Hotel(hotel) => Some(&hotel.city_id),
            Self::Room(room) => Some(&room.hotel_id),
            Self::Night(_) => None,
        }
    }

    pub fn is_too_long(&self) -> bool {
        self.texts().map(str::len).sum::<usize>() > TEXT_BYTES_MAX
    }

    pub fn lacks_text(&self) -> bool {
        self.texts().any(|text| text == UNCHANGED)
    }

    /// Takes the texts that it lacks from another state of the same row.
    pub fn fill_texts(&mut self, other: &Self) {
        let extra = match (self, other) {
            (Self::Hotel(Hotel { name, extra, .. }), Self::Hotel(Hotel { name: known, .. }))
            | (Self::Room(Room { name, extra, .. }), Self::Room(Room { name: known, .. })) => {
                if name == UNCHANGED {
                    name.clone_from(known);
                }
                extra
            }
            (Self::Night(night), _) => &mut night.extra,
            _ => return,
        };
        for (column, value) in extra.iter_mut().filter(|(_, value)| *value == UNCHANGED) {
            *value = other.parts().1.get(column).cloned().unwrap_or_default();
        }
    }

    fn parts(&self) -> (&str, &Extra) {
        match self {
            Self::Hotel(Hotel { name, extra, .. }) | Self::Room(Room { name, extra, .. }) => {
                (name, extra)
            }
            Self::Night(night) => (&night.currency, &night.extra),
        }
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        let (text, extra) = self.parts();
        std::iter::once(text).chain(extra.values().filter_map(serde_json::Value::as_str))
    }

    pub fn hotel(&self) -> Option<&Hotel> {
        if let Self::Hotel(hotel) = self { Some(hotel) } else { None }
    }

    pub fn room(&self) -> Option<&Room> {
        if let Self::Room(room) = self { Some(room) } else { None }
    }

    pub fn night(&self) -> Option<&Night> {
        if let Self::Night(night) = self { Some(night) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Hotel(Id),
    Room(Id),
    Night(Id, Date),
}

impl Key {
    pub fn table(&self) -> Table {
        match self {
            Self::Hotel(_) => Table::Hotels,
            Self::Room(_) => Table::Rooms,
            Self::Night(..) => Table::Inventory,
        }
    }

    /// For a night, the id of its room.
    pub fn id(&self) -> &Id {
        let (Self::Hotel(id) | Self::Room(id) | Self::Night(id, _)) = self;
        id
    }

    pub fn date(&self) -> Option<Date> {
        if let Self::Night(_, date) = self { Some(*date) } else { None }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hotel(id) => write!(f, "hotel {id}"),
            Self::Room(id) => write!(f, "room {id}"),
            Self::Night(id, date) => write!(f, "room {id} on {date}"),
        }
    }
}
