//! Unfenced, bounded reads that find which rows to look at.

use anyhow::Result;
use jiff::Timestamp;
use model::{Dates, Id, Key, Row, Table, epoch_days};
use serde::{Deserialize, Serialize};

use super::rows::{self, number, numbers, select_nights};
use crate::{Source, explained};

const ROOMS_PER_PAGE_MAX: i64 = 500;

/// Whole rooms, in order of id.
#[derive(Debug)]
pub struct NightsPage {
    /// The ids in the page's range that have a row in either table.
    pub rooms: Vec<Id>,
    pub nights: Vec<(Key, Row)>,
    /// None on the last page.
    pub next: Option<Id>,
}

/// A row's place in the order of `updated_at`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changed {
    micros: i64,
    id: i64,
    days: i32,
}

impl Changed {
    /// Before every row that changed at `moment`.
    pub fn before(moment: Timestamp) -> Self {
        Self { micros: moment.as_microsecond(), id: i64::MIN, days: 0 }
    }
}

impl Source {
    /// Up to `limit` ids of hotels or of rooms, in order, starting at `from`.
    pub async fn ids(&self, table: Table, from: Option<&Id>, limit: usize) -> Result<Vec<Id>> {
        let query = sqlx::query_scalar::<_, i64>(match table {
            Table::Hotels => "select id from public.hotels where id >= $1 order by id limit $2",
            _ => "select id from public.rooms where id >= $1 order by id limit $2",
        });
        let ids = query
            .bind(start(from))
            .bind(limit as i64)
            .fetch_all(&self.pool)
            .await
            .map_err(explained)?;
        Ok(ids.into_iter().map(Id::from).collect())
    }

    /// The hotels of these cities, or the rooms of these hotels.
    pub async fn children(&self, table: Table, parents: &[Id]) -> Result<Vec<Id>> {
        let query = sqlx::query_scalar::<_, i64>(match table {
            Table::Hotels => "select id from public.hotels where city_id = any($1)",
            _ => "select id from public.rooms where hotel_id = any($1)",
        });
        let ids = query.bind(numbers(parents)).fetch_all(&self.pool).await.map_err(explained)?;
        Ok(ids.into_iter().map(Id::from).collect())
    }

    /// Those of the rows that exist.
    pub async fn rows(&self, keys: &[Key]) -> Result<Vec<(Key, Row)>> {
        rows::by_key(&mut *self.pool.acquire().await.map_err(explained)?, keys).await
    }

    pub async fn nights(&self, rooms: &[Id], dates: Dates) -> Result<Vec<(Key, Row)>> {
        let query = sqlx::query_as(select_nights!(
            "where room_id = any($1) and stay_date between date 'epoch' + $2 and date 'epoch' + $3"
        ));
        let query =
            query.bind(numbers(rooms)).bind(epoch_days(dates.first)).bind(epoch_days(dates.last));
        Ok(query
            .fetch_all(&self.pool)
            .await
            .map_err(explained)?
            .into_iter()
            .filter_map(rows::night)
            .collect())
    }

    /// About `limit` nights, starting at the room `from`.
    pub async fn nights_page(
        &self,
        from: Option<&Id>,
        dates: Dates,
        limit: usize,
    ) -> Result<NightsPage> {
        let query = sqlx::query_as::<_, (Vec<i64>, i64)>(
            "with page as (select coalesce(least(
                 (select room_id from public.inventory where room_id >= $1 order by room_id offset $2 limit 1),
                 (select id from public.rooms where id >= $1 order by id offset $3 limit 1)), $4) as last)
             select array(select id from public.rooms where id between $1 and last union
                          select room_id from public.inventory where room_id between $1 and last), last
             from page",
        );
        let query =
            query.bind(start(from)).bind(limit as i64).bind(ROOMS_PER_PAGE_MAX).bind(i64::MAX);
        let (rooms, last) = query.fetch_one(&self.pool).await.map_err(explained)?;
        let rooms: Vec<_> = rooms.into_iter().map(Id::from).collect();
        Ok(NightsPage {
            nights: self.nights(&rooms, dates).await?,
            rooms,
            next: last.checked_add(1).map(Id::from),
        })
    }

    /// Up to `limit` rows that changed after `after` and before `until`, and where the next page starts.
    pub async fn changed(
        &self,
        table: Table,
        (after, until): (Changed, Timestamp),
        dates: Dates,
        limit: usize,
    ) -> Result<(Vec<Key>, Option<Changed>)> {
        let (day, place, filter) = match table {
            Table::Inventory => (
                "room_id, stay_date - date 'epoch'",
                ("room_id, stay_date", "$2, date 'epoch' + $3"),
                "and stay_date between date 'epoch' + $6 and date 'epoch' + $7",
            ),
            _ => ("id, 0", ("id", "$2"), ""),
        };
        let query = sqlx::query_as::<_, (i64, i64, i32)>(sqlx::AssertSqlSafe(format!(
            "select (extract(epoch from updated_at) * 1000000)::bigint, {day} from public.{table}
             where (updated_at, {0}) > ($1::timestamptz, {1}) and updated_at < $4::timestamptz {filter}
             order by updated_at, {0} limit $5",
            place.0, place.1
        )));
        let query = query
            .bind(Timestamp::from_microsecond(after.micros)?.to_string())
            .bind(after.id)
            .bind(after.days);
        let query = query.bind(until.to_string()).bind(limit as i64);
        let query = query.bind(epoch_days(dates.first)).bind(epoch_days(dates.last));
        let found = query.fetch_all(&self.pool).await.map_err(explained)?;
        let next = found.get(limit - 1).map(|&(micros, id, days)| Changed { micros, id, days });
        let keys = found.into_iter().filter_map(|(_, id, days)| match table {
            Table::Hotels => Some(Key::Hotel(id.into())),
            Table::Rooms => Some(Key::Room(id.into())),
            Table::Inventory => rows::night_key(id, days),
        });
        Ok((keys.collect(), next))
    }

    /// The planner's count of the three tables' rows, for a progress bar.
    pub async fn estimate_rows(&self) -> Result<u64> {
        let query = sqlx::query_scalar::<_, i64>(
            "select sum(greatest(reltuples, pg_stat_get_live_tuples(oid)))::bigint from pg_class
             where oid = any(array['public.hotels', 'public.rooms', 'public.inventory']::regclass[])",
        );
        Ok(query.fetch_one(&self.pool).await.map_err(explained)?.cast_unsigned())
    }
}

fn start(from: Option<&Id>) -> i64 {
    from.and_then(number).unwrap_or(i64::MIN)
}
