//! Checks the settings against the catalogue. Every error names the setting to change.

use anyhow::{Context, Result, ensure};
use model::Table;

use crate::{
    Catalog, Column, Kind, Mapping, Sum, TableMap, Tables,
    recipe::{Fields, Recipe, Test},
    settings::{Count, Flag, Text},
};

const MINOR_DIGITS_MAX: u8 = 8;

/// What a setting's column must be, in words and as a test.
type Need = (&'static str, fn(Kind) -> bool);
const ID: Need = ("an integer, text or a uuid", Kind::is_id);
const TEXT: Need = ("text", Kind::is_text);
const NUMBER: Need = ("an integer or a numeric", Kind::is_number);
const DATE: Need = ("a date", |kind| kind == Kind::Date);
const TIME: Need = ("a timestamp", |kind| kind == Kind::Timestamp);
// Text is left out: 'N' and 'false' would count as set.
const FLAG: Need =
    ("a boolean, a number or a time; for text use { column = ..., equals = ... }", |kind| {
        kind.is_number() || matches!(kind, Kind::Boolean | Kind::Date | Kind::Timestamp)
    });
const EXTRA: Need = ("text, a number, a boolean, a date or JSON", |kind| {
    !matches!(kind, Kind::Timestamp | Kind::Other)
});

struct Picker<'a> {
    table: Table,
    name: &'a str,
    catalog: &'a Catalog,
    picked: Vec<Column>,
}

impl Tables {
    /// `catalogs` is in the order of [`Table::ALL`], with none for a table that does not exist.
    pub fn resolve(&self, catalogs: [Option<Catalog>; 3]) -> Result<Mapping> {
        let [hotels, rooms, inventory] =
            Table::ALL.map(|table| self.resolve_table(table, catalogs[table as usize].as_ref()));
        let mapping = Mapping([hotels?, rooms?, inventory?]);
        let family = |table| match mapping.of(table).columns[0].kind {
            Kind::Padded => Kind::Text,
            kind => kind,
        };
        ensure!(
            family(Table::Rooms) == family(Table::Inventory),
            "tables.rooms.id and tables.inventory.room_id must be columns of one type"
        );
        Ok(mapping)
    }

    fn resolve_table(&self, table: Table, catalog: Option<&Catalog>) -> Result<TableMap> {
        let place = self.place(table);
        let catalog = catalog.with_context(|| {
            format!(
                "there is no table {}.{} (tables.{table}); `lastroom init` maps your own tables, and \
                 `lastroom migrate --reference-schema` creates ours",
                place.schema, place.table
            )
        })?;
        let mut picker = Picker { table, name: place.table, catalog, picked: Vec::new() };
        let (key, fields) = self.fields(&mut picker)?;
        let extra = place
            .extra
            .iter()
            .map(|name| picker.pick("extra", name, EXTRA))
            .collect::<Result<_>>()?;
        let recipe = Recipe { fields, extra, deleted: picker.test("deleted", place.deleted)? };
        let updated_at = (!place.updated_at.is_empty())
            .then(|| picker.find("updated_at", place.updated_at, TIME));
        let within_key = |columns: &Vec<String>| {
            !columns.is_empty() && columns.iter().all(|name| key.contains(&name))
        };
        Ok(TableMap {
            table,
            schema: place.schema.into(),
            name: place.table.into(),
            updated_at: updated_at.transpose()?.cloned(),
            key_is_unique: catalog.unique.iter().any(within_key),
            key_is_primary: key.iter().all(|name| catalog.primary_key.contains(name)),
            old_key_is_sent: key.iter().all(|name| catalog.identity.contains(name)),
            partitioned: catalog.partitioned,
            columns: picker.picked,
            recipe,
        })
    }

    /// With the names of the key's columns, which are picked first.
    fn fields(&self, picker: &mut Picker<'_>) -> Result<(Vec<&String>, Fields)> {
        let Self { hotels, rooms, inventory: nights } = self;
        Ok(match picker.table {
            Table::Hotels => {
                picker.pick("id", &hotels.id, ID)?;
                let fields = Fields::Hotel {
                    city: picker.pick("city_id", &hotels.city_id, ID)?,
                    name: picker.pick("name", &hotels.name, TEXT)?,
                    stars: (!hotels.stars.is_empty())
                        .then(|| picker.pick("stars", &hotels.stars, NUMBER))
                        .transpose()?,
                    active: picker.test("active", &hotels.active)?,
                };
                (vec![&hotels.id], fields)
            }
            Table::Rooms => {
                picker.pick("id", &rooms.id, ID)?;
                let fields = Fields::Room {
                    hotel: picker.pick("hotel_id", &rooms.hotel_id, ID)?,
                    name: picker.pick("name", &rooms.name, TEXT)?,
                    max_guests: picker.sum("max_guests", &rooms.max_guests)?,
                    active: picker.test("active", &rooms.active)?,
                };
                (vec![&rooms.id], fields)
            }
            Table::Inventory => {
                picker.pick("room_id", &nights.room_id, ID)?;
                picker.pick("stay_date", &nights.stay_date, DATE)?;
                let minor_digits = nights.price_minor_digits;
                ensure!(
                    minor_digits <= MINOR_DIGITS_MAX,
                    "tables.inventory.price_minor_digits is at most {MINOR_DIGITS_MAX}"
                );
                let fields = Fields::Night {
                    available: picker.sum("available", &nights.available)?,
                    price: picker.pick("price", &nights.price, NUMBER)?,
                    minor_digits,
                    currency: match &nights.currency {
                        Text::Column(name) => Ok(picker.pick("currency", name, TEXT)?),
                        Text::Constant { constant } => Err(constant.clone()),
                    },
                    closed: picker.test("closed", &nights.closed)?,
                };
                (vec![&nights.room_id, &nights.stay_date], fields)
            }
        })
    }
}

impl<'a> Picker<'a> {
    fn find(&self, setting: &str, name: &str, (needed, fits): Need) -> Result<&'a Column> {
        let (setting, columns) =
            (format!("tables.{}.{setting}", self.table), &self.catalog.columns);
        let column = columns.iter().find(|column| column.name == name).with_context(|| {
            let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
            format!(
                "the column {}.{name} is missing ({setting}); there are: {}",
                self.name,
                names.join(", ")
            )
        })?;
        ensure!(
            fits(column.kind),
            "{setting} names a column of type {}, and needs {needed}",
            column.type_name
        );
        Ok(column)
    }

    fn pick(&mut self, setting: &str, name: &str, need: Need) -> Result<usize> {
        let column = self.find(setting, name, need)?;
        Ok(self.picked.iter().position(|picked| picked == column).unwrap_or_else(|| {
            self.picked.push(column.clone());
            self.picked.len() - 1
        }))
    }

    fn test(&mut self, setting: &str, flag: &Flag) -> Result<Test> {
        Ok(match flag {
            Flag::Constant(flag) => Test::Constant(*flag),
            Flag::Column(name) => Test::IsSet(self.pick(setting, name, FLAG)?),
            Flag::Not { not } => Test::IsNotSet(self.pick(setting, not, FLAG)?),
            Flag::Equals { column, equals } => {
                Test::Equals(self.pick(setting, column, TEXT)?, equals.clone())
            }
        })
    }

    fn sum(&mut self, setting: &str, count: &Count) -> Result<Sum> {
        let signed: Vec<_> = match count {
            Count::Constant(constant) => return Ok(Sum { constant: *constant, ..Sum::default() }),
            Count::Column(name) => vec![(name, 1)],
            Count::Sum { add, subtract } => {
                add.iter().map(|n| (n, 1)).chain(subtract.iter().map(|n| (n, -1))).collect()
            }
        };
        let terms =
            signed.into_iter().map(|(name, sign)| Ok((self.pick(setting, name, NUMBER)?, sign)));
        Ok(Sum { constant: 0, terms: terms.collect::<Result<_>>()? })
    }
}
