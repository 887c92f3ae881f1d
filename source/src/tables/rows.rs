//! From a query to rows. A row that the cache cannot hold, such as one priced NaN, reads as absent.

use anyhow::Result;
use futures::TryStreamExt;
use mapping::{Column, Kind, Mapping, TableMap, Value};
use model::{Dates, Id, Key, Row, Table, date_from_epoch_days, epoch_days};
use sqlx::{
    AssertSqlSafe, PgConnection, Postgres, Row as _, ValueRef,
    postgres::{PgArguments, PgRow},
};

use super::sql;
use crate::explained;

pub(super) type Query<'a> = sqlx::query::Query<'a, Postgres, PgArguments>;

pub(super) fn query<'a>(text: String) -> Query<'a> {
    sqlx::query(AssertSqlSafe(text))
}

/// The record must begin with these columns, as `sql::fields` has them.
fn values<'a>(columns: &[Column], record: &'a PgRow) -> Option<Vec<Value<'a>>> {
    let mut values = Vec::with_capacity(columns.len());
    for (at, Column { kind, .. }) in columns.iter().enumerate() {
        let field = record.try_get_raw(at).ok()?;
        values.push(if field.is_null() {
            Value::Null
        } else {
            value(*kind, field.as_bytes().ok()?)?
        });
    }
    Some(values)
}

fn value(kind: Kind, bytes: &[u8]) -> Option<Value<'_>> {
    /// Postgres counts days from 2000.
    const DAYS_TO_2000: i64 = 10_957;
    Some(match kind {
        Kind::Integer => Value::Integer(i64::from_be_bytes(bytes.try_into().ok()?)),
        Kind::Boolean => Value::Boolean(bytes == [1]),
        Kind::Date => {
            let days = i32::from_be_bytes(bytes.try_into().ok()?);
            Value::Date(date_from_epoch_days(i64::from(days) + DAYS_TO_2000))
        }
        _ => Value::parse(kind, str::from_utf8(bytes).ok()?).ok()?,
    })
}

pub(super) fn key(map: &TableMap, record: &PgRow) -> Option<Key> {
    map.key(&values(map.key_columns(), record)?).ok()?
}

pub(super) async fn read(
    connection: &mut PgConnection,
    map: &TableMap,
    query: Query<'_>,
) -> Result<Vec<(Key, Row)>> {
    let (mut records, mut rows) = (query.fetch(connection), Vec::new());
    while let Some(record) = records.try_next().await.map_err(explained)? {
        rows.extend(
            values(&map.columns, &record)
                .and_then(|values| map.key(&values).ok()?.zip(map.row(&values).ok()?)),
        );
    }
    if !map.key_is_unique {
        // Every read must settle on the same one of two rows, and the fewer rooms are the safer.
        rows.sort_by_cached_key(|(key, row)| {
            (key.clone(), row.night().map(|night| night.rooms_left()), format!("{row:?}"))
        });
        rows.dedup_by(|later, kept| later.0 == kept.0);
    }
    Ok(rows)
}

/// The hotels or rooms whose column `by` is one of `ids`.
pub(super) async fn by_column(
    connection: &mut PgConnection,
    map: &TableMap,
    by: &Column,
    ids: &[Id],
) -> Result<Vec<(Key, Row)>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let text = format!("{} where {}", sql::select(map, &map.columns), sql::is_any(by));
    read(connection, map, query(text).bind(sql::ids(by, ids))).await
}

pub(super) async fn nights(
    connection: &mut PgConnection,
    map: &TableMap,
    rooms: &[Id],
    dates: Dates,
) -> Result<Vec<(Key, Row)>> {
    let (select, room) = (sql::select(map, &map.columns), &map.columns[0]);
    let query = query(format!("{select} where {} and {}", sql::is_any(room), sql::is_within(map)));
    read(
        connection,
        map,
        query
            .bind(sql::ids(room, rooms))
            .bind(epoch_days(dates.first))
            .bind(epoch_days(dates.last)),
    )
    .await
}

/// Those of the rows that exist.
pub(super) async fn by_key(
    connection: &mut PgConnection,
    mapping: &Mapping,
    keys: &[Key],
) -> Result<Vec<(Key, Row)>> {
    let mut rows = Vec::with_capacity(keys.len());
    for map in [Table::Hotels, Table::Rooms].map(|table| mapping.of(table)) {
        let ids: Vec<_> = keys
            .iter()
            .filter(|key| key.table() == map.table)
            .map(|key| key.id().clone())
            .collect();
        rows.extend(by_column(connection, map, &map.columns[0], &ids).await?);
    }
    let map = mapping.of(Table::Inventory);
    let nights = keys.iter().filter_map(|key| Some((key.id().as_str(), epoch_days(key.date()?))));
    let (rooms, days): (Vec<_>, Vec<_>) =
        nights.filter(|(room, _)| map.columns[0].kind.can_hold(room)).unzip();
    if !rooms.is_empty() {
        // The offset keeps this one index lookup a key, whatever the planner thinks of the table's size.
        let text = format!(
            "select night.* from unnest($1::text[]::{}[], $2::int[]) wanted(room, day), lateral (
                 {} where {} = wanted.room and {} = date 'epoch' + wanted.day offset 0) night",
            sql::cast(&map.columns[0]),
            sql::select(map, &map.columns),
            sql::id(map),
            sql::date(map)
        );
        rows.extend(read(connection, map, query(text).bind(rooms).bind(days)).await?);
    }
    Ok(rows)
}
