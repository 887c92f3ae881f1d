use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use mapping::Tables;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use sqlx::{
    ConnectOptions, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use crate::{Ledger, Source};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const STATEMENT_TIMEOUT: &str = "30s";
const SOURCE_CONNECTIONS_MAX: u32 = 6;
const LEDGER_CONNECTIONS_MAX: u32 = 4;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub url: SecretString,
    #[serde(deserialize_with = "by_name")]
    pub capture: model::Capture,
    /// Where lastroom keeps its own tables, if not in the same database.
    pub ledger_url: Option<SecretString>,
    /// Where windows, replays and audits read.
    pub standby_url: Option<SecretString>,
    /// With Debezium, the connector's `publication.name`.
    pub publication: String,
    /// With Debezium, the connector's `slot.name`.
    pub slot: String,
}

/// Read as text first, so that the error lists the choices.
fn by_name<'de, D: serde::Deserializer<'de>>(from: D) -> Result<model::Capture, D::Error> {
    model::Capture::deserialize(serde::de::value::StringDeserializer::new(String::deserialize(
        from,
    )?))
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: "".into(),
            capture: model::Capture::default(),
            ledger_url: None,
            standby_url: None,
            publication: "lastroom".into(),
            slot: "lastroom".into(),
        }
    }
}

/// Connects on first use. The ledger has a pool of its own, so that reads cannot hold up a lease.
#[derive(Clone)]
pub struct Postgres {
    pub source: Source,
    pub ledger: Ledger,
}

impl Postgres {
    pub fn new(settings: &Settings, tables: &Tables) -> Result<Self> {
        let (primary, ledger) = (settings.pool(SOURCE_CONNECTIONS_MAX)?, settings.ledger_pool()?);
        let standby = settings
            .standby_url
            .as_ref()
            .map(|url| pool("standby_url", url, SOURCE_CONNECTIONS_MAX));
        Ok(Self {
            source: Source::new(primary, standby.transpose()?, settings, tables),
            ledger: Ledger::new(ledger),
        })
    }
}

impl Settings {
    pub fn pool(&self, connections_max: u32) -> Result<PgPool> {
        pool("url", &self.url, connections_max)
    }

    pub fn ledger_pool(&self) -> Result<PgPool> {
        match &self.ledger_url {
            Some(url) => pool("ledger_url", url, LEDGER_CONNECTIONS_MAX),
            None => self.pool(LEDGER_CONNECTIONS_MAX),
        }
    }

    /// For whatever must see a commit at once.
    pub fn without_standby(&self) -> Self {
        Self { standby_url: None, ..self.clone() }
    }
}

fn pool(setting: &str, url: &SecretString, connections_max: u32) -> Result<PgPool> {
    let url = url.expose_secret();
    ensure!(!url.is_empty(), "postgres.{setting} is not set");
    // The parser's own error may quote a part of the password.
    let options = url.parse::<PgConnectOptions>().ok().filter(|_| url.starts_with("postgres"));
    let options = options.ok_or_else(|| {
        anyhow!("postgres.{setting} is not a URL such as postgres://user:password@host/database")
    })?;
    let options = (options.application_name("lastroom").disable_statement_logging()).options([
        ("statement_timeout", STATEMENT_TIMEOUT),
        ("timezone", "UTC"),
        ("jit", "off"),
    ]);
    let pool =
        PgPoolOptions::new().max_connections(connections_max).acquire_timeout(CONNECT_TIMEOUT);
    Ok(pool.connect_lazy_with(options))
}

/// sqlx's errors repeat their causes, and some do not say what to do.
pub fn explained(error: sqlx::Error) -> anyhow::Error {
    const UNDEFINED_TABLE: &str = "42P01";
    match error {
        sqlx::Error::PoolTimedOut => anyhow!("cannot reach Postgres within {CONNECT_TIMEOUT:?}"),
        sqlx::Error::Database(error) if error.code().as_deref() == Some(UNDEFINED_TABLE) => {
            let hint = if error.message().contains("lastroom.") {
                "; `lastroom migrate` creates it"
            } else {
                ""
            };
            anyhow!("Postgres: {}{hint}", error.message())
        }
        sqlx::Error::Database(error) => anyhow!("Postgres: {}", error.message()),
        error => anyhow!("Postgres: {error}"),
    }
}
