//! From the reference schema's columns to rows. Other columns are ignored.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use model::{Hotel, Key, Night, Room, Row, Table, date_from_epoch_days};
use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::schema::PriceForm;

#[derive(Deserialize)]
struct IdColumn {
    id: i64,
}

#[derive(Deserialize)]
struct NightKeyColumns {
    room_id: i64,
    stay_date: i64,
}

#[derive(Deserialize)]
struct HotelColumns {
    id: i64,
    city_id: i64,
    name: String,
    stars: Option<i16>,
    active: bool,
}

#[derive(Deserialize)]
struct RoomColumns {
    id: i64,
    hotel_id: i64,
    name: String,
    max_guests: i32,
    active: bool,
}

#[derive(Deserialize)]
struct NightColumns<'a> {
    room_id: i64,
    stay_date: i64,
    available: i32,
    #[serde(borrow)]
    price: &'a RawValue,
    currency: compact_str::CompactString,
    closed: bool,
}

#[derive(Deserialize)]
struct OwnScale {
    scale: u32,
    value: String,
}

/// None for a night whose date no calendar has.
pub fn key(table: Table, columns: &str) -> Result<Option<Key>> {
    Ok(match table {
        Table::Hotels => Some(Key::Hotel(parse::<IdColumn>(table, columns)?.id.into())),
        Table::Rooms => Some(Key::Room(parse::<IdColumn>(table, columns)?.id.into())),
        Table::Inventory => {
            let NightKeyColumns { room_id, stay_date } = parse(table, columns)?;
            night_key(room_id, stay_date)
        }
    })
}

pub fn row(
    table: Table,
    columns: &str,
    price_form: Option<PriceForm>,
) -> Result<(Option<Key>, Row)> {
    Ok(match table {
        Table::Hotels => {
            let HotelColumns { id, city_id, name, stars, active } = parse(table, columns)?;
            (
                Some(Key::Hotel(id.into())),
                Row::Hotel(Hotel { city_id: city_id.into(), name, stars, active }),
            )
        }
        Table::Rooms => {
            let RoomColumns { id, hotel_id, name, max_guests, active } = parse(table, columns)?;
            (
                Some(Key::Room(id.into())),
                Row::Room(Room { hotel_id: hotel_id.into(), name, max_guests, active }),
            )
        }
        Table::Inventory => {
            let NightColumns { room_id, stay_date, available, price, currency, closed } =
                parse(table, columns)?;
            let price = decimal(price.get(), price_form.context("no form is known for the price")?)
                .context("inventory.price is not a decimal of at most 28 digits")?;
            // `char(3)` comes padded, which Postgres does not count as part of the value.
            let currency = currency.trim_end_matches(' ').into();
            (
                night_key(room_id, stay_date),
                Row::Night(Night { available, price, currency, closed }),
            )
        }
    })
}

fn parse<'a, T: Deserialize<'a>>(table: Table, columns: &'a str) -> Result<T> {
    serde_json::from_str(columns).with_context(|| format!("cannot read a row of {table}"))
}

fn night_key(room_id: i64, epoch_days: i64) -> Option<Key> {
    Some(Key::Night(room_id.into(), date_from_epoch_days(epoch_days)?))
}

fn decimal(json: &str, form: PriceForm) -> Result<Decimal> {
    let OwnScale { scale, value } = match form {
        PriceForm::Text => return Ok(Decimal::from_str_exact(serde_json::from_str(json)?)?),
        PriceForm::OwnScale => serde_json::from_str(json)?,
        PriceForm::Scaled(scale) => OwnScale { scale, value: serde_json::from_str(json)? },
    };
    // Big-endian two's complement.
    let bytes = BASE64_STANDARD.decode(value)?;
    ensure!((1..=size_of::<i128>()).contains(&bytes.len()), "it has {} bytes", bytes.len());
    let unscaled = bytes[1..]
        .iter()
        .fold(i128::from(bytes[0].cast_signed()), |sum, byte| sum << 8 | i128::from(*byte));
    Ok(Decimal::try_from_i128_with_scale(unscaled, scale)?)
}
