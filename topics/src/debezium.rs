//! Debezium's change events in Kafka Connect's JSON: with or without schemas, whole or flattened.

mod columns;
mod schema;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use mapping::{Changed, Mapping, TableMap};
use model::{Key, Table, Version};
use serde::Deserialize;
use serde_json::value::RawValue;

use self::schema::{Schemas, Shape};

/// Kafka's own default is a megabyte.
pub const RECORD_BYTES_MAX: usize = 8 << 20;
const ADD_FIELDS: &str =
    "set the transform's add.fields=op,source.sequence,source.ts_ms,source.txId";

/// How a record without a schema holds its decimals. `"1200"` could be either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(variant_identifier, rename_all = "snake_case")]
pub enum Decimals {
    Precise,
    String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "nearly every event is the large one")]
pub enum Event {
    Rows(RowEvent),
    Truncate,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowEvent {
    pub changed: Changed,
    pub committed_ms: Option<i64>,
    pub transaction: Option<u64>,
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
    #[serde(rename = "txId")]
    transaction: Option<u64>,
}

/// What `ExtractNewRecordState` adds to a row.
#[derive(Deserialize)]
struct Added {
    __op: Option<char>,
    __deleted: Option<String>,
    __source_sequence: Option<String>,
    __source_ts_ms: Option<i64>,
    #[serde(rename = "__source_txId")]
    transaction: Option<u64>,
}

pub struct Decoder {
    mapping: Arc<Mapping>,
    schemas: [Schemas; Table::ALL.len()],
}

impl Decoder {
    pub fn new(mapping: Arc<Mapping>, decimals: Option<Decimals>) -> Self {
        Self { schemas: Table::ALL.map(|table| Schemas::new(mapping.of(table), decimals)), mapping }
    }

    pub fn decode(&mut self, table: Table, value: &[u8]) -> Result<Event> {
        ensure!(
            value.len() <= RECORD_BYTES_MAX,
            "the record is over {RECORD_BYTES_MAX} bytes long"
        );
        ensure!(
            value.first() != Some(&0),
            "the record is Avro or Protobuf, which lastroom cannot read: use JsonConverter"
        );
        let map = self.mapping.of(table);
        let (shape, payload) = self.schemas[table as usize].open(map, value)?;
        let Envelope { op, before, after, source } = match serde_json::from_str(payload) {
            Ok(envelope) => envelope,
            Err(_) => unflatten(map, payload)?,
        };
        let (key_width, width) = (map.key_columns().len(), map.columns.len());
        // The rest of a delete's `before` may be invented.
        let old = before.filter(|_| map.old_key_is_sent && (op == 'd' || !map.key_is_primary));
        let old = old.map(|row| columns::values(map, shape, row.get(), key_width)).transpose()?;
        let changed = match op {
            't' => return Ok(Event::Truncate),
            'd' => map.changed(old.as_deref(), None)?,
            'c' | 'u' | 'r' => {
                let new = columns::values(
                    map,
                    shape,
                    after.context("the event has no `after`")?.get(),
                    width,
                )?;
                map.changed(old.as_deref(), Some(&new))?
            }
            _ => bail!("unknown operation {op:?}"),
        };
        let sequence = if op == 'r' { None } else { Some(sequence(source.sequence.as_deref())?) };
        Ok(Event::Rows(RowEvent {
            changed,
            committed_ms: source.ts_ms,
            transaction: source.transaction,
            sequence,
        }))
    }

    /// The row that a record's key names, if that much can be read.
    pub fn key_of(&self, table: Table, record_key: &[u8]) -> Option<Key> {
        let (map, text) = (self.mapping.of(table), str::from_utf8(record_key).ok()?);
        let values = columns::values(
            map,
            &Shape::without_schema(map, None),
            unwrapped(text),
            map.key_columns().len(),
        );
        map.key(&values.ok()?).ok()?
    }
}

fn unflatten<'a>(map: &TableMap, payload: &'a str) -> Result<Envelope<'a>> {
    let added: Added =
        serde_json::from_str(payload).context("not a Debezium change event in JSON")?;
    let op = added.__op.with_context(|| {
        format!("not a Debezium change event; if it is flattened, {ADD_FIELDS}")
    })?;
    ensure!(
        op == 'r' || added.__source_sequence.is_some(),
        "the flattened record has no order: {ADD_FIELDS}"
    );
    ensure!(
        added.__deleted.is_some(),
        "flattened deletes would have no order: set the transform's delete.tombstone.handling.mode=rewrite"
    );
    ensure!(
        map.key_is_primary,
        "a flattened update does not say which key it left, and {} has another primary key: remove the transform",
        map.name
    );
    let row = Some(serde_json::from_str(payload)?);
    let source = Source {
        sequence: added.__source_sequence,
        ts_ms: added.__source_ts_ms,
        transaction: added.transaction,
    };
    Ok(Envelope { op, before: row.filter(|_| op == 'd'), after: row, source })
}

fn sequence(text: Option<&str>) -> Result<(u64, u64)> {
    let parse = || {
        let (commit, lsn): (Option<&str>, &str) = serde_json::from_str(text?).ok()?;
        Some((commit.map_or(Ok(0), str::parse).ok()?, lsn.parse().ok()?))
    };
    parse().context("source.sequence is missing or is not a pair of WAL positions")
}

/// Without its schema, if it has one.
fn unwrapped(text: &str) -> &str {
    #[derive(Deserialize)]
    struct Wrapped<'a> {
        #[serde(borrow)]
        payload: &'a RawValue,
    }
    serde_json::from_str(text).map_or(text, |wrapped: Wrapped<'_>| wrapped.payload.get())
}

/// The WAL position and content of a `pg_logical_emit_message`, if it has this prefix.
pub fn message(value: &[u8], prefix: &str) -> Option<(u64, Vec<u8>)> {
    let payload: serde_json::Value =
        serde_json::from_str(unwrapped(str::from_utf8(value).ok()?)).ok()?;
    let content = payload["message"]["content"]
        .as_str()
        .filter(|_| payload["message"]["prefix"] == prefix)?;
    Some((payload["source"]["lsn"].as_u64()?, BASE64_STANDARD.decode(content).ok()?))
}

#[cfg(test)]
mod tests;
