//! One record, as a reader hands it over.

use std::borrow::Cow;

use anyhow::{Result, anyhow};
use model::Partition;
use rdkafka::Message;

use crate::avro::{Api, Framed, Lookup, Registry, Side, WriterSchema};

pub struct Record<'a> {
    pub topic: &'a str,
    partition: i32,
    pub offset: i64,
    pub time_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    avro_key: Option<Avro<'a>>,
    avro_value: Option<Avro<'a>>,
}

struct Avro<'a> {
    schema: Lookup,
    datum: &'a [u8],
}

/// The id of a schema that must be fetched before the record can be read.
pub(crate) struct Unfetched(pub u64);

impl<'a> Avro<'a> {
    /// None for anything else, such as JSON.
    fn of(
        message: &'a impl Message,
        side: Side,
        registry: &Registry,
    ) -> Option<Result<Self, Unfetched>> {
        // Parsing the headers costs a tenth of a record's time, and a known id needs none.
        if registry.api == Api::Confluent
            && let Some(Framed { schema_id, datum }) =
                Framed::prefixed(side.of(message)?, registry.api)
            && let Some(schema @ Ok(_)) = registry.lookup(schema_id)
        {
            return Some(Ok(Self { schema, datum }));
        }
        Some(match Framed::of(message, side, registry.api)? {
            Ok(Framed { schema_id, datum }) => (registry.lookup(schema_id))
                .map(|schema| Self { schema, datum })
                .ok_or(Unfetched(schema_id)),
            Err(refusal) => Ok(Self { schema: Err(refusal.into()), datum: &[] }),
        })
    }
}

impl<'a> Record<'a> {
    pub(crate) fn new(
        message: &'a impl Message,
        registry: Option<&Registry>,
    ) -> Result<Self, Unfetched> {
        let avro = |side| Avro::of(message, side, registry?);
        Ok(Self {
            topic: message.topic(),
            partition: message.partition(),
            offset: message.offset(),
            time_ms: message.timestamp().to_millis(),
            key: message.key(),
            value: message.payload(),
            avro_value: avro(Side::Value).transpose()?,
            avro_key: avro(Side::Key).transpose()?,
        })
    }

    pub fn partition(&self) -> Partition {
        Partition { topic: self.topic.into(), number: self.partition }
    }

    pub fn key_as_json(&self) -> Option<Result<Cow<'a, [u8]>>> {
        self.key.map(|bytes| as_json(bytes, self.avro_key.as_ref()))
    }

    /// If the value is a whole change event in Avro.
    pub(crate) fn avro_event(&self) -> Option<(&WriterSchema, &'a [u8])> {
        let Avro { schema, datum } = self.avro_value.as_ref()?;
        Some((schema.as_deref().ok().filter(|schema| schema.is_event)?, datum))
    }

    /// Empty for a tombstone.
    pub fn value_as_json(&self) -> Result<Cow<'a, [u8]>> {
        as_json(self.value.unwrap_or_default(), self.avro_value.as_ref())
    }
}

fn as_json<'a>(bytes: &'a [u8], avro: Option<&Avro<'_>>) -> Result<Cow<'a, [u8]>> {
    let Some(Avro { schema, datum }) = avro else { return Ok(bytes.into()) };
    Ok(schema.as_ref().map_err(|refusal| anyhow!("{refusal}"))?.to_json(datum)?.into())
}
