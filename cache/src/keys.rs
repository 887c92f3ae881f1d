//! Where things are kept. Every key is a hash, and an id comes last, so it may be any text.

use std::{fmt, str::FromStr};

use compact_str::{CompactString, ToCompactString};
use model::{Date, Id, Key, Month, Table};

const FORMAT_VERSION: u32 = 1;
/// Keys of one shard share a hash tag, and with it a slot on Redis Cluster.
const SHARDS: u32 = 256;
const USUAL_KEY_BYTES: usize = 64;
const ROW_FIELD: &str = "row";

pub type Field = CompactString;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hash {
    Hotel(Id),
    Room(Id),
    /// A room's nights in one month, by day.
    Nights(Id, Month),
    /// The months in which a room has nights. The write keeps it.
    Months(Id),
    CityHotels(Id),
    HotelRooms(Id),
    /// Rooms whose nights must be published again.
    Republish,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell {
    pub hash: Hash,
    pub field: Field,
}

impl Cell {
    pub fn of(key: &Key) -> Self {
        let (hash, field) = match key {
            Key::Hotel(id) => (Hash::Hotel(id.clone()), ROW_FIELD.into()),
            Key::Room(id) => (Hash::Room(id.clone()), ROW_FIELD.into()),
            Key::Night(id, date) => (Hash::Nights(id.clone(), Month::of(*date)), Self::day(*date)),
        };
        Self { hash, field }
    }

    /// A night's field in its month.
    pub(crate) fn day(date: Date) -> Field {
        date.day().to_compact_string()
    }

    /// The number in such a field, if it is spelt as readers would ask for it.
    pub fn day_of(field: &str) -> Option<u8> {
        field.parse().ok().filter(|_| !field.starts_with(['0', '+']))
    }

    /// The place of a hotel in a city's keyset, or of a room in a hotel's.
    pub fn member(key: &Key, parent: &Id) -> Self {
        Self { hash: Hash::keyset(key.table(), parent), field: key.id().as_str().into() }
    }

    /// The place of a month in a room's index.
    pub fn month(room: &Id, month: Month) -> Self {
        Self { hash: Hash::Months(room.clone()), field: month.to_compact_string() }
    }

    /// The row that this cell holds, if it is the place of one.
    pub fn key(&self) -> Option<Key> {
        match &self.hash {
            Hash::Hotel(id) if self.field == ROW_FIELD => Some(Key::Hotel(id.clone())),
            Hash::Room(id) if self.field == ROW_FIELD => Some(Key::Room(id.clone())),
            _ => self.night(),
        }
    }

    /// The night that this cell holds, unless its field is junk.
    pub fn night(&self) -> Option<Key> {
        let Hash::Nights(room, month) = &self.hash else { return None };
        let date = month.day(Self::day_of(&self.field)?.try_into().ok()?)?;
        Some(Key::Night(room.clone(), date))
    }
}

impl Hash {
    /// None for what is kept with the state.
    pub fn shard(&self) -> Option<u32> {
        self.id().map(|id| crc32fast::hash(id.as_str().as_bytes()) % SHARDS)
    }

    /// Of the hotel, room or city that it is about.
    pub fn id(&self) -> Option<&Id> {
        match self {
            Self::Hotel(id)
            | Self::Room(id)
            | Self::Nights(id, _)
            | Self::Months(id)
            | Self::CityHotels(id)
            | Self::HotelRooms(id) => Some(id),
            Self::Republish => None,
        }
    }

    /// The keyset that lists `parent`'s rows of `table`.
    pub fn keyset(table: Table, parent: &Id) -> Self {
        match table {
            Table::Hotels => Self::CityHotels(parent.clone()),
            Table::Rooms | Table::Inventory => Self::HotelRooms(parent.clone()),
        }
    }

    /// The key without its prefix.
    fn write_to(&self, key: &mut String) {
        let (kind, id) = match self {
            Self::Hotel(id) => ("}:hotel:", id),
            Self::Room(id) => ("}:room:", id),
            Self::Nights(id, _) => ("}:nights:", id),
            Self::Months(id) => ("}:months:", id),
            Self::CityHotels(id) => ("}:city-hotels:", id),
            Self::HotelRooms(id) => ("}:hotel-rooms:", id),
            Self::Republish => return key.push_str("{state}:republish"),
        };
        // In octal, the tags fall one in each 64 slots, so that any cluster gets them evenly.
        let shard = self.shard().unwrap_or_default();
        key.push('{');
        key.extend([6, 3, 0].map(|shift| char::from(b'0' + (shard >> shift & 7) as u8)));
        key.push_str(kind);
        if let Self::Nights(_, month) = self {
            key.extend([itoa::Buffer::new().format(month.number()), ":"]);
        }
        key.push_str(id.as_str());
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut key = String::new();
        self.write_to(&mut key);
        f.write_str(&key)
    }
}

impl FromStr for Hash {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (kind, rest) =
            text.split_once("}:").and_then(|(_, name)| name.split_once(':')).ok_or(())?;
        let id = |text: &str| text.parse::<Id>().map_err(drop);
        let hash = match kind {
            "hotel" => Self::Hotel(id(rest)?),
            "room" => Self::Room(id(rest)?),
            "months" => Self::Months(id(rest)?),
            "city-hotels" => Self::CityHotels(id(rest)?),
            "hotel-rooms" => Self::HotelRooms(id(rest)?),
            "nights" => {
                let (month, room) = rest.split_once(':').ok_or(())?;
                Self::Nights(id(room)?, month.parse()?)
            }
            _ => return Err(()),
        };
        // A key under another shard or spelling is one that no reader would find.
        (hash.to_string() == text).then_some(hash).ok_or(())
    }
}

/// Puts keys under the configured prefix and the format version.
#[derive(Clone, Debug)]
pub(crate) struct Namespace(String);

impl Namespace {
    pub fn new(prefix: &str) -> Self {
        Self(format!("{prefix}:{FORMAT_VERSION}:"))
    }

    pub fn key(&self, hash: &Hash) -> String {
        let mut key = String::with_capacity(USUAL_KEY_BYTES);
        key.push_str(&self.0);
        hash.write_to(&mut key);
        key
    }

    pub fn state(&self, name: impl fmt::Display) -> String {
        format!("{}{{state}}:{name}", self.0)
    }

    pub fn pattern(&self) -> String {
        format!("{}*", self.0)
    }

    pub fn parse(&self, key: &[u8]) -> Option<Hash> {
        str::from_utf8(key).ok()?.strip_prefix(&self.0)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_a_safe_id() {
        let (names, month) = (Namespace::new("lastroom"), "202703".parse().unwrap());
        assert_eq!(names.key(&Hash::Nights(71.into(), month)), "lastroom:1:{361}:nights:202703:71");
        for id in ["a:b", "}:hotel:7", "{x}", "東京 \"1\"", "*"] {
            let id: Id = id.parse().unwrap();
            for hash in
                [Hash::Hotel(id.clone()), Hash::Nights(id.clone(), month), Hash::CityHotels(id)]
            {
                assert_eq!(names.parse(names.key(&hash).as_bytes()), Some(hash));
            }
        }
    }

    #[test]
    fn a_field_that_readers_would_not_ask_for_is_no_night() {
        let hash = Hash::Nights(71.into(), "202702".parse().unwrap());
        let night = |field: &str| Cell { hash: hash.clone(), field: field.into() }.night();
        assert_eq!(night("7"), Some(Key::Night(71.into(), "2027-02-07".parse().unwrap())));
        assert_eq!(["07", "+7", "29", "x"].map(night), [None, None, None, None]);
    }
}
