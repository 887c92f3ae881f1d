//! The schema is most of a record and rarely changes, so it is parsed once and then only compared.

use anyhow::{Context, Result, anyhow};
use model::Table;
use serde::Deserialize;
use serde_json::value::RawValue;

/// Partitions reach a schema change at different times, so old and new alternate for a while.
const SCHEMAS_KEPT_MAX: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum PriceForm {
    /// Base64 of the unscaled number.
    Scaled(u32),
    /// A bare `numeric`: each value brings its scale.
    OwnScale,
    Text,
}

/// How to read a table's rows, or why they cannot be read.
pub struct Shape(Result<Option<PriceForm>, String>);

impl Shape {
    pub fn check(&self) -> Result<Option<PriceForm>> {
        self.0.clone().map_err(|reason| anyhow!(reason))
    }
}

/// Each shape with the bytes that come before the payload.
#[derive(Default)]
pub struct Schemas(Vec<(String, Shape)>);

#[derive(Deserialize)]
struct Wrapped<'a> {
    schema: Option<Schema>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    r#type: String,
    name: String,
    field: String,
    fields: Vec<Schema>,
    parameters: serde_json::Value,
}

impl Schemas {
    /// The record's shape and its payload.
    pub fn open<'a>(&mut self, table: Table, value: &'a [u8]) -> Result<(&Shape, &'a str)> {
        let known = self.0.iter().enumerate().find_map(|(index, (head, _))| {
            Some((index, value.strip_prefix(head.as_bytes())?.strip_suffix(b"}")?))
        });
        if let Some((index, payload)) = known {
            return Ok((&self.0[index].1, str::from_utf8(payload).context("not JSON")?));
        }
        let text = str::from_utf8(value).context("not JSON")?;
        let Wrapped { schema, payload } =
            serde_json::from_str(text).context("not a Debezium event in JSON")?;
        let (schema, payload) = schema.zip(payload.map(RawValue::get)).context(
            "the record has no schema and payload: set value.converter.schemas.enable=true on the connector",
        )?;
        let head = &text[..payload.as_ptr().addr() - text.as_ptr().addr()];
        // Only a head that holds the schema says anything about the next record.
        let head = if head.contains("\"schema\"") { head } else { text };
        self.0.truncate(SCHEMAS_KEPT_MAX - 1);
        self.0.insert(0, (head.into(), Shape(shape(table, &schema))));
        Ok((&self.0[0].1, payload))
    }
}

fn shape(table: Table, envelope: &Schema) -> Result<Option<PriceForm>, String> {
    let after = envelope.fields.iter().find(|field| field.field == "after");
    let column = |name: &str| {
        (after.and_then(|row| row.fields.iter().find(|field| field.field == name)))
            .ok_or_else(|| format!("the column {table}.{name} is missing"))
    };
    match table {
        // The one column that may be null, so that its absence would pass for a value.
        Table::Hotels => column("stars").map(|_| None),
        Table::Rooms => Ok(None),
        Table::Inventory => price_form(column("price")?).map(Some),
    }
}

fn price_form(price: &Schema) -> Result<PriceForm, String> {
    match (price.name.as_str(), price.r#type.as_str()) {
        ("org.apache.kafka.connect.data.Decimal", _) => (price.parameters["scale"].as_str())
            .and_then(|scale| scale.parse().ok().map(PriceForm::Scaled))
            .ok_or_else(|| "the scale of inventory.price is unknown".into()),
        ("io.debezium.data.VariableScaleDecimal", _) => Ok(PriceForm::OwnScale),
        (_, "string") => Ok(PriceForm::Text),
        (_, other) => Err(format!(
            "inventory.price is sent as {other:?}, which is not exact: set decimal.handling.mode=precise"
        )),
    }
}
