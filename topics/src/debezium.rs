//! Debezium's change events, in Kafka Connect's JSON with schemas.

mod columns;
mod schema;

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use model::{Key, Row, TEXT_BYTES_MAX, Table, Version};
use serde::Deserialize;
use serde_json::value::RawValue;

use self::schema::Schemas;

/// Stands for a large value that an update left unchanged.
pub const UNAVAILABLE: &str = "__debezium_unavailable_value";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Row(RowEvent),
    Truncate,
    /// A night whose date no calendar has, such as `infinity`.
    Ignored,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowEvent {
    pub key: Key,
    pub row: Option<Row>,
    pub committed_ms: Option<i64>,
    /// The previous commit and the change's own LSN. A snapshot row has neither.
    sequence: Option<(u64, u64)>,
}

impl RowEvent {
    pub fn is_snapshot(&self) -> bool {
        self.sequence.is_none()
    }

    pub fn version(&self, epoch: u32) -> Version {
        self.sequence
            .map_or(Version::SNAPSHOT, |(commit, lsn)| Version::streamed(epoch, commit, lsn))
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    op: char,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
    source: Source,
}

#[derive(Deserialize)]
struct Source {
    sequence: Option<String>,
    ts_ms: Option<i64>,
}

#[derive(Default)]
pub struct Decoder([Schemas; Table::ALL.len()]);

impl Decoder {
    pub fn decode(&mut self, table: Table, value: &[u8]) -> Result<Event> {
        let (shape, payload) = self.0[table as usize].open(table, value)?;
        let Envelope { op, before, after, source } =
            serde_json::from_str(payload).context("not a Debezium change event")?;
        let (key, row) = match op {
            't' => return Ok(Event::Truncate),
            // The rest of a delete's `before` is invented.
            'd' => (columns::key(table, before.context("a delete has no `before`")?.get())?, None),
            'c' | 'u' | 'r' => {
                let after = after.context("the event has no `after`")?.get();
                let (key, row) = columns::row(table, after, shape.check()?)?;
                ensure!(
                    !row.is_too_long(),
                    "a text in {table} is longer than {TEXT_BYTES_MAX} bytes"
                );
                (key, Some(row))
            }
            _ => bail!("unknown operation {op:?}"),
        };
        let sequence = if op == 'r' { None } else { Some(sequence(source.sequence.as_deref())?) };
        let event = |key| Event::Row(RowEvent { key, row, committed_ms: source.ts_ms, sequence });
        Ok(key.map_or(Event::Ignored, event))
    }
}

/// The row that a record's key names, if that much can be read.
pub fn key_of(table: Table, record_key: &[u8]) -> Option<Key> {
    let Payload::<&RawValue> { payload } = serde_json::from_slice(record_key).ok()?;
    columns::key(table, payload.get()).ok()?
}

fn sequence(text: Option<&str>) -> Result<(u64, u64)> {
    let parse = || {
        let (commit, lsn): (Option<&str>, &str) = serde_json::from_str(text?).ok()?;
        Some((commit.map_or(Ok(0), str::parse).ok()?, lsn.parse().ok()?))
    };
    parse().context("source.sequence is missing or is not a pair of WAL positions")
}

#[derive(Deserialize)]
struct Payload<T> {
    payload: T,
}

/// The WAL position and content of a `pg_logical_emit_message`, if it has this prefix.
pub fn message(value: &[u8], prefix: &str) -> Option<(u64, Vec<u8>)> {
    let Payload::<serde_json::Value> { payload } = serde_json::from_slice(value).ok()?;
    let content = payload["message"]["content"]
        .as_str()
        .filter(|_| payload["message"]["prefix"] == prefix)?;
    Some((payload["source"]["lsn"].as_u64()?, BASE64_STANDARD.decode(content).ok()?))
}

#[cfg(test)]
mod tests;
