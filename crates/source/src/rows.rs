//! From keys to rows, alike for a plain table and for a query.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use jiff::Timestamp;
use mapping::{Column, Keyless, Kind, Parent, TableMap, Value, split_id};
use model::{Dates, ID_BYTES_MAX, Id, Key, Row, Scope, Table, date_from_epoch_days, epoch_days};
use sqlx::{PgConnection, Row as _, ValueRef, postgres::PgRow};

use crate::{
    Source, explained,
    sql::{self, Parameters, Query},
};

/// These are enough to name the fault.
const KEYLESS_ROWS_MAX: usize = 1000;

#[derive(Debug, Default)]
pub struct Rows {
    pub found: Vec<(Key, Row)>,
    /// The cache holds nothing for these.
    pub rejected: Vec<Rejected>,
    /// When a query's row must be read again, though nothing has changed.
    pub expiries: Vec<(Key, Timestamp)>,
}

/// A row for which the cache has no place: its key cannot be read, or another row has it too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejected {
    pub table: Table,
    /// None if it cannot be read.
    pub key: Option<Key>,
    pub reason: String,
    /// Whose answers lack it. None if it would be in nobody's.
    pub scope: Option<Scope>,
}

impl Rejected {
    pub fn keyless(table: Table, Keyless { reason, scope }: Keyless) -> Self {
        Self { table, key: None, reason, scope }
    }
}

/// One id's rows. The dates mean nothing to a table that has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    pub id: Id,
    pub dates: Dates,
}

impl Rows {
    pub(crate) fn extend(&mut self, more: Self) {
        self.found.extend(more.found);
        self.rejected.extend(more.rejected);
        self.expiries.extend(more.expiries);
    }

    pub fn ids(&self) -> Vec<Id> {
        self.found.iter().map(|(key, _)| key.id().clone()).collect()
    }

    fn add(&mut self, map: &TableMap, record: &PgRow) -> Result<()> {
        let values = values(map, &map.columns, record)?;
        match map.key(&values) {
            Ok(Some(key)) => {
                let has_expiry = record.len() > map.columns.len();
                let expiry = has_expiry.then(|| record.try_get(map.columns.len()).ok()).flatten();
                let expiry = expiry.and_then(|at| Timestamp::from_millisecond(at).ok());
                self.expiries.extend(expiry.map(|at| (key.clone(), at)));
                self.found.extend(map.row(&values).map(|row| (key, row)));
            }
            Ok(None) => {}
            Err(error) => {
                let keyless = map.keyless(&values, &error);
                self.rejected.extend(keyless.map(|row| Rejected::keyless(map.table, *row)));
            }
        }
        Ok(())
    }

    /// Nothing says which of two rows with one key is right.
    fn reject_twins(&mut self, map: &TableMap) {
        let mut keys = Vec::from_iter(self.found.iter().map(|(key, _)| key));
        keys.sort_unstable();
        let twins = BTreeSet::from_iter(
            keys.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0].clone()),
        );
        let twins = self.found.extract_if(.., |(key, _)| twins.contains(key));
        let twins = BTreeSet::from_iter(twins.map(|(key, row)| (Scope::of_row(&key, &row), key)));
        self.rejected.extend(twins.into_iter().map(|(scope, key)| Rejected {
            table: map.table,
            reason: format!(
                "{} has more than one row for {key}, so its key is not unique",
                map.name
            ),
            key: Some(key),
            scope: Some(scope),
        }));
    }
}

/// The record must begin with these columns, as `sql::fields` has them.
fn values<'a>(map: &TableMap, columns: &[Column], record: &'a PgRow) -> Result<Vec<Value<'a>>> {
    let mut values = Vec::with_capacity(columns.len());
    for (at, column) in columns.iter().enumerate() {
        let field = record.try_get_raw(at)?;
        let bytes = (!field.is_null()).then(|| field.as_bytes().ok()).flatten();
        values.push(
            bytes
                .map_or(Ok(Value::Null), |bytes| value(column, bytes))
                .with_context(|| map.describe(at))?,
        );
    }
    Ok(values)
}

fn value<'a>(column: &Column, bytes: &'a [u8]) -> Result<Value<'a>> {
    /// Postgres counts days from 2000.
    const DAYS_TO_2000: i64 = 10_957;
    Ok(match column.kind {
        Kind::Integer => Value::Integer(i64::from_be_bytes(bytes.try_into()?)),
        Kind::Boolean => Value::Boolean(bytes == [1]),
        Kind::Date | Kind::Day => Value::Date(date_from_epoch_days(
            i64::from(i32::from_be_bytes(bytes.try_into()?)) + DAYS_TO_2000,
        )),
        Kind::Instant => {
            let micros = i64::from_be_bytes(bytes.try_into()?);
            let since_1970 = micros.checked_add(DAYS_TO_2000 * 86_400_000_000);
            Value::instant(
                since_1970.and_then(|at| Timestamp::from_microsecond(at).ok()),
                micros < 0,
            )
        }
        _ => sql::read_field(column, bytes)?,
    })
}

pub(crate) fn key(map: &TableMap, record: &PgRow) -> Option<Key> {
    map.key(&values(map, map.key_columns(), record).ok()?).ok()?
}

/// The statement must begin as `sql::select` does.
pub(crate) async fn fetch(
    connection: &mut PgConnection,
    map: &TableMap,
    statement: Query,
) -> Result<Rows> {
    let mut records = statement.fetch(connection);
    let mut rows = Rows::default();
    while let Some(record) = records.try_next().await.map_err(explained)? {
        rows.add(map, &record)?;
    }
    if !map.key_is_unique {
        rows.reject_twins(map);
    }
    Ok(rows)
}

pub(crate) fn by_columns(map: &TableMap, columns: &[Column], ids: &[Id]) -> Query {
    let mut parameters = Parameters::default();
    let text = format!(
        "{} where {}",
        sql::select(map),
        parameters.is_among(columns, ids.iter().map(Id::as_str))
    );
    parameters.query(text)
}

/// A dated table has no parents, so none of its rows.
pub(crate) fn by_parents(map: &TableMap, parents: &[Id]) -> Query {
    match map.parent() {
        Some(Parent::Columns(columns)) => by_columns(map, &columns, parents),
        Some(Parent::Constant(id)) if parents.contains(id) => {
            Parameters::default().query(sql::select(map))
        }
        _ => by_columns(map, map.id_columns(), &[]),
    }
}

/// Of a dated table.
pub(crate) fn by_ids(map: &TableMap, ids: &[Id], dates: Dates) -> Query {
    by_spans(map, &Vec::from_iter(ids.iter().map(|id| KeyRange { id: id.clone(), dates })))
}

pub(crate) fn by_spans(map: &TableMap, spans: &[KeyRange]) -> Query {
    let (text, parameters) = spans_sql(map, spans);
    parameters.query(text)
}

pub(crate) fn spans_sql(map: &TableMap, spans: &[KeyRange]) -> (String, Parameters) {
    let columns = map.id_columns();
    let kept = map.query.as_ref().map(|query| query.kept(Timestamp::now()));
    let wanted = spans.iter().filter_map(|KeyRange { id, dates }| {
        let dates = kept.map_or(*dates, |kept| kept.narrowed(Some(dates.first), Some(dates.last)));
        Some((split_id(columns, id.as_str())?, (epoch_days(dates.first), epoch_days(dates.last))))
    });
    let (ids, (firsts, lasts)): (Vec<_>, (Vec<_>, Vec<_>)) = wanted.unzip();
    let mut parameters = Parameters::default();
    let arrays = format!(
        "{}, {}, {}",
        parameters.bind(firsts),
        parameters.bind(lasts),
        parameters.arrays(columns, &ids)
    );
    let names = Vec::from_iter((0..columns.len()).map(|at| format!("lastroom_id_{at}")));
    let conditions = columns
        .iter()
        .zip(&names)
        .map(|(column, name)| format!("{} = {name}", sql::column(column)));
    let within =
        map.date_column().map(|date| sql::is_between(date, "lastroom_first", "lastroom_last"));
    let nights = match (&map.query, &within) {
        (Some(_), Some(_)) => {
            "with nights (stay_date) as (select date 'epoch' + day from generate_series(lastroom_first, lastroom_last) lastroom_nights (day))"
        }
        _ => "",
    };
    // The offset keeps this one index lookup for each span, whatever the planner thinks of the table's size.
    let text = format!(
        "select found.* from unnest({arrays}) lastroom_wanted (lastroom_first, lastroom_last, {}),
         lateral ({nights} {} where {} offset 0) found",
        names.join(", "),
        sql::select(map),
        Vec::from_iter(conditions.chain(within)).join(" and ")
    );
    (text, parameters)
}

/// Those of the keys that are this table's. Dates that follow one another share a span.
pub(crate) fn spans_of(table: Table, keys: &[Key]) -> Vec<KeyRange> {
    let mut spans: Vec<KeyRange> = Vec::new();
    for key in BTreeSet::from_iter(keys.iter().filter(|key| key.table() == table)) {
        let date = key.date().unwrap_or_default();
        match spans.last_mut() {
            Some(span) if span.id == *key.id() && span.dates.last.tomorrow().ok() == Some(date) => {
                span.dates.last = date
            }
            _ => spans
                .push(KeyRange { id: key.id().clone(), dates: Dates { first: date, last: date } }),
        }
    }
    spans
}

impl Source {
    /// Those of the rows that exist.
    pub async fn rows(&self, keys: &[Key]) -> Result<Rows> {
        let mut rows = Rows::default();
        for map in self.mapping().await?.iter() {
            let spans = spans_of(map.table, keys);
            if !spans.is_empty() {
                rows.extend(self.fetch(map, by_spans(map, &spans)).await?);
            }
        }
        Ok(rows)
    }

    /// The hotels of these cities, the rooms of these hotels, and so on. A table that is not mapped has none.
    pub async fn children(&self, table: Table, parents: &[Id]) -> Result<Rows> {
        let mapping = self.mapping().await?;
        let Some(map) = mapping.get(table) else { return Ok(Rows::default()) };
        self.fetch(map, by_parents(map, parents)).await
    }

    /// The rows that these ids have in a dated table.
    pub async fn dated(&self, table: Table, ids: &[Id], dates: Dates) -> Result<Rows> {
        let mapping = self.mapping().await?;
        let map = mapping.of(table);
        self.fetch(map, by_ids(map, ids, dates)).await
    }

    /// The rows of a table without dates whose id is null, empty or too long. No read by id meets them.
    pub async fn keyless(&self, table: Table) -> Result<Vec<Rejected>> {
        let mapping = self.mapping().await?;
        let map = mapping.of(table);
        let columns = map.id_columns();
        let is_always_id = |column: &Column| {
            !column.is_nullable && matches!(column.kind, Kind::Integer | Kind::Uuid)
        };
        if columns.iter().all(is_always_id) {
            return Ok(Vec::new());
        }
        let text = format!(
            "{} where not ({}) is not null or octet_length(concat_ws('-', {})) not between 1 and {ID_BYTES_MAX} limit {KEYLESS_ROWS_MAX}",
            sql::select(map),
            sql::list(columns, sql::column),
            sql::list(columns, sql::column)
        );
        Ok(self.fetch(map, Parameters::default().query(text)).await?.rejected)
    }

    /// With no version, so only for looking.
    pub(crate) async fn fetch(&self, map: &TableMap, statement: Query) -> Result<Rows> {
        self.reading(map, async |connection| fetch(connection, map, statement).await).await
    }

    /// A plain table may be read on the standby. A query is read on the primary, under its guards.
    pub(crate) async fn reading<T>(
        &self,
        map: &TableMap,
        read: impl AsyncFnOnce(&mut PgConnection) -> Result<T>,
    ) -> Result<T> {
        if map.query.is_none() {
            return read(&mut *self.reader().await?).await;
        }
        let mut connection = self.primary.acquire().await?;
        let mut transaction = self.begin_query(&mut connection, map).await?;
        let outcome =
            read(&mut transaction).await.map_err(|error| self.query_failure(map, error))?;
        transaction.commit().await.map_err(explained).map(|()| outcome)
    }
}
