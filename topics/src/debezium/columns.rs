//! From a row's JSON to the values of its mapped columns. Other columns are skipped.

use std::{borrow::Cow, fmt};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use mapping::{Column, Kind, TableMap, Value};
use model::{date_from_epoch_days, parse_date};
use rust_decimal::Decimal;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::schema::{Form, Shape};

/// Borrowed, unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct OwnScale<'a> {
    scale: u32,
    #[serde(borrow)]
    value: Text<'a>,
}

/// The JSON of each column that was asked for.
pub type Picked<'a> = Vec<Option<&'a RawValue>>;

/// Finds these columns in a row, which may be null.
pub struct Picker<'c>(pub &'c [Column]);

impl<'a> DeserializeSeed<'a> for Picker<'_> {
    type Value = Option<Picked<'a>>;

    fn deserialize<D: Deserializer<'a>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Picker<'_> {
    type Value = Option<Picked<'a>>;

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut found = vec![None; self.0.len()];
        while let Some((Text(name), json)) = fields.next_entry()? {
            if let Some(at) = self.0.iter().position(|column| column.name == name) {
                found[at] = Some(json);
            }
        }
        Ok(Some(found))
    }
}

pub fn pick<'a>(columns: &[Column], row: &'a str) -> Result<Option<Picked<'a>>> {
    Ok(Picker(columns).deserialize(&mut serde_json::Deserializer::from_str(row))?)
}

pub fn key_values<'a>(map: &TableMap, shape: &Shape, row: &'a str) -> Result<Vec<Value<'a>>> {
    values(map, shape, pick(map.key_columns(), row)?.context("the row is null")?)
}

pub fn values<'a>(map: &TableMap, shape: &Shape, found: Picked<'a>) -> Result<Vec<Value<'a>>> {
    let mut values = Vec::with_capacity(found.len());
    for (at, json) in found.into_iter().enumerate() {
        let json = json.with_context(|| format!("the column {} is missing", map.describe(at)))?;
        values.push(
            value(map.columns[at].kind, shape.0[at], json.get())
                .with_context(|| map.describe(at))?,
        );
    }
    Ok(values)
}

fn value(kind: Kind, form: Form, json: &str) -> Result<Value<'_>> {
    let text = || serde_json::from_str(json).map(|Text(text)| text).context("not text");
    Ok(match kind {
        _ if json == "null" => Value::Null,
        Kind::Integer | Kind::Timestamp | Kind::Other => Value::parse(kind, json)?,
        Kind::Boolean => Value::Boolean(json.parse().context("not a boolean")?),
        Kind::Text | Kind::Padded | Kind::Uuid | Kind::Label => Value::text(kind, text()?),
        Kind::Date => Value::Date(match json.parse() {
            Ok(days) => date_from_epoch_days(days),
            Err(_) => parse_date(text()?.trim_end_matches('Z')),
        }),
        Kind::Decimal { precision, .. } => match (json.as_bytes()[0], form) {
            (b'{', _) => {
                let OwnScale { scale, value } = serde_json::from_str(json)?;
                Value::decimal(kind, unscaled(&value.0, scale)?)
            }
            (b'"', Form::Scaled(scale)) => Value::decimal(kind, unscaled(&text()?, scale)?),
            (b'"', Form::Text) => Value::parse(kind, json.trim_matches('"'))?,
            (b'"', Form::Unknown) => bail!(
                "its scale is unknown: without schemas, set kafka.decimals to the connector's decimal.handling.mode"
            ),
            // Connect's `decimal.format=numeric` is exact, and so is a double that has few digits.
            _ if matches!(form, Form::Scaled(_))
                || precision.is_some_and(|digits| digits <= f64::DIGITS) =>
            {
                Value::parse(kind, json)?
            }
            _ => bail!(
                "a double cannot hold it exactly: set the connector's decimal.handling.mode=precise"
            ),
        },
    })
}

/// From big-endian two's complement.
fn unscaled(base64: &str, scale: u32) -> Result<Decimal> {
    const TOO_LONG: &str = "not a decimal of at most 28 digits";
    let bytes = BASE64_STANDARD.decode(base64).context("not base64")?;
    ensure!((1..=size_of::<i128>()).contains(&bytes.len()), TOO_LONG);
    let whole = bytes[1..]
        .iter()
        .fold(i128::from(bytes[0].cast_signed()), |sum, byte| sum << 8 | i128::from(*byte));
    Decimal::try_from_i128_with_scale(whole, scale).ok().context(TOO_LONG)
}
