//! The values that every role shares, and the rules about them. No I/O.
//!
//! Internal to lastroom: this API may change in any release.

mod availability;
mod calendar;
mod change;
mod epoch;
mod harm;
mod id;
mod incident;
mod offsets;
mod persuasion;
mod price;
mod row;
mod scope;
mod share;
mod sighting;
mod stay;
mod trust;
mod version;

pub use availability::{HotelAnswer, HotelStock, RoomAnswer, RoomStock, Status};
pub use calendar::{
    Date, Dates, Month, date_from_epoch_days, epoch_days, horizon, parse_date, utc_date,
};
pub use change::{Change, Digest, Discard, Instruction, Origin};
pub use epoch::{Capture, Epoch, Epochs, Lineage, Succession, Witness, succession};
pub use harm::Harm;
pub use id::{GivenId, ID_BYTES_MAX, Id};
pub use incident::{Class, Sign};
pub use offsets::{Offsets, Partition, Position};
pub use persuasion::{Level, Markets, Persuasion, PersuasionRule};
pub use price::price_text;
pub use row::{Extra, Hotel, Key, Night, Room, Row, TEXT_BYTES_MAX, Table, UNCHANGED};
pub use scope::Scope;
pub use share::Share;
pub use sighting::{Sighting, time_to_sell};
pub use stay::{GUESTS_MAX, STAY_NIGHTS_MAX, Stay, StayError};
pub use trust::{DOUBTED_SCOPES_MAX, Trust};
pub use version::Version;

/// Hotels on a page of a city or of a search.
pub const PAGE_HOTELS_DEFAULT: u32 = 50;
pub const PAGE_HOTELS_MAX: u32 = 1000;
