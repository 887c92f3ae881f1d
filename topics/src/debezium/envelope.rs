//! An event's operation, rows and source, whether it is whole or flattened. It is read in one pass.

use std::fmt;

use anyhow::{Context, Result, ensure};
use mapping::TableMap;
use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::columns::{self, Picked, Picker};

const ADD_FIELDS: &str =
    "set the transform's add.fields=op,source.sequence,source.ts_ms,source.txId";

pub struct Envelope<'a> {
    pub op: char,
    pub before: Option<&'a RawValue>,
    pub after: Option<Picked<'a>>,
    pub source: Source,
}

#[derive(Deserialize)]
pub struct Source {
    sequence: Option<String>,
    pub ts_ms: Option<i64>,
    #[serde(rename = "txId")]
    pub transaction: Option<u64>,
}

impl Source {
    /// The previous commit and the change's own LSN.
    pub fn positions(&self) -> Result<(u64, u64)> {
        let parse = || {
            let (commit, lsn): (Option<&str>, &str) =
                serde_json::from_str(self.sequence.as_ref()?).ok()?;
            Some((commit.map_or(Ok(0), str::parse).ok()?, lsn.parse().ok()?))
        };
        parse().context("source.sequence is missing or is not a pair of WAL positions")
    }
}

pub fn read<'a>(map: &TableMap, payload: &'a str) -> Result<Envelope<'a>> {
    let mut json = serde_json::Deserializer::from_str(payload);
    let whole = json.deserialize_map(Whole(map)).and_then(|whole| json.end().map(|()| whole));
    whole.or_else(|_| unflatten(map, payload))
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Part {
    Op,
    Before,
    After,
    Source,
    #[serde(other)]
    Other,
}

struct Whole<'m>(&'m TableMap);

impl<'a> Visitor<'a> for Whole<'_> {
    type Value = Envelope<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a change event")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        let (mut op, mut before, mut after, mut source) = (None, None, None, None);
        while let Some(part) = parts.next_key()? {
            match part {
                Part::Op => op = Some(parts.next_value()?),
                Part::Before => before = parts.next_value()?,
                Part::After => after = parts.next_value_seed(Picker(&self.0.columns))?,
                Part::Source => source = Some(parts.next_value()?),
                Part::Other => drop(parts.next_value::<IgnoredAny>()?),
            }
        }
        let (op, source) = op.zip(source).ok_or_else(|| A::Error::missing_field("op or source"))?;
        Ok(Envelope { op, before, after, source })
    }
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
    let source = Source {
        sequence: added.__source_sequence,
        ts_ms: added.__source_ts_ms,
        transaction: added.transaction,
    };
    let before = (op == 'd').then(|| serde_json::from_str(payload)).transpose()?;
    Ok(Envelope { op, before, after: columns::pick(&map.columns, payload)?, source })
}
