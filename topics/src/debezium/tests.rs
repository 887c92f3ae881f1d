use serde_json::{Value, json};

use super::*;

fn scaled(scale: &str) -> Value {
    json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale}})
}

fn night(mut price_schema: Value, price: Value) -> Value {
    price_schema["field"] = "price".into();
    json!({
        "schema": {"fields": [{"field": "after", "fields": [price_schema]}]},
        "payload": {
            "op": "u",
            "source": {"sequence": "[null,\"26407080\"]"},
            "after": {"room_id": 71, "stay_date": 21243, "available": -1, "price": price,
                      "currency": "EU ", "closed": false, "added": [1]},
        },
    })
}

/// In the order that Connect writes them, so that the second record meets the remembered schema.
fn decode(decoder: &mut Decoder, event: &Value) -> Result<RowEvent> {
    let text = format!(r#"{{"schema":{},"payload":{}}}"#, event["schema"], event["payload"]);
    let event = decoder.decode(Table::Inventory, text.as_bytes())?;
    assert_eq!(decoder.decode(Table::Inventory, text.as_bytes())?, event);
    let Event::Row(event) = event else { bail!("{event:?}") };
    Ok(event)
}

#[test]
fn prices_are_exact_in_every_form() {
    let own_scale = json!({"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"});
    let mut decoder = Decoder::default();
    for (schema, sent, expected) in [
        (scaled("2"), json!("+y4="), "-12.34"),
        (scaled("2"), json!("AIA="), "1.28"),
        (scaled("3"), json!("AIA="), "0.128"),
        (scaled("2"), json!("AA=="), "0.00"),
        (own_scale, json!({"scale": 1, "value": "BRM="}), "129.9"),
        (json!({"type": "string"}), json!("12999.50"), "12999.50"),
    ] {
        let event = decode(&mut decoder, &night(schema, sent)).unwrap();
        assert_eq!(event.key.to_string(), "room 71 on 2028-02-29");
        assert_eq!(event.version(3), Version::streamed(3, 0, 26_407_080));
        let night = event.row.unwrap().night().cloned().unwrap();
        assert_eq!(
            (night.price.to_string().as_str(), night.available, night.currency.as_str()),
            (expected, -1, "EU")
        );
    }
}

#[test]
fn a_payload_that_comes_before_its_schema_is_not_read_with_another_schema() {
    let mut decoder = Decoder::default();
    for (scale, expected) in [("2", "1.28"), ("1", "12.8")] {
        let event = night(scaled(scale), json!("AIA="));
        let text = format!(r#"{{"payload":{},"schema":{}}}"#, event["payload"], event["schema"]);
        let Event::Row(event) = decoder.decode(Table::Inventory, text.as_bytes()).unwrap() else {
            panic!()
        };
        assert_eq!(event.row.unwrap().night().unwrap().price.to_string(), expected);
    }
}

#[test]
fn a_delete_gives_only_its_key_and_a_snapshot_row_no_position() {
    let mut event = night(scaled("2"), json!("AA=="));
    event["payload"]["op"] = "r".into();
    assert_eq!(decode(&mut Decoder::default(), &event).unwrap().version(3), Version::SNAPSHOT);
    event["payload"]["op"] = "d".into();
    event["payload"]["before"] = event["payload"]["after"].take();
    let deleted = decode(&mut Decoder::default(), &event).unwrap();
    assert_eq!((deleted.key.to_string().as_str(), deleted.row), ("room 71 on 2028-02-29", None));
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let without = |parent: &str, field: &str| {
        let mut event = night(scaled("2"), json!("AA=="));
        event["payload"][parent].as_object_mut().unwrap().remove(field);
        event
    };
    for (event, reason) in [
        (without("after", "available"), "missing field `available`"),
        (without("source", "sequence"), "source.sequence"),
        (night(scaled("?"), json!("AA==")), "scale of inventory.price is unknown"),
        (night(scaled("2"), json!("f////////////////////w==")), "at most 28 digits"),
        (night(json!({"type": "double"}), json!(1.28)), "decimal.handling.mode"),
        (json!({"op": "u"}), "schemas.enable"),
    ] {
        let error = format!("{:#}", decode(&mut Decoder::default(), &event).unwrap_err());
        assert!(error.contains(reason), "{error}");
    }
}
