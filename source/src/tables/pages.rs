//! Unfenced, bounded reads that find which rows to look at. A page goes on after an id as Postgres
//! spells and orders it.

use anyhow::Result;
use jiff::Timestamp;
use mapping::TableMap;
use model::{Dates, Id, Key, Row, Table, epoch_days};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row as _};

use super::{Source, rows, sql};
use crate::explained;

const ROOMS_PER_PAGE_MAX: i64 = 500;

/// A range of room ids, whose nights are read in one scan.
#[derive(Debug)]
pub struct NightsPage {
    after: Option<String>,
    /// None on the last page.
    pub last: Option<String>,
    /// The rooms in the range that have a row of their own.
    pub rooms: Vec<Id>,
}

/// A row's place in the order of `updated_at`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changed {
    micros: i64,
    /// Empty before every row of that moment.
    key: Vec<String>,
}

impl Changed {
    pub fn before(moment: Timestamp) -> Self {
        Self { micros: moment.as_microsecond(), key: Vec::new() }
    }
}

fn valid(ids: Vec<String>) -> Vec<Id> {
    ids.iter().filter_map(|id| id.parse().ok()).collect()
}

impl Source {
    /// Up to `limit` ids of hotels or of rooms, and the last of them unless no more follow.
    pub async fn ids(
        &self,
        table: Table,
        after: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Id>, Option<String>)> {
        let mapping = self.mapping().await?;
        let map = mapping.of(table);
        let (id, select) =
            (sql::id(map), format!("select {}::text from {} t", sql::id(map), sql::table(map)));
        let text = format!("{select} where {} order by {id} limit $2", sql::is_after(map, after));
        let query = sqlx::query_scalar(AssertSqlSafe(text)).bind(after).bind(limit as i64);
        let ids: Vec<String> =
            query.fetch_all(&mut *self.reader().await?).await.map_err(explained)?;
        let last = ids.get(limit - 1).cloned();
        Ok((valid(ids), last))
    }

    /// The hotels of these cities, or the rooms of these hotels.
    pub async fn children(&self, table: Table, parents: &[Id]) -> Result<Vec<Id>> {
        let mapping = self.mapping().await?;
        let map = mapping.of(table);
        let parent = map.parent_column().expect("hotels and rooms have parents");
        let rows = rows::by_column(&mut *self.reader().await?, map, parent, parents).await?;
        Ok(rows.into_iter().map(|(key, _)| key.id().clone()).collect())
    }

    /// Those of the rows that exist.
    pub async fn rows(&self, keys: &[Key]) -> Result<Vec<(Key, Row)>> {
        let mapping = self.mapping().await?;
        rows::by_key(&mut *self.reader().await?, &mapping, keys).await
    }

    pub async fn nights(&self, rooms: &[Id], dates: Dates) -> Result<Vec<(Key, Row)>> {
        let mapping = self.mapping().await?;
        rows::nights(&mut *self.reader().await?, mapping.of(Table::Inventory), rooms, dates).await
    }

    /// Whole rooms, with about `limit` nights.
    pub async fn nights_page(&self, after: Option<String>, limit: usize) -> Result<NightsPage> {
        let mapping = self.mapping().await?;
        let maps = [Table::Inventory, Table::Rooms].map(|table| mapping.of(table));
        let ahead = |map: &TableMap| {
            format!(
                "select {} as id from {} t where {}",
                sql::id(map),
                sql::table(map),
                sql::is_after(map, after.as_deref())
            )
        };
        let ([nights, rooms], mut connection) = (maps.map(ahead), self.reader().await?);

        let text = format!(
            "select least(({nights} order by 1 offset $2 limit 1), ({rooms} order by 1 offset $3 limit 1))::text"
        );
        let query = sqlx::query_scalar(AssertSqlSafe(text))
            .bind(&after)
            .bind(limit as i64)
            .bind(ROOMS_PER_PAGE_MAX);
        let last: Option<String> = query.fetch_one(&mut *connection).await.map_err(explained)?;

        let up_to = sql::is_up_to(maps[1], last.as_deref(), 2);
        let text = format!("select id::text from ({rooms} and {up_to}) ids");
        let query = sqlx::query_scalar(AssertSqlSafe(text)).bind(&after).bind(&last);
        let rooms = valid(query.fetch_all(&mut *connection).await.map_err(explained)?);
        Ok(NightsPage { after, last, rooms })
    }

    /// Also those whose room has no row.
    pub async fn nights_of(&self, page: &NightsPage, dates: Dates) -> Result<Vec<(Key, Row)>> {
        let mapping = self.mapping().await?;
        let (map, after, last) =
            (mapping.of(Table::Inventory), page.after.as_deref(), page.last.as_deref());
        let query = rows::query(format!(
            "{} where {} and {} and {}",
            sql::select(map, &map.columns),
            sql::is_after(map, after),
            sql::is_within(map),
            sql::is_up_to(map, last, 4)
        ));
        let query = query.bind(after).bind(epoch_days(dates.first)).bind(epoch_days(dates.last));
        rows::read(&mut *self.reader().await?, map, query.bind(last)).await
    }

    /// Up to `limit` rows that changed after `after` and before `until`, and where the next page starts.
    pub async fn changed(
        &self,
        table: Table,
        (after, until): (Changed, Timestamp),
        dates: Dates,
        limit: usize,
    ) -> Result<(Vec<Key>, Option<Changed>)> {
        let mapping = self.mapping().await?;
        let map = mapping.of(table);
        let Some(text) = changed_sql(map, after.key.is_empty()) else {
            return Ok((Vec::new(), None));
        };
        let query = rows::query(text)
            .bind(&after.key)
            .bind(epoch_days(dates.first))
            .bind(epoch_days(dates.last));
        let query = query
            .bind(Timestamp::from_microsecond(after.micros)?.to_string())
            .bind(until.to_string());
        let found = query
            .bind(limit as i64)
            .fetch_all(&mut *self.reader().await?)
            .await
            .map_err(explained)?;
        let width = map.key_columns().len();
        let next = found.get(limit - 1).map(|last| {
            anyhow::Ok(Changed {
                micros: last.try_get(width)?,
                key: (1..=width).map(|at| last.try_get(width + at)).collect::<Result<_, _>>()?,
            })
        });
        Ok((found.iter().filter_map(|record| rows::key(map, record)).collect(), next.transpose()?))
    }

    /// The planner's count of the three tables' rows, for a progress bar.
    pub async fn estimate_rows(&self) -> Result<u64> {
        let query = sqlx::query_scalar::<_, i64>(concat!(
            "select coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid))), 0)::bigint from pg_class ",
            "where relkind = 'r' and oid in ",
            super::wal::partitions!()
        ));
        let query = query.bind(self.table_names(&Table::ALL).await?);
        Ok(query.fetch_one(&self.primary).await.map_err(explained)?.cast_unsigned())
    }

    pub(super) async fn table_names(&self, tables: &[Table]) -> Result<Vec<String>> {
        let mapping = self.mapping().await?;
        Ok(tables.iter().map(|table| sql::table(mapping.of(*table))).collect())
    }
}

/// None for a table with no `updated_at`. The session is in UTC, and so is a `timestamp` taken to be.
fn changed_sql(map: &TableMap, from_start: bool) -> Option<String> {
    let clock = map.updated_at.as_ref()?;
    let (time, kind, id) = (sql::column(clock), &clock.type_name, sql::id(map));
    let (mut key, mut place) =
        (id.clone(), format!("($1::text[])[1]::{}", sql::cast(&map.columns[0])));
    let (mut texts, mut within) = (format!("{id}::text"), "true".into());
    if map.table == Table::Inventory {
        let date = sql::date(map);
        (key, place) = (format!("{key}, {date}"), format!("{place}, ($1::text[])[2]::date"));
        (texts, within) = (format!("{texts}, {date}::text"), sql::is_within(map));
    }
    let since = format!("$4::timestamptz::{kind}");
    let after = if from_start {
        format!("{time} >= {since}")
    } else {
        format!("({time}, {key}) > ({since}, {place})")
    };
    Some(format!(
        "select {}, (extract(epoch from {time}) * 1000000)::bigint, {texts} from {} t
         where {after} and {time} < $5::timestamptz::{kind} and {id} is not null and {within}
         order by {time}, {key} limit $6",
        sql::fields(map.key_columns()),
        sql::table(map)
    ))
}
