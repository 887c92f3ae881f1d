//! The dead-letter topic: records that could not be decoded, each with its reason.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{FORMAT_VERSION, Outgoing, Record};

/// Escaping may grow a copy six times, and the letter must still fit Kafka's default limit.
const VALUE_BYTES_MAX: usize = 128 << 10;
const KEY_BYTES_MAX: usize = 4 << 10;

pub fn encode(record: &Record<'_>, reason: &str) -> Outgoing {
    let partition = record.partition();
    let letter = json!({
        "format": FORMAT_VERSION,
        "reason": reason,
        "topic": partition.topic,
        "partition": partition.number,
        "offset": record.offset(),
        "key": record.key().map(|bytes| copy(bytes, KEY_BYTES_MAX)),
        "value": record.value().map(|bytes| copy(bytes, VALUE_BYTES_MAX)),
    });
    Outgoing {
        key: format!("{partition}@{}", record.offset()).into_bytes(),
        value: Some(crate::json(&letter)),
    }
}

fn copy(bytes: &[u8], bytes_max: usize) -> Value {
    let kept = &bytes[..bytes.len().min(bytes_max)];
    match str::from_utf8(kept) {
        Ok(text) => json!({"text": text, "bytes": bytes.len()}),
        Err(_) => json!({"base64": BASE64_STANDARD.encode(kept), "bytes": bytes.len()}),
    }
}
