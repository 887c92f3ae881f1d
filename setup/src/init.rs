//! Drafts the settings, the grants and the connector's configuration for a database.

use std::fmt::Write;

use anyhow::{Context, Result};
use mapping::{Mapping, TableMap};
use model::{Capture, Table};
use serde_json::{Value, json};
use source::{describe, explained, publication_fix, sql};
use sqlx::PgPool;

use crate::{
    advice,
    guess::{self, Line, toml_text},
};

const TABLES_LISTED_MAX: usize = 30;

pub struct Draft {
    pub text: String,
    /// The settings that could not be guessed.
    pub open: Vec<String>,
}

/// `named` is each table as `name` or `schema.name`, where the user gave it.
pub async fn settings(
    pool: &PgPool,
    named: &[Option<String>; 3],
    capture: Capture,
) -> Result<Draft> {
    let query = sqlx::query_as::<_, (String, String)>(
        "select nspname::text, relname::text from pg_class join pg_namespace n on n.oid = relnamespace
         where relkind in ('r', 'p') and not relispartition and nspname !~ '^(pg_|information_schema$|lastroom$)' order by 1, 2",
    );
    let tables = query.fetch_all(pool).await.map_err(explained)?;
    let mut draft = Draft { text: head(capture), open: Vec::new() };
    for (table, named) in Table::ALL.into_iter().zip(named) {
        let (schema, name) = choose(table, named.as_deref(), &tables)?;
        let catalog = describe(pool, schema, name).await?.context("the table was dropped")?;
        let columns: Vec<_> = catalog
            .columns
            .iter()
            .map(|column| column.name.replace(char::is_control, " "))
            .collect();
        let (schema, name) = (toml_text(schema), toml_text(name));
        write!(
            draft.text,
            "\n# Its columns: {}\n[tables.{table}]\nschema = {schema}\ntable = {name}\n",
            columns.join(", ")
        )?;
        for Line { setting, value, meaning } in guess::lines(table, &catalog) {
            draft.open.extend(value.is_none().then(|| format!("tables.{table}.{setting}")));
            writeln!(
                draft.text,
                "{:34} # {meaning}",
                format!("{setting} = {}", value.unwrap_or(toml_text("?")))
            )?;
        }
    }
    Ok(draft)
}

fn head(capture: Capture) -> String {
    let (capture, kafka) = match capture {
        Capture::Direct => ("direct", ""),
        Capture::Debezium => (
            "debezium",
            "\n[kafka]\n# brokers = \"host:9092\"            # or LASTROOM_KAFKA__BROKERS\n",
        ),
    };
    format!(
        "# Drafted by `lastroom init` from the names of your tables and columns. Check each guess.\n\
         # Addresses hold passwords, so the environment is the better place for them.\n\n\
         [postgres]\n# url = \"postgres://lastroom:password@host/database\"  # or LASTROOM_POSTGRES__URL\n\
         capture = \"{capture}\"\n\n\
         [redis]\n# url = \"redis://host:6379\"        # or LASTROOM_REDIS__URL\n{kafka}"
    )
}

fn choose<'a>(
    table: Table,
    named: Option<&str>,
    tables: &'a [(String, String)],
) -> Result<&'a (String, String)> {
    let full = |(schema, name): &(String, String)| format!("{schema}.{name}");
    let found = match named {
        None => guess::table(table, tables),
        Some(named) => {
            let mut matching =
                tables.iter().filter(|table| table.1 == named || full(table) == named);
            matching.next().filter(|_| matching.next().is_none())
        }
    };
    found.with_context(|| {
        let listed: Vec<_> = tables.iter().take(TABLES_LISTED_MAX).map(full).collect();
        format!(
            "cannot tell which table holds the {table}: give --{table} SCHEMA.TABLE. There are: {}",
            listed.join(", ")
        )
    })
}

/// For a superuser to run with psql.
pub async fn grants(
    pool: &PgPool,
    mapping: &Mapping,
    settings: &source::Settings,
    role: &str,
) -> Result<String> {
    let (maps, is_direct) =
        (Table::ALL.map(|table| mapping.of(table)), settings.capture == Capture::Direct);
    let (own, connector) = (sql::quoted(role), format!("{role}_connector"));
    let mut text = String::from(
        "-- Drafted by `lastroom init`. Run it with psql as a superuser, then give each role a password.\n",
    );
    writeln!(text, "create role {own} login{};", if is_direct { " replication" } else { "" })?;
    let elsewhere = if settings.ledger_url.is_some() {
        "-- In the database of postgres.ledger_url: "
    } else {
        ""
    };
    writeln!(text, "{elsewhere}create schema if not exists lastroom authorization {own};")?;
    if !is_direct {
        writeln!(text, "create role {} login replication;", sql::quoted(&connector))?;
    }
    for map in maps {
        writeln!(text, "\n{}", advice::grant_select(map, role))?;
        if !is_direct {
            writeln!(text, "{}", advice::grant_select(map, &connector))?;
        }
        if let Some(fix) = advice::replica_identity(pool, map).await? {
            writeln!(text, "-- So that a delete says which row went.\n{fix}")?;
        }
        for (purpose, fix) in advice::indexes(pool, map).await? {
            writeln!(text, "-- For {purpose}.\n{fix}")?;
        }
    }
    Ok(text
        + "\n"
        + &publication_fix(pool, &settings.publication, mapping).await?.unwrap_or_default()
        + "\n")
}

/// For `PUT /connectors/NAME/config`.
pub fn connector(
    pool: &PgPool,
    mapping: &Mapping,
    settings: &source::Settings,
    (prefix, role): (&str, &str),
) -> Result<String> {
    let (options, mut config) = (
        pool.connect_options(),
        serde_json::from_str::<Value>(include_str!("../../deploy/kafka/connector.json"))?,
    );
    // The list is of regular expressions, split at commas.
    let pattern = |map: &TableMap| {
        let escaped = |c: char| {
            if c.is_alphanumeric() || c == '_' {
                c.into()
            } else {
                format!("\\x{{{:x}}}", u32::from(c))
            }
        };
        [&map.schema, &map.name]
            .map(|name| name.chars().map(escaped).collect::<String>())
            .join("\\.")
    };
    for (name, value) in [
        ("database.hostname", options.get_host()),
        ("database.port", &options.get_port().to_string()),
        ("database.dbname", options.get_database().unwrap_or(options.get_username())),
        ("database.user", &format!("{role}_connector")),
        ("database.password", "CHANGE-ME"),
        ("slot.name", &settings.slot),
        ("publication.name", &settings.publication),
        ("publication.autocreate.mode", "disabled"),
        ("table.include.list", &Table::ALL.map(|table| pattern(mapping.of(table))).join(",")),
        ("topic.prefix", prefix),
    ] {
        config[name] = json!(value);
    }
    Ok(format!("{config:#}\n"))
}
