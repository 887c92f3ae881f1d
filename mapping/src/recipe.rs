//! A mapping that has been checked against the catalogue, and the making of rows by it.

use anyhow::{Context, Result, ensure};
use model::{Digest, Extra, Hotel, Id, Key, Night, Room, Row, TEXT_BYTES_MAX, Table};
use serde::Serialize;

use crate::{Column, Value};

/// What one event does: it may leave one key, and may write or delete another.
pub type Changed = [Option<(Key, Option<Row>)>; 2];

#[derive(Debug, PartialEq, Eq)]
pub struct Mapping(pub(crate) [TableMap; Table::ALL.len()]);

#[derive(Debug, PartialEq, Eq)]
pub struct TableMap {
    pub table: Table,
    pub schema: String,
    pub name: String,
    /// Those that are mapped: the id first, then a night's date or a row's parent. Values come in this order.
    pub columns: Vec<Column>,
    pub updated_at: Option<Column>,
    /// If not, a row's going does not mean that its key is free.
    pub key_is_unique: bool,
    /// If so, a change of key arrives as a delete and an insert.
    pub key_is_primary: bool,
    /// If not, a delete does not say which key it was.
    pub old_key_is_sent: bool,
    pub partitioned: bool,
    pub(crate) recipe: Recipe,
}

/// Each `usize` is a position in the table's columns.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Recipe {
    pub fields: Fields,
    pub deleted: Test,
    pub extra: Vec<usize>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Fields {
    Hotel {
        city: usize,
        name: usize,
        stars: Option<usize>,
        active: Test,
    },
    Room {
        hotel: usize,
        name: usize,
        max_guests: Sum,
        active: Test,
    },
    Night {
        available: Sum,
        price: usize,
        minor_digits: u8,
        currency: Result<usize, String>,
        closed: Test,
    },
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Test {
    Constant(bool),
    IsSet(usize),
    IsNotSet(usize),
    Equals(usize, String),
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Sum {
    pub constant: i32,
    /// Each column with its sign.
    pub terms: Vec<(usize, i8)>,
}

impl Mapping {
    pub fn of(&self, table: Table) -> &TableMap {
        &self.0[table as usize]
    }

    /// Changes with anything that could give the same columns another row.
    pub fn fingerprint(&self) -> Digest {
        let parts = self.0.each_ref().map(|map| {
            let columns: Vec<_> =
                map.columns.iter().map(|column| (&column.name, column.kind)).collect();
            (&map.schema, &map.name, columns, &map.recipe, map.old_key_is_sent)
        });
        Digest::of(&serde_json::to_vec(&parts).expect("a mapping is plain data"))
    }
}

impl Test {
    fn holds(&self, values: &[Value<'_>]) -> bool {
        match self {
            Self::Constant(flag) => *flag,
            Self::IsSet(at) => values[*at].is_set(),
            Self::IsNotSet(at) => !values[*at].is_set(),
            Self::Equals(at, word) => values[*at].words().is_some_and(|words| words == *word),
        }
    }
}

impl TableMap {
    pub fn key_columns(&self) -> &[Column] {
        &self.columns[..if self.table == Table::Inventory { 2 } else { 1 }]
    }

    pub fn parent_column(&self) -> Option<&Column> {
        match self.recipe.fields {
            Fields::Hotel { city: at, .. } | Fields::Room { hotel: at, .. } => {
                Some(&self.columns[at])
            }
            Fields::Night { .. } => None,
        }
    }

    pub fn available(&self) -> Option<&Sum> {
        if let Fields::Night { available, .. } = &self.recipe.fields {
            Some(available)
        } else {
            None
        }
    }

    /// Such as `inventory.price`, for errors.
    pub fn describe(&self, column: usize) -> String {
        format!("{}.{}", self.name, self.columns[column].name)
    }

    /// Needs only the key's values. None for a night whose date no calendar has.
    pub fn key(&self, values: &[Value<'_>]) -> Result<Option<Key>> {
        let id = self.id(values, 0)?;
        Ok(match (self.table, values.get(1)) {
            (Table::Hotels, _) => Some(Key::Hotel(id)),
            (Table::Rooms, _) => Some(Key::Room(id)),
            (Table::Inventory, Some(Value::Date(date))) => date.map(|date| Key::Night(id, date)),
            (Table::Inventory, _) => return Err(anyhow::anyhow!(self.null(1))),
        })
    }

    /// `old` holds the key's values, where the event carries them. With no `new` it is a delete.
    pub fn changed(&self, old: Option<&[Value<'_>]>, new: Option<&[Value<'_>]>) -> Result<Changed> {
        ensure!(
            new.is_some() || (old.is_some() && self.old_key_is_sent),
            "a delete from {} does not say which row went: `lastroom doctor` gives the replica identity to set",
            self.name
        );
        let left =
            old.filter(|_| self.old_key_is_sent).map(|old| self.key(old)).transpose()?.flatten();
        let key = new.map(|new| self.key(new)).transpose()?.flatten();
        let left = left.filter(|left| Some(left) != key.as_ref()).map(|left| (left, None));
        Ok([left, key.zip(new).map(|(key, new)| self.row(new).map(|row| (key, row))).transpose()?])
    }

    /// None for a row that is marked as deleted.
    pub fn row(&self, values: &[Value<'_>]) -> Result<Option<Row>> {
        if self.recipe.deleted.holds(values) {
            return Ok(None);
        }
        let text = |at: usize| values[at].words().with_context(|| self.null(at));
        let mut extra = Extra::new();
        extra.extend(
            self.recipe.extra.iter().map(|at| (self.columns[*at].name.clone(), values[*at].json())),
        );
        let row = match &self.recipe.fields {
            Fields::Hotel { city, name, stars, active } => Row::Hotel(Hotel {
                city_id: self.id(values, *city)?,
                name: text(*name)?.into(),
                stars: stars
                    .and_then(|at| values[at].number()?.normalize().to_string().parse().ok()),
                active: active.holds(values),
                extra,
            }),
            Fields::Room { hotel, name, max_guests, active } => Row::Room(Room {
                hotel_id: self.id(values, *hotel)?,
                name: text(*name)?.into(),
                max_guests: self.sum(values, max_guests)?,
                active: active.holds(values),
                extra,
            }),
            Fields::Night { available, price: at, minor_digits, currency, closed } => {
                let mut price = values[*at].number().with_context(|| self.null(*at))?;
                price.set_scale(price.scale() + u32::from(*minor_digits))?;
                let currency = currency
                    .as_ref()
                    .map_or_else(|constant| Ok(constant.into()), |at| text(*at))?;
                ensure!(!currency.contains('\t'), "a currency in {} holds a tab", self.name);
                let (available, closed) = (self.sum(values, available)?, closed.holds(values));
                Row::Night(Night { available, price, currency: currency.into(), closed, extra })
            }
        };
        ensure!(
            !row.is_too_long(),
            "a row of {} holds over {TEXT_BYTES_MAX} bytes of text",
            self.name
        );
        Ok(Some(row))
    }

    fn id(&self, values: &[Value<'_>], at: usize) -> Result<Id> {
        match &values[at] {
            Value::Integer(number) => Ok((*number).into()),
            Value::Text(text) => text.parse().with_context(|| self.describe(at)),
            _ => Err(anyhow::anyhow!(self.null(at))),
        }
    }

    fn sum(&self, values: &[Value<'_>], sum: &Sum) -> Result<i32> {
        let mut total = i128::from(sum.constant);
        for (at, sign) in &sum.terms {
            let whole = match &values[*at] {
                Value::Integer(number) => i128::from(*number),
                Value::Decimal(number) => number.floor().mantissa(),
                _ => return Err(anyhow::anyhow!(self.null(*at))),
            };
            total += whole * i128::from(*sign);
        }
        total.try_into().with_context(|| format!("a count in {} is {total}", self.name))
    }

    fn null(&self, column: usize) -> String {
        format!("{} is null", self.describe(column))
    }
}
