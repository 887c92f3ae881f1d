use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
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
    /// The connector's `slot.name`.
    pub slot: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { url: "".into(), slot: "lastroom".into() }
    }
}

/// Connects on first use. The ledger has a pool of its own, so that reads cannot hold up a lease.
#[derive(Clone)]
pub struct Postgres {
    pub source: Source,
    pub ledger: Ledger,
}

impl Postgres {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            source: Source::new(settings.pool(SOURCE_CONNECTIONS_MAX)?, &settings.slot),
            ledger: Ledger::new(settings.pool(LEDGER_CONNECTIONS_MAX)?),
        })
    }
}

impl Settings {
    pub fn pool(&self, connections_max: u32) -> Result<PgPool> {
        let url = self.url.expose_secret();
        ensure!(!url.is_empty(), "postgres.url is not set");
        // The parser's own error may quote a part of the password.
        let options = (url
            .parse::<PgConnectOptions>()
            .ok()
            .filter(|_| url.starts_with("postgres")))
        .ok_or_else(|| {
            anyhow!("postgres.url is not a URL such as postgres://user:password@host/database")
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
}

/// sqlx's errors repeat their causes, and some do not say what to do.
pub fn explained(error: sqlx::Error) -> anyhow::Error {
    const UNDEFINED_TABLE: &str = "42P01";
    match error {
        sqlx::Error::PoolTimedOut => anyhow!("cannot reach Postgres within {CONNECT_TIMEOUT:?}"),
        sqlx::Error::Database(error) if error.code().as_deref() == Some(UNDEFINED_TABLE) => {
            let flag =
                if error.message().contains("lastroom.") { "" } else { " --reference-schema" };
            anyhow!("Postgres: {}; `lastroom migrate{flag}` creates it", error.message())
        }
        sqlx::Error::Database(error) => anyhow!("Postgres: {}", error.message()),
        error => anyhow!("Postgres: {error}"),
    }
}
