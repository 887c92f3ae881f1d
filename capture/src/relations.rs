//! From row messages to changes, by the layout that Postgres last sent for each table.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, bail};
use mapping::{Changed, Mapping, TableMap, Value};
use model::{Key, Table, UNCHANGED};

use crate::pgoutput::{self, Datum, Message, Tuple};

#[expect(clippy::large_enum_variant, reason = "nearly every one is the large one")]
pub enum Decoded {
    Rows(Table, Changed),
    /// With its key, if that much could be read.
    Unreadable(anyhow::Error, Option<Key>),
    Truncate(Table),
}

/// Where each mapped column is in a tuple.
type Places = Vec<Option<usize>>;

pub struct Relations {
    mapping: Arc<Mapping>,
    /// None for a table that is published but not mapped.
    known: HashMap<u32, Option<(Table, Places)>>,
}

impl Relations {
    pub fn new(mapping: Arc<Mapping>) -> Self {
        Self { mapping, known: HashMap::new() }
    }

    /// Fails only if the stream itself is broken.
    pub fn decode(&mut self, bytes: &[u8]) -> Result<Option<Decoded>> {
        let layout = |id| {
            self.known.get(&id).map(Option::as_ref).context("a row came before its table's layout")
        };
        Ok(
            match pgoutput::parse(bytes).context("Postgres sent a message that is not pgoutput")? {
                Message::Relation { id, schema, name, columns } => {
                    let mut maps = Table::ALL.into_iter().map(|table| self.mapping.of(table));
                    let layout =
                        maps.find(|map| map.schema == schema && map.name == name).map(|map| {
                            let place = |column: &mapping::Column| {
                                columns.iter().position(|name| *name == column.name)
                            };
                            (map.table, map.columns.iter().map(place).collect())
                        });
                    self.known.insert(id, layout);
                    None
                }
                Message::Row { relation, old, new } => layout(relation)?.map(|(table, places)| {
                    row(self.mapping.of(*table), places, old.as_ref(), new.as_ref())
                }),
                Message::Truncate(ids) => {
                    ids.into_iter().find_map(|id| Some(Decoded::Truncate(layout(id).ok()??.0)))
                }
                Message::Other => None,
            },
        )
    }
}

fn row(
    map: &TableMap,
    places: &Places,
    old: Option<&Tuple<'_>>,
    new: Option<&Tuple<'_>>,
) -> Decoded {
    let key_places = &places[..map.key_columns().len()];
    let changed = || {
        let old = old.map(|tuple| values(map, key_places, tuple)).transpose()?;
        map.changed(
            old.as_deref(),
            new.map(|tuple| values(map, places, tuple)).transpose()?.as_deref(),
        )
    };
    match changed() {
        Ok(changed) => Decoded::Rows(map.table, changed),
        Err(error) => {
            let key = |tuple| map.key(&values(map, key_places, tuple).ok()?).ok()?;
            // One that changed its key is about two rows.
            Decoded::Unreadable(
                error,
                new.and_then(key)
                    .filter(|new| old.is_none_or(|old| key(old).as_ref() == Some(new))),
            )
        }
    }
}

fn values<'a>(
    map: &TableMap,
    places: &[Option<usize>],
    tuple: &Tuple<'a>,
) -> Result<Vec<Value<'a>>> {
    let value = |(at, place): (usize, &Option<usize>)| {
        let kind = map.columns[at].kind;
        match place.and_then(|place| tuple.get(place)) {
            None => bail!("the column {} is missing", map.describe(at)),
            Some(Datum::Null) => Ok(Value::Null),
            Some(Datum::Unchanged) => {
                Value::parse(kind, UNCHANGED).with_context(|| map.describe(at))
            }
            Some(Datum::Text(bytes)) => {
                Value::parse(kind, str::from_utf8(bytes)?).with_context(|| map.describe(at))
            }
        }
    };
    places.iter().enumerate().map(value).collect()
}
