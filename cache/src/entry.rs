//! A stored value is one line of text: a version, a space, and the row.

use compact_str::CompactString;
use model::{Night, Row, Table, Version, price_text};

const DELETED: &str = "deleted";
const CLOSED: &str = "closed:";

/// A row, or the tombstone of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub version: Version,
    pub row: Option<Row>,
}

impl Entry {
    /// None if the bytes are not an entry of `table`.
    pub fn decode(table: Table, bytes: &[u8]) -> Option<Self> {
        let (version, text) = split(bytes)?;
        let text = str::from_utf8(text).ok()?;
        let row = match table {
            _ if text == DELETED => None,
            Table::Hotels => Some(Row::Hotel(serde_json::from_str(text).ok()?)),
            Table::Rooms => Some(Row::Room(serde_json::from_str(text).ok()?)),
            Table::Inventory => Some(Row::Night(decode_night(text)?)),
        };
        Some(Self { version, row })
    }

    /// None for a tombstone too.
    pub(crate) fn night_of(bytes: &[u8]) -> Option<Night> {
        decode_night(str::from_utf8(split(bytes)?.1).ok()?)
    }

    /// The version alone, which may be readable when the row is not.
    pub fn version_of(bytes: &[u8]) -> Option<Version> {
        split(bytes).map(|(version, _)| version)
    }
}

fn split(entry: &[u8]) -> Option<(Version, &[u8])> {
    let (version, rest) = Version::read_from(entry)?;
    Some((version, rest.strip_prefix(b" ")?))
}

/// The part of an entry that follows its version.
pub(crate) fn encode(row: Option<&Row>) -> CompactString {
    match row {
        None => DELETED.into(),
        Some(Row::Night(Night { available, price, currency, closed, extra })) => {
            let mut text = CompactString::const_new(if *closed { CLOSED } else { "" });
            text.extend([
                itoa::Buffer::new().format(*available),
                " ",
                &price_text(*price),
                " ",
                currency,
            ]);
            if !extra.is_empty() {
                text.extend(["\t", &serde_json::json!(extra).to_string()]);
            }
            text
        }
        Some(row) => serde_json::to_string(row).expect("a row is plain data").into(),
    }
}

/// A set of one character is found sooner than the character, in a text this short.
fn decode_night(text: &str) -> Option<Night> {
    let unmarked = text.strip_prefix(CLOSED);
    let (available, rest) = unmarked.unwrap_or(text).split_once([' '])?;
    let (price, rest) = rest.split_once([' '])?;
    let (currency, extra) = match rest.split_once(['\t']) {
        Some((currency, extra)) => (currency, serde_json::from_str(extra).ok()?),
        None => (rest, model::Extra::new()),
    };
    Some(Night {
        available: available.parse().ok()?,
        price: price.parse().ok()?,
        currency: currency.into(),
        closed: unmarked.is_some(),
        extra,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nights_keep_every_digit() {
        for text in
            ["3 129.90 EUR", "closed:-1 -12.34 JPY", "0 9999999999.99 ", "1 0.00 A B", "deleted"]
        {
            let entry =
                Entry::decode(Table::Inventory, format!("1.a-2 {text}").as_bytes()).unwrap();
            assert_eq!(entry.version, Version::streamed(1, 10, 8));
            assert_eq!(encode(entry.row.as_ref()), text);
        }
    }

    #[test]
    fn damage_is_unreadable_and_never_a_count() {
        for bytes in [&b""[..], b"1.a", b"1.a 3", b"1.a x 1 EUR", b"v 3 1 EUR", b"1.a 3 1 \xff"] {
            assert_eq!(Entry::decode(Table::Inventory, bytes), None);
        }
        assert_eq!(Entry::version_of(b"1.a \xff"), Some(Version::fenced(1, 10)));
    }
}
