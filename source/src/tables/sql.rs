//! SQL for a mapped table. Names are always quoted, and values are always parameters, sent as text.

use mapping::{Column, Kind, TableMap};
use model::Id;

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn table(map: &TableMap) -> String {
    format!("{}.{}", quoted(&map.schema), quoted(&map.name))
}

/// Under the alias `t`, so that an `order by` means the column and not its text.
pub(super) fn column(column: &Column) -> String {
    format!("t.{}", quoted(&column.name))
}

pub(super) fn id(map: &TableMap) -> String {
    column(&map.columns[0])
}

pub(super) fn date(map: &TableMap) -> String {
    column(&map.columns[1])
}

/// As `rows::values` reads them. Text is left for what has no plain binary form.
pub(super) fn fields(columns: &[Column]) -> String {
    let field = |one: &Column| match one.kind {
        Kind::Integer => column(one) + "::bigint",
        Kind::Boolean => column(one) + "::boolean",
        Kind::Date => column(one) + "::date",
        _ => column(one) + "::text",
    };
    Vec::from_iter(columns.iter().map(field)).join(", ")
}

pub(super) fn select(map: &TableMap, columns: &[Column]) -> String {
    format!("select {} from {} t", fields(columns), table(map))
}

/// The type to which a parameter is cast, so that the column's index is used.
pub(super) fn cast(column: &Column) -> &'static str {
    match column.kind {
        Kind::Integer => "bigint",
        Kind::Uuid => "uuid",
        Kind::Padded => "bpchar",
        _ => "text",
    }
}

/// Whether the column is one of the ids in `$1`.
pub(super) fn is_any(of: &Column) -> String {
    format!("{} = any($1::text[]::{}[])", column(of), cast(of))
}

/// Whether the id comes after the one in `$1`, if there is one.
pub(super) fn is_after(map: &TableMap, after: Option<&str>) -> String {
    match after {
        Some(_) => format!("{} > $1::text::{}", id(map), cast(&map.columns[0])),
        None => format!("$1::text is null and {} is not null", id(map)),
    }
}

/// Whether the id comes no later than the one in this parameter, if there is one.
pub(super) fn is_up_to(map: &TableMap, last: Option<&str>, parameter: u8) -> String {
    match last {
        Some(_) => format!("{} <= ${parameter}::text::{}", id(map), cast(&map.columns[0])),
        None => format!("${parameter}::text is null"),
    }
}

/// Whether the night lies between the days since 1970 in `$2` and `$3`.
pub(super) fn is_within(map: &TableMap) -> String {
    format!("{} between date 'epoch' + $2::int and date 'epoch' + $3::int", date(map))
}

/// Without those that the column cannot hold, on which the cast would fail.
pub(super) fn ids<'a>(of: &Column, ids: impl IntoIterator<Item = &'a Id>) -> Vec<&'a str> {
    ids.into_iter().map(Id::as_str).filter(|id| of.kind.can_hold(id)).collect()
}
