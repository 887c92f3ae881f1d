use anyhow::Result;
use jiff::Timestamp;
use model::Lineage;
use serde::Serialize;
use sqlx::PgConnection;

use crate::{Source, explained};

/// The tables named in `$1`, and all their partitions.
macro_rules! partitions {
    () => {
        "(select coalesce(part.relid, name::regclass)
          from unnest($1::text[]) name left join pg_partition_tree(name::regclass) part on true)"
    };
}
pub(super) use partitions;

#[derive(Clone, Debug)]
pub struct Wal {
    pub lineage: Lineage,
    pub inserted: u64,
    pub flushed: u64,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Serialize)]
pub struct Slot {
    /// The process that serves the connector, while one is attached.
    pub reader: Option<i32>,
    /// Postgres has removed WAL that the slot still needed.
    pub lost: bool,
    pub confirmed: u64,
    pub retained_bytes: u64,
}

impl Source {
    pub async fn wal(&self) -> Result<Wal> {
        read(&mut *self.primary.acquire().await.map_err(explained)?, self.capture()).await
    }

    /// Commits a message to the WAL, from where it takes the same road as a booking.
    pub async fn emit(&self, prefix: &str, content: &str) -> Result<()> {
        emit(&mut *self.primary.acquire().await.map_err(explained)?, prefix, content).await
    }

    pub fn slot_name(&self) -> &str {
        &self.settings.slot
    }

    pub async fn slot(&self) -> Result<Option<Slot>> {
        let query = sqlx::query_as::<_, (Option<i32>, bool, i64, i64)>(
            "select active_pid, wal_status is not distinct from 'lost', coalesce(confirmed_flush_lsn - '0/0', 0)::bigint,
                    greatest(pg_current_wal_lsn() - restart_lsn, 0)::bigint
             from pg_replication_slots where slot_name = $1 and database = current_database()",
        );
        let found =
            query.bind(self.slot_name()).fetch_optional(&self.primary).await.map_err(explained)?;
        Ok(found.map(|(reader, lost, confirmed, retained)| Slot {
            reader,
            lost,
            confirmed: confirmed.cast_unsigned(),
            retained_bytes: retained.cast_unsigned(),
        }))
    }

    /// The tables' files, which TRUNCATE replaces.
    pub async fn table_files(&self) -> Result<Vec<Option<i64>>> {
        let query = sqlx::query_scalar(concat!(
            "select pg_relation_filenode(oid)::bigint from pg_class where oid in ",
            partitions!(),
            " order by oid"
        ));
        let query = query.bind(self.table_names(&model::Table::ALL).await?);
        query.fetch_all(&self.primary).await.map_err(explained)
    }
}

pub(super) async fn read(connection: &mut PgConnection, capture: model::Capture) -> Result<Wal> {
    // The control file's timeline trails a promotion until the next checkpoint. A WAL file's name does not.
    let query = sqlx::query_as::<_, (String, String, i64, i64, i64)>(
        "select system_identifier::text, left(pg_walfile_name(pg_current_wal_insert_lsn()), 8),
                (pg_current_wal_insert_lsn() - '0/0')::bigint, (pg_current_wal_flush_lsn() - '0/0')::bigint,
                (extract(epoch from now()) * 1000000)::bigint
         from pg_control_system()",
    );
    let (system, timeline, inserted, flushed, now) =
        query.fetch_one(connection).await.map_err(explained)?;
    Ok(Wal {
        lineage: Lineage { system, timeline: u32::from_str_radix(&timeline, 16)?, capture },
        inserted: inserted.cast_unsigned(),
        flushed: flushed.cast_unsigned(),
        now: Timestamp::from_microsecond(now)?,
    })
}

/// Returns once the message, and so all WAL before it, is on disk.
pub(super) async fn emit(connection: &mut PgConnection, prefix: &str, content: &str) -> Result<()> {
    let query = sqlx::query(
        "select set_config('synchronous_commit', 'local', true), pg_logical_emit_message(true, $1, $2::text)::text",
    );
    query.bind(prefix).bind(content).execute(connection).await.map(drop).map_err(explained)
}
