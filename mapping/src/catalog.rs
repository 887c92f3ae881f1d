//! What Postgres says of a table.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Catalog {
    pub columns: Vec<Column>,
    pub primary_key: Vec<String>,
    /// The columns of each unique index that holds for every row at every moment.
    pub unique: Vec<Vec<String>>,
    /// The columns whose old values a delete carries, in every partition.
    pub identity: Vec<String>,
    pub partitioned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Described")]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// Postgres's own name for the type, such as `int8`.
    pub type_name: String,
    /// Connect's JSON then sends the default in place of a null, unless it is told not to.
    pub null_has_default: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Kind {
    Integer,
    /// A bare `numeric` has neither a precision nor a scale.
    Decimal {
        precision: Option<u32>,
        scale: Option<u32>,
    },
    Boolean,
    Text,
    /// `char(n)`, whose trailing spaces are no part of its value.
    Padded,
    Uuid,
    /// Arrives as text, but cannot be looked up as text: an enum, or JSON.
    Label,
    Date,
    Timestamp,
    Other,
}

#[derive(Deserialize)]
struct Described {
    name: String,
    r#type: String,
    #[serde(default)]
    modifier: Option<u32>,
    #[serde(default)]
    null_has_default: bool,
}

impl From<Described> for Column {
    fn from(Described { name, r#type, modifier, null_has_default }: Described) -> Self {
        /// A numeric's modifier packs its precision and its scale, which may be negative.
        const NEGATIVE_SCALE: u32 = 0x400;
        let packed = modifier.and_then(|modifier| modifier.checked_sub(4));
        let kind = match r#type.as_str() {
            "int2" | "int4" | "int8" => Kind::Integer,
            "numeric" if packed.is_some_and(|packed| packed & NEGATIVE_SCALE != 0) => Kind::Other,
            "numeric" => Kind::Decimal {
                precision: packed.map(|packed| packed >> 16),
                scale: packed.map(|packed| packed & 0xffff),
            },
            "float4" | "float8" => Kind::Decimal { precision: Some(f64::DIGITS), scale: None },
            "bool" => Kind::Boolean,
            "text" | "varchar" => Kind::Text,
            "bpchar" => Kind::Padded,
            "uuid" => Kind::Uuid,
            "enum" | "json" | "jsonb" | "citext" => Kind::Label,
            "date" => Kind::Date,
            "timestamp" | "timestamptz" => Kind::Timestamp,
            _ => Kind::Other,
        };
        Self { name, kind, type_name: r#type, null_has_default }
    }
}

impl Kind {
    pub fn is_id(self) -> bool {
        matches!(self, Self::Integer | Self::Text | Self::Padded | Self::Uuid)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal { .. })
    }

    pub fn is_text(self) -> bool {
        self.is_id() || self == Self::Label
    }

    /// Whether a column of this kind can hold the id, spelled as it is. `007` is no integer's id.
    pub fn can_hold(self, id: &str) -> bool {
        let is_uuid_digit = |(at, byte): (usize, u8)| match at {
            8 | 13 | 18 | 23 => byte == b'-',
            _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
        };
        match self {
            Self::Integer => {
                id.parse().is_ok_and(|number: i64| model::Id::from(number).as_str() == id)
            }
            Self::Uuid => id.len() == 36 && id.bytes().enumerate().all(is_uuid_digit),
            Self::Padded => !id.ends_with(' '),
            _ => true,
        }
    }
}
