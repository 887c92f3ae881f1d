//! lastroom's own records, in the schema `lastroom`.

pub mod dead_letters;
pub mod evidence;
mod incidents;
mod lease;
pub mod run;
mod runs;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use mapping::Mapping;
use model::{Digest, Epoch, Epochs, Offsets};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    PgPool, Postgres,
    migrate::{MigrateError, Migrator},
    postgres::PgArguments,
    query::{Query, QueryScalar},
    types::Json,
};

pub use self::incidents::{Incident, Report};
use crate::explained;

/// More than can have records left in the topics.
const EPOCHS_READ_MAX: i64 = 32;
const MAPPING: &str = "mapping";
const FLOOR: &str = "corrections_floor";

#[derive(Clone)]
pub struct Ledger {
    pool: PgPool,
    /// Names this process as the owner of a lease.
    instance: Arc<str>,
}

impl Ledger {
    pub(crate) fn new(pool: PgPool) -> Self {
        Self {
            pool,
            instance: format!("{}-{:016x}", std::process::id(), rand::random::<u64>()).into(),
        }
    }

    pub fn instance(&self) -> &str {
        &self.instance
    }

    pub async fn migrate(&self) -> Result<()> {
        apply(&self.pool, sqlx::migrate!("../migrations/lastroom"), "lastroom.migrations").await
    }

    pub async fn require_migrated(&self) -> Result<()> {
        let applied = self
            .all::<usize>(sqlx::query_scalar("select to_jsonb(count(*)) from lastroom.migrations"))
            .await?;
        anyhow::ensure!(
            applied[0] >= sqlx::migrate!("../migrations/lastroom").iter().count(),
            "they are those of an older release"
        );
        Ok(())
    }

    /// `pool` is the source's, which may be another database.
    pub async fn migrate_reference_schema(pool: &PgPool) -> Result<()> {
        apply(pool, sqlx::migrate!("../migrations/reference"), "lastroom.reference_migrations")
            .await
    }

    pub async fn state<T: Stored>(&self, name: &str) -> Result<Option<T>> {
        let query = sqlx::query_scalar("select value from lastroom.state where name = $1");
        Ok(self.all(query.bind(name)).await?.pop())
    }

    pub async fn set_state(&self, name: &str, value: &(impl Serialize + Sync)) -> Result<()> {
        let query = sqlx::query(
            "insert into lastroom.state values ($1, $2) on conflict (name) do update set value = excluded.value",
        );
        self.execute(query.bind(name).bind(Json(value))).await.map(drop)
    }

    /// How far finished repairs reach in the corrections topic. A Redis that is behind this has
    /// lost repairs, although their incidents are closed.
    pub async fn corrections_floor(&self) -> Result<Offsets> {
        Ok(self.state(FLOOR).await?.unwrap_or_default())
    }

    pub async fn set_corrections_floor(&self, floor: &Offsets) -> Result<()> {
        self.set_state(FLOOR, floor).await
    }

    /// Of the mapping that the cache follows. None before the first start.
    pub async fn mapping_fingerprint(&self) -> Result<Option<Digest>> {
        self.state(MAPPING).await
    }

    pub async fn set_mapping_fingerprint(&self, fingerprint: &Digest) -> Result<()> {
        self.set_state(MAPPING, fingerprint).await
    }

    /// Two mappings at work, as during a rollout, would undo each other's rows.
    pub async fn require_mapping(&self, mapping: &Mapping) -> Result<()> {
        let is_ours = self.mapping_fingerprint().await? == Some(mapping.fingerprint());
        anyhow::ensure!(
            is_ours,
            "waiting for the instance that keeps the mark to have the same [tables] settings"
        );
        Ok(())
    }

    pub async fn epochs(&self) -> Result<Epochs> {
        let query = sqlx::query_scalar(
            "select to_jsonb(e) from lastroom.epochs e order by number desc limit $1",
        );
        Ok(Epochs(self.all(query.bind(EPOCHS_READ_MAX)).await?.into_iter().rev().collect()))
    }

    pub async fn begin_epoch(&self, epoch: &Epoch) -> Result<()> {
        let query =
            sqlx::query("insert into lastroom.epochs values ($1, $2, $3) on conflict do nothing");
        let query = query
            .bind(epoch.number.cast_signed())
            .bind(Json(&epoch.lineage))
            .bind(Json(&epoch.begins_at));
        self.execute(query).await.map(drop)
    }

    /// Records are read as JSON, so that one definition serves the table, the API and `--json`.
    async fn all<T: Stored>(
        &self,
        query: QueryScalar<'_, Postgres, Json<T>, PgArguments>,
    ) -> Result<Vec<T>> {
        Ok(query
            .fetch_all(&self.pool)
            .await
            .map_err(explained)?
            .into_iter()
            .map(|row| row.0)
            .collect())
    }

    async fn execute(&self, query: Query<'_, Postgres, PgArguments>) -> Result<u64> {
        Ok(query.execute(&self.pool).await.map_err(explained)?.rows_affected())
    }
}

async fn apply(pool: &PgPool, mut migrator: Migrator, table: &'static str) -> Result<()> {
    let mut connection = pool.acquire().await.map_err(explained)?.detach();
    // An index on a table that is already large takes as long as it takes.
    let query = sqlx::query_scalar(
        "select to_regnamespace('lastroom') is null, set_config('statement_timeout', '0', false)",
    );
    // Even `if not exists` needs a right that the schema's owner may lack.
    if query.fetch_one(&mut connection).await.map_err(explained)? {
        migrator.create_schema("lastroom");
    }
    // The user may keep sqlx migrations of their own under the default name.
    migrator.dangerous_set_table_name(table);
    migrator.run(&mut connection).await.map_err(|error| match error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => explained(error),
        error => anyhow!("{error}"),
    })
}

pub trait Stored: DeserializeOwned + Send + Unpin + 'static {}
impl<T: DeserializeOwned + Send + Unpin + 'static> Stored for T {}
