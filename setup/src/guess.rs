//! Guesses a mapping from the names of tables and columns. A person checks it.

use mapping::{Catalog, Column, Kind};
use model::Table;

/// One line of the settings. With no value, a person must give one.
#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    pub setting: &'static str,
    pub value: Option<String>,
    pub meaning: &'static str,
}

pub fn toml_text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', ' ', '-'], "")
}

/// The one table that has the best name for it.
pub fn table(table: Table, tables: &[(String, String)]) -> Option<&(String, String)> {
    let names = match table {
        Table::Hotels => "hotels hotel properties property accommodations accommodation",
        Table::Rooms => {
            "roomtypes roomtype rooms room unittypes unittype roomcategories units unit"
        }
        Table::Inventory => {
            "inventory availability roominventory roomavailability allotments allotment roomnights calendar"
        }
    };
    let found = names
        .split(' ')
        .map(|name| tables.iter().filter(|(_, table)| plain(table) == name).collect::<Vec<_>>());
    found.into_iter().find(|found| !found.is_empty()).filter(|found| found.len() == 1)?.pop()
}

struct Finder<'a>(&'a Catalog);

impl Finder<'_> {
    fn column(&self, names: &str, fits: fn(Kind) -> bool) -> Option<&Column> {
        names.split(' ').find_map(|name| {
            self.0.columns.iter().find(|column| plain(&column.name) == name && fits(column.kind))
        })
    }

    fn name(&self, names: &str, fits: fn(Kind) -> bool) -> Option<String> {
        self.column(names, fits).map(|column| toml_text(&column.name))
    }

    fn id(&self) -> Option<String> {
        match self.0.primary_key.as_slice() {
            [only] => Some(toml_text(only)),
            _ => self.name("id code", Kind::is_id),
        }
    }

    fn flag(&self, names: &str, opposites: &str, otherwise: bool) -> Option<String> {
        let fits = |kind| matches!(kind, Kind::Boolean | Kind::Integer | Kind::Timestamp);
        let inverted = || self.name(opposites, fits).map(|name| format!("{{ not = {name} }}"));
        self.name(names, fits).or_else(inverted).or(Some(otherwise.to_string()))
    }

    fn available(&self) -> Option<String> {
        let stock = self.name("allotment allotted total totalrooms capacity", Kind::is_number);
        let taken = self.name("sold booked reserved roomssold", Kind::is_number);
        let difference = stock
            .zip(taken)
            .map(|(stock, taken)| format!("{{ add = [{stock}], subtract = [{taken}] }}"));
        self.name(
            "available availablerooms roomsleft roomsavailable remaining units",
            Kind::is_number,
        )
        .or(difference)
    }
}

pub fn lines(table: Table, catalog: &Catalog) -> Vec<Line> {
    let (find, none) = (Finder(catalog), || Some(toml_text("")));
    let name = (
        "name",
        find.name("name title label hotelname roomname displayname", Kind::is_text),
        "shown to guests",
    );
    let active = find.flag(
        "active isactive enabled published",
        "disabled isdisabled inactive hidden ishidden archived",
        true,
    );
    let active = (
        "active",
        active,
        "a column, true, { not = \"column\" } or { column = \"status\", equals = \"open\" }",
    );
    let mut lines = match table {
        Table::Hotels => vec![
            ("id", find.id(), "an integer, text or a uuid"),
            (
                "city_id",
                find.name("cityid citycode city destinationid destination locationid", Kind::is_id),
                "what hotels are listed by",
            ),
            name,
            (
                "stars",
                find.name("stars starrating rating", Kind::is_number).or_else(none),
                "\"\" for none",
            ),
            active,
        ],
        Table::Rooms => vec![
            ("id", find.id(), "an integer, text or a uuid"),
            (
                "hotel_id",
                find.name(
                    "hotelid propertyid hotelcode propertycode accommodationid hotel property",
                    Kind::is_id,
                ),
                "the hotel's id",
            ),
            name,
            (
                "max_guests",
                find.name("maxguests maxoccupancy occupancy sleeps capacity", Kind::is_number),
                "a column or a number",
            ),
            active,
        ],
        Table::Inventory => night_lines(&find),
    };
    let clock = find.name("updatedat modifiedat lastmodified lastupdated changedat", |kind| {
        kind == Kind::Timestamp
    });
    lines.push((
        "deleted",
        find.flag("deleted isdeleted deletedat removedat", "", false),
        "a flag or a time that marks a soft delete",
    ));
    lines.push((
        "updated_at",
        clock.or_else(none),
        "\"\" for none: an audit then does the hourly window's work",
    ));
    lines.push(("extra", Some("[]".into()), "further columns to pass through"));
    lines.into_iter().map(|(setting, value, meaning)| Line { setting, value, meaning }).collect()
}

fn night_lines(find: &Finder<'_>) -> Vec<(&'static str, Option<String>, &'static str)> {
    let minor = find
        .name("pricecents ratecents priceminor rateminor amountcents amountminor", Kind::is_number);
    let price = find.name("price rate amount nightlyrate", Kind::is_number);
    let digits = if price.is_none() && minor.is_some() { "2" } else { "0" };
    vec![
        (
            "room_id",
            find.name(
                "roomid roomtypeid roomcode roomtypecode unittypeid unitid room unit",
                Kind::is_id,
            ),
            "the room's id",
        ),
        ("stay_date", find.name("staydate night date day", |kind| kind == Kind::Date), "a date"),
        (
            "available",
            find.available(),
            "a column, or { add = [\"allotment\"], subtract = [\"sold\"] }",
        ),
        ("price", price.or(minor), "of one night"),
        ("price_minor_digits", Some(digits.into()), "2 if the price is in cents"),
        (
            "currency",
            find.name("currency currencycode", Kind::is_text),
            "a column, or { constant = \"EUR\" }",
        ),
        (
            "closed",
            find.flag("closed isclosed stopsell stopsale", "open isopen bookable onsale", false),
            "as active",
        ),
    ]
}
