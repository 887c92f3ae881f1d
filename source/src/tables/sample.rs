use anyhow::Result;
use model::{Dates, Key, Table, epoch_days};

use super::{rows, sql};

use crate::{Source, explained};

/// Rows of one page tend to share a room and a fate, so a sample spreads over many pages.
const PAGES_PER_KEY: f64 = 2.0;
const PAGES_MIN: f64 = 200.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stratum {
    /// Every night is equally likely.
    Uniform,
    /// Nights with this many rooms or fewer, and near dates, come first.
    Risky { threshold: u32 },
}

impl Source {
    /// Up to `count` nights at random. It reads a bounded number of pages, whatever the table's size.
    pub async fn sample(&self, stratum: Stratum, count: usize, dates: Dates) -> Result<Vec<Key>> {
        let threshold = match stratum {
            Stratum::Uniform => None,
            Stratum::Risky { threshold } => Some(i64::from(threshold)),
        };
        let mapping = self.mapping().await?;
        let map = mapping.of(Table::Inventory);
        let terms = map
            .available()
            .iter()
            .flat_map(|sum| &sum.terms)
            .map(|(at, sign)| format!(" + {sign} * {}::numeric", sql::column(&map.columns[*at])))
            .collect::<String>();
        let query = rows::query(format!(
            "{} tablesample system ((select least(100, 100 * $5 / greatest(sum(pg_relation_size(oid)) / 8192, 1))::real
                                     from pg_class where oid in {}))
             where {} order by random() * case when $4::bigint is null then 1
                 else (7 + abs({} - current_date)) * case when 0{terms} <= $4 then 1 else 8 end end
             limit $6",
            sql::select(map, map.key_columns()),
            super::wal::partitions!(),
            sql::is_within(map),
            sql::date(map)
        ));
        let query = query
            .bind([sql::table(map)])
            .bind(epoch_days(dates.first))
            .bind(epoch_days(dates.last));
        let query = query
            .bind(threshold)
            .bind(PAGES_MIN.max(count as f64 * PAGES_PER_KEY))
            .bind(count as i64);
        let found = query.fetch_all(&mut *self.reader().await?).await.map_err(explained)?;
        Ok(found.iter().filter_map(|record| rows::key(map, record)).collect())
    }
}
