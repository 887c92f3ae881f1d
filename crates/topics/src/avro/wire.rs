//! Where a record names its schema.

use rdkafka::{Message, message::Headers};

use super::Api;

const MAGIC_BYTE: u8 = 0;
const APICURIO_HEADER: &str =
    "its schema's id is in Apicurio's header: set kafka.registry.api = \"apicurio\"";
const CONFLUENT_HEADER: &str = "its schema's id is in Confluent's header, which lastroom cannot read: \
    remove the converters' key.schema.id.serializer and value.schema.id.serializer";

#[derive(Clone, Copy)]
pub enum Side {
    Key,
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Framed<'a> {
    pub schema_id: u64,
    pub datum: &'a [u8],
}

impl Side {
    pub fn of(self, message: &impl Message) -> Option<&[u8]> {
        match self {
            Self::Key => message.key(),
            Self::Value => message.payload(),
        }
    }
}

impl<'a> Framed<'a> {
    /// None for anything else, such as JSON. An error if the schema is named in a way that `api` cannot follow.
    pub fn of(
        message: &'a impl Message,
        side: Side,
        api: Api,
    ) -> Option<Result<Self, &'static str>> {
        let bytes = side.of(message)?;
        let [of_apicurio, of_confluent] = match side {
            Side::Key => ["apicurio.key.globalId", "__key_schema_id"],
            Side::Value => ["apicurio.value.globalId", "__value_schema_id"],
        };
        let header = |name| message.headers()?.iter().find(|one| one.key == name)?.value;
        match header(of_apicurio) {
            Some(id) if api == Api::Apicurio => {
                Some(Ok(Self { schema_id: u64::from_be_bytes(id.try_into().ok()?), datum: bytes }))
            }
            Some(_) => Some(Err(APICURIO_HEADER)),
            None if header(of_confluent).is_some() => Some(Err(CONFLUENT_HEADER)),
            None => Self::prefixed(bytes, api).map(Ok),
        }
    }

    pub fn prefixed(bytes: &'a [u8], api: Api) -> Option<Self> {
        let rest = bytes.strip_prefix(&[MAGIC_BYTE])?;
        let (id, datum) = rest.split_at_checked(if api == Api::Apicurio { 8 } else { 4 })?;
        Some(Self { schema_id: id.iter().fold(0, |id, byte| id << 8 | u64::from(*byte)), datum })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_four_bytes_for_confluent_and_eight_for_apicurio() {
        let framed = |schema_id| Some(Framed { schema_id, datum: b"x" });
        assert_eq!(Framed::prefixed(b"\0\0\0\x01\x02x", Api::Confluent), framed(258));
        assert_eq!(Framed::prefixed(b"\0\0\0\0\0\0\0\x01\x02x", Api::Apicurio), framed(258));
        assert_eq!(Framed::prefixed(b"\0\0\0", Api::Confluent), None);
        assert_eq!(Framed::prefixed(br#"{"op": "c"}"#, Api::Confluent), None);
    }
}
