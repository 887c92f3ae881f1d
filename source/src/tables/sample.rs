use anyhow::Result;
use model::{Dates, Key, epoch_days};

use super::rows::night_key;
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
        let query = sqlx::query_as::<_, (i64, i32)>(
            "select room_id, stay_date - date 'epoch' from public.inventory tablesample system (
                 least(100, 100 * $1 / greatest(pg_relation_size('public.inventory') / 8192, 1))::real)
             where stay_date between date 'epoch' + $2 and date 'epoch' + $3
             order by random() * case when $4::bigint is null then 1
                 else (7 + abs(stay_date - current_date)) * case when available <= $4 then 1 else 8 end end
             limit $5",
        );
        let query = query.bind(PAGES_MIN.max(count as f64 * PAGES_PER_KEY));
        let query =
            query.bind(epoch_days(dates.first)).bind(epoch_days(dates.last)).bind(threshold);
        let found = query.bind(count as i64).fetch_all(&self.pool).await.map_err(explained)?;
        Ok(found.into_iter().filter_map(|(room, days)| night_key(room, days)).collect())
    }
}
