//! What Postgres, Redis and the enriched topic hold, as lines that can be compared.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::{Ends, Mode, Pipeline, eventually};

const KEYS_PER_READ_MAX: usize = 2000;
const DIFFERENCES_SHOWN: usize = 6;

pub type Lines = BTreeSet<String>;

/// Of the hashes of lines, for when there are too many to hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum(u64);

impl Sum {
    fn add(&mut self, line: &str) {
        self.0 = self.0.wrapping_add(BuildHasherDefault::<DefaultHasher>::new().hash_one(line));
    }
}

const PARENTS: &str = "
    select concat_ws(' ', 'hotel', id, city_id, active::text, coalesce(stars::text, 'null'), name) from hotels
    union all select concat_ws(' ', 'city-hotels', city_id, id) from hotels
    union all select concat_ws(' ', 'room', id, hotel_id, active::text, max_guests, name) from rooms
    union all select concat_ws(' ', 'hotel-rooms', hotel_id, id) from rooms";

/// Nights of months that are over everywhere are not cached.
const NIGHTS: &str = "
    select format('night %s %s %s%s %s %s', room_id, stay_date, case when closed then 'closed:' end,
                  available, trim_scale(price), currency)
    from inventory where stay_date >= date_trunc('month', now() - interval '12 hours')";

const JOIN: &str = "
    select concat_ws(' ', room_id, stay_date, available, trim_scale(price), currency, closed::text, rooms.name, max_guests,
                     rooms.active::text, hotel_id, hotels.name, city_id, coalesce(stars::text, 'null'), hotels.active::text)
    from inventory join rooms on rooms.id = room_id join hotels on hotels.id = hotel_id
    where stay_date >= date_trunc('month', now() - interval '12 hours')";

const JOINED_FIELDS: [&str; 14] = [
    "room_id",
    "stay_date",
    "available",
    "price",
    "currency",
    "closed",
    "room_name",
    "max_guests",
    "room_active",
    "hotel_id",
    "hotel_name",
    "city_id",
    "stars",
    "hotel_active",
];

impl Pipeline {
    /// The lines that only one side has. With none, Redis by hotel and by city equals the join.
    pub async fn differences(&self) -> Result<Lines> {
        let tables = self.stored_lines(format!("{PARENTS} union all {NIGHTS}"));
        let (cached, stored) = tokio::try_join!(self.cached_lines(), tables)?;
        Ok(&cached ^ &stored)
    }

    /// Without Kafka there is no topic to differ.
    pub async fn enriched_differences(&self) -> Result<Lines> {
        if self.mode == Mode::Direct {
            return Ok(Lines::new());
        }
        self.published_differences(("enriched", Ends::default()), "true").await
    }

    /// The records from these offsets on must fold to the rows of the join that meet `condition`.
    pub async fn expect_published(&self, from: (&str, Ends), condition: &str) -> Result<()> {
        Self::expect_none(from.0, &self.published_differences(from, condition).await?)
    }

    async fn published_differences(
        &self,
        (topic, from): (&str, Ends),
        condition: &str,
    ) -> Result<Lines> {
        let published = async {
            let records = self.topics.folded_since(topic, from).await?;
            Ok(records.iter().map(|record| joined_line(record)).collect::<Lines>())
        };
        let (published, joined) = tokio::try_join!(published, self.joined_lines(condition))?;
        Ok(&published ^ &joined)
    }

    pub async fn joined_lines(&self, condition: &str) -> Result<Lines> {
        self.stored_lines(format!("{JOIN} and {condition}")).await
    }

    pub async fn sum_of_nights(&self) -> Result<Sum> {
        self.add_stored(Sum::default(), NIGHTS).await
    }

    /// Redis must hold these nights, and the hotels and rooms that Postgres has now.
    pub async fn expect_cached(&self, nights: Sum) -> Result<()> {
        let mut cached = Sum::default();
        self.each_cached(|line| cached.add(&line)).await?;
        ensure!(cached == self.add_stored(nights, PARENTS).await?, "Redis and Postgres differ");
        Ok(())
    }

    async fn add_stored(&self, mut sum: Sum, query: &'static str) -> Result<Sum> {
        let mut lines = sqlx::query_scalar::<_, String>(query).fetch(&self.pool);
        while let Some(line) = lines.try_next().await? {
            sum.add(&line);
        }
        Ok(sum)
    }

    pub async fn await_converged(&self) -> Result<()> {
        eventually(async || Self::expect_none("Redis", &self.differences().await?)).await
    }

    /// Waits until speed has nothing left to publish, whether or not the topic is then right.
    pub async fn await_published(&self) -> Result<()> {
        self.await_mark().await?;
        eventually(async || {
            let queued: u64 = self.tell_redis(&["HLEN", "lastroom:1:{state}:republish"]).await?;
            ensure!(queued == 0, "{queued} rooms are still queued");
            Ok(())
        })
        .await
    }

    pub async fn await_enriched(&self) -> Result<()> {
        eventually(async || {
            Self::expect_none("the enriched topic", &self.enriched_differences().await?)
        })
        .await
    }

    pub fn expect_none(side: &str, differences: &Lines) -> Result<()> {
        let shown = differences.iter().take(DIFFERENCES_SHOWN).map(|line| format!("{line:.200}"));
        let (count, shown) = (differences.len(), shown.collect::<Vec<_>>());
        ensure!(count == 0, "{side} and Postgres differ in {count} lines, such as {shown:?}");
        Ok(())
    }

    async fn stored_lines(&self, query: String) -> Result<Lines> {
        Ok(sqlx::query_scalar::<_, String>(sqlx::AssertSqlSafe(query))
            .fetch_all(&self.pool)
            .await?
            .into_iter()
            .collect())
    }

    pub async fn cached_lines(&self) -> Result<Lines> {
        let mut lines = Vec::new();
        self.each_cached(|line| lines.push(line)).await?;
        Ok(lines.into_iter().collect())
    }

    async fn each_cached(&self, mut take: impl FnMut(String)) -> Result<()> {
        let own = [self.redis.port];
        for port in if self.redis_ports.is_empty() { &own[..] } else { &self.redis_ports } {
            Self::each_at(*port, &mut take).await?;
        }
        Ok(())
    }

    async fn each_at(port: u16, take: &mut impl FnMut(String)) -> Result<()> {
        let mut keys: Vec<String> =
            Self::tell_redis_at(port, &["KEYS", "lastroom:1:{[0-9]*"]).await?;
        keys.retain(|key| !key.contains("}:months:"));
        let mut connection = Self::redis_connection(port).await?;
        for keys in keys.chunks(KEYS_PER_READ_MAX) {
            let mut pipeline = redis::pipe();
            keys.iter().for_each(|key| _ = pipeline.hgetall(key));
            let hashes: Vec<Vec<(String, String)>> = pipeline.query_async(&mut connection).await?;
            for (key, fields) in keys.iter().zip(hashes) {
                let live = fields.iter().filter(|(_, value)| !value.ends_with(" deleted"));
                for (field, value) in live {
                    take(
                        line(key, field, value)
                            .unwrap_or_else(|| format!("unreadable {key} {field} {value}")),
                    );
                }
            }
        }
        Ok(())
    }
}

/// Of an enriched record.
pub fn joined_line(record: &[u8]) -> String {
    words(&serde_json::from_slice(record).unwrap_or_default(), &JOINED_FIELDS)
}

/// As `docs/formats.md` describes the layout.
fn line(key: &str, field: &str, value: &str) -> Option<String> {
    let ((kind, id), (_version, text)) =
        (key.split_once("}:")?.1.split_once(':')?, value.split_once(' ')?);
    let row = |fields: &[&str]| {
        Some(format!("{kind} {id} {}", words(&serde_json::from_str(text).ok()?, fields)))
    };
    // What follows a tab is passed through, and has tests of its own.
    let text = text.split('\t').next()?;
    match kind {
        "hotel" => row(&["city_id", "active", "stars", "name"]),
        "room" => row(&["hotel_id", "active", "max_guests", "name"]),
        "nights" => {
            let (month, room) = id.split_once(':')?;
            let (count, (price, currency)) = text
                .split_once(' ')
                .and_then(|(count, rest)| Some((count, rest.split_once(' ')?)))?;
            let (year, month, price) = (month.get(..4)?, month.get(4..)?, trimmed(price));
            Some(format!("night {room} {year}-{month}-{field:0>2} {count} {price} {currency}"))
        }
        _ => Some(format!("{kind} {id} {field}")),
    }
}

fn words(object: &Value, fields: &[&str]) -> String {
    let word = |field: &&str| match object.get(field).unwrap_or(&json!("absent")) {
        Value::String(text) if *field == "price" => trimmed(text).into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    fields.iter().map(word).collect::<Vec<_>>().join(" ")
}

/// Prices are compared by value.
fn trimmed(price: &str) -> &str {
    if price.contains('.') { price.trim_end_matches('0').trim_end_matches('.') } else { price }
}
