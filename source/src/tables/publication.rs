//! The publication and the slot: what they lack and, for direct capture, making them.

use anyhow::{Context, Result, ensure};
use mapping::Mapping;
use model::Table;
use sqlx::{AssertSqlSafe, PgPool};

use super::{Source, sql};
use crate::explained;

pub struct Prepared {
    /// Where the slot goes on.
    pub confirmed: u64,
    /// Why it does not hold every change so far, if it was made or mended just now.
    pub gap: Option<&'static str>,
}

/// The SQL that makes the publication carry every change to the mapped tables. None if it does.
pub async fn publication_fix(
    pool: &PgPool,
    name: &str,
    mapping: &Mapping,
) -> Result<Option<String>> {
    let maps = Table::ALL.map(|table| mapping.of(table));
    let query = sqlx::query_as::<_, (bool, Vec<String>)>(
        "select pubinsert and pubupdate and pubdelete and pubtruncate and (pubviaroot or not $3), array(
             select name from unnest($2::text[]) name where not exists (
                 select from pg_publication_tables t where t.pubname = $1 and format('%I.%I', schemaname, tablename)::regclass
                     = any(select name::regclass union select relid from pg_partition_tree(name::regclass))))
         from pg_publication where pubname = $1",
    );
    let (tables, is_partitioned) = (maps.map(sql::table), maps.iter().any(|map| map.partitioned));
    let found = query
        .bind(name)
        .bind(&tables[..])
        .bind(is_partitioned)
        .fetch_optional(pool)
        .await
        .map_err(explained)?;
    let (name, options) = (
        sql::quoted(name),
        "(publish = 'insert, update, delete, truncate', publish_via_partition_root = true)",
    );
    let Some((is_whole, lacking)) = found else {
        return Ok(Some(format!(
            "create publication {name} for table {} with {options};",
            tables.join(", ")
        )));
    };
    let set = (!is_whole).then(|| format!("alter publication {name} set {options};"));
    let add = (!lacking.is_empty())
        .then(|| format!("alter publication {name} add table {};", lacking.join(", ")));
    Ok(set.into_iter().chain(add).reduce(|set, add| format!("{set}\n{add}")))
}

impl Source {
    pub async fn publication_fix(&self) -> Result<Option<String>> {
        publication_fix(&self.primary, &self.settings.publication, &*self.mapping().await?).await
    }

    /// Only for the instance that keeps the mark.
    pub async fn prepare_slot(&self) -> Result<Prepared> {
        let (mapping, mut gap) = (self.mapping().await?, None);
        // A frozen instance has lost its lease, but would hold the slot for another minute.
        let evict = sqlx::query(
            "select pg_terminate_backend(pid, 2000) from pg_replication_slots join pg_stat_activity on pid = active_pid
             where slot_name = $1 and database = current_database() and application_name = 'lastroom'",
        );
        evict.bind(self.slot_name()).execute(&self.primary).await.map_err(explained)?;
        if let Some(fix) = self.publication_fix().await? {
            for map in Table::ALL.map(|table| mapping.of(table)) {
                // Postgres would refuse the user's own updates of a published table that has none.
                ensure!(
                    map.old_key_is_sent,
                    "{} needs a replica identity: `lastroom doctor` gives the SQL",
                    map.name
                );
            }
            let done = sqlx::raw_sql(AssertSqlSafe(fix.clone())).execute(&self.primary).await;
            done.map_err(explained)
                .with_context(|| format!("the tables' owner must run: {fix}"))?;
            // A slot cannot be read past WAL from before its publication existed.
            if fix.starts_with("create") {
                self.drop_slot().await?;
            }
            gap = Some("the publication lacked a table");
        }
        if self.slot().await?.is_none_or(|slot| slot.lost) {
            self.drop_slot().await?;
            let create =
                sqlx::query("select from pg_create_logical_replication_slot($1, 'pgoutput')");
            let created =
                create.bind(self.slot_name()).execute(&self.primary).await.map_err(explained);
            created.context("cannot create the slot; `lastroom doctor` gives the SQL")?;
            gap = Some("the slot was missing or had lost its WAL, and was made again");
        }
        Ok(Prepared {
            confirmed: self.slot().await?.context("the slot was dropped")?.confirmed,
            gap,
        })
    }

    /// False if there was none. Postgres refuses while it is being read.
    pub async fn drop_slot(&self) -> Result<bool> {
        let query = sqlx::query(
            "select pg_drop_replication_slot(slot_name) from pg_replication_slots
             where slot_name = $1 and database = current_database()",
        );
        Ok(query
            .bind(self.slot_name())
            .execute(&self.primary)
            .await
            .map_err(explained)?
            .rows_affected()
            > 0)
    }
}
