//! The `[tables]` settings. The defaults are the reference schema.

use model::Table;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tables {
    pub(crate) hotels: Hotels,
    pub(crate) rooms: Rooms,
    pub(crate) inventory: Inventory,
}

/// Where a table is, and what every table may have. An empty name stands for none.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub schema: &'a str,
    pub table: &'a str,
    pub topic: &'a str,
    pub updated_at: &'a str,
    pub(crate) deleted: &'a Flag,
    pub(crate) extra: &'a [String],
}

macro_rules! table {
    ($name:ident $table:literal { $($field:ident: $kind:ty = $default:expr,)* }) => {
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct $name {
            schema: String,
            table: String,
            topic: String,
            updated_at: String,
            deleted: Flag,
            extra: Vec<String>,
            $(pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    schema: "public".into(),
                    table: $table.into(),
                    topic: String::new(),
                    updated_at: "updated_at".into(),
                    deleted: Flag::Constant(false),
                    extra: Vec::new(),
                    $($field: $default,)*
                }
            }
        }

        impl $name {
            fn place(&self) -> Place<'_> {
                let Self { schema, table, topic, updated_at, deleted, extra, .. } = self;
                Place { schema, table, topic, updated_at, deleted, extra }
            }
        }
    };
}

table!(Hotels "hotels" {
    id: String = "id".into(),
    city_id: String = "city_id".into(),
    name: String = "name".into(),
    stars: String = "stars".into(),
    active: Flag = Flag::Column("active".into()),
});

table!(Rooms "rooms" {
    id: String = "id".into(),
    hotel_id: String = "hotel_id".into(),
    name: String = "name".into(),
    max_guests: Count = Count::Column("max_guests".into()),
    active: Flag = Flag::Column("active".into()),
});

table!(Inventory "inventory" {
    room_id: String = "room_id".into(),
    stay_date: String = "stay_date".into(),
    available: Count = Count::Column("available".into()),
    price: String = "price".into(),
    price_minor_digits: u8 = 0,
    currency: Text = Text::Column("currency".into()),
    closed: Flag = Flag::Column("closed".into()),
});

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = r#"expected a column's name, true, false, { not = "column" } or { column = "status", equals = "open" }"#
)]
pub(crate) enum Flag {
    Constant(bool),
    Column(String),
    Not { not: String },
    Equals { column: String, equals: String },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = r#"expected a column's name, a whole number or { add = ["column"], subtract = ["column"] }"#
)]
pub(crate) enum Count {
    Constant(i32),
    Column(String),
    Sum {
        add: Vec<String>,
        #[serde(default)]
        subtract: Vec<String>,
    },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = r#"expected a column's name or { constant = "EUR" }"#)]
pub(crate) enum Text {
    Column(String),
    Constant { constant: String },
}

impl Tables {
    pub fn place(&self, table: Table) -> Place<'_> {
        match table {
            Table::Hotels => self.hotels.place(),
            Table::Rooms => self.rooms.place(),
            Table::Inventory => self.inventory.place(),
        }
    }

    /// Whether a window can find what changed. If not, an audit does its work.
    pub fn have_clocks(&self) -> bool {
        Table::ALL.iter().all(|table| !self.place(*table).updated_at.is_empty())
    }
}
