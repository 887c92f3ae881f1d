//! The mapped tables.

use anyhow::Result;
use mapping::TableMap;
use model::{Capture, Table};
use source::{explained, sql};
use sqlx::PgPool;

use super::{Doctor, Findings, Level};
use crate::advice;

impl Doctor {
    pub(super) async fn tables(&self, pool: &PgPool, found: &mut Findings) -> Result<()> {
        let (mapping, mut owns_all) = (self.postgres.source.mapping().await?, true);
        for map in Table::ALL.map(|table| mapping.of(table)) {
            let query = sqlx::query_as::<_, (String, bool, bool, bool)>(
                "select current_user::text, has_schema_privilege(relnamespace, 'usage') and has_table_privilege(c.oid, 'select'),
                        row_security_active(c.oid),
                        pg_has_role(relowner, 'usage') and has_database_privilege(current_database(), 'create')
                 from pg_class c join pg_namespace n on n.oid = relnamespace where nspname = $1 and relname = $2",
            );
            let query = query.bind(&map.schema).bind(&map.name);
            let (role, may_read, is_filtered, owns) =
                query.fetch_one(pool).await.map_err(explained)?;
            owns_all &= owns;
            if !may_read {
                found.add(
                    "rights",
                    Level::Fail,
                    format!("{role} may not read {}", map.name),
                    advice::grant_select(map, &role),
                );
                return Err(anyhow::anyhow!(
                    "the tables cannot be examined further until they can be read"
                ));
            }
            if is_filtered {
                let detail =
                    format!("row security hides rows of {} that the stream carries", map.name);
                found.add(
                    "rights",
                    Level::Fail,
                    detail,
                    format!("alter role {} bypassrls;", sql::quoted(&role)),
                );
            }
            if let Some(fix) = advice::replica_identity(pool, map).await? {
                found.add(
                    "replica identity",
                    Level::Fail,
                    format!("a delete from {} does not say which row went", map.name),
                    fix,
                );
            }
            for (purpose, fix) in advice::indexes(pool, map).await? {
                found.add(
                    "indexes",
                    Level::Warn,
                    format!("{} has no index for {purpose}", map.name),
                    fix,
                );
            }
            self.columns(map, found);
        }
        let is_made_unasked = owns_all && self.settings.capture == Capture::Direct;
        if let Some(fix) =
            self.postgres.source.publication_fix().await?.filter(|_| !is_made_unasked)
        {
            found.add(
                "publication",
                Level::Fail,
                "it does not carry every change to the mapped tables",
                fix,
            );
        }
        Ok(())
    }

    fn columns(&self, map: &TableMap, found: &mut Findings) {
        if !map.key_is_unique {
            let key: Vec<_> = map.key_columns().iter().map(|column| column.name.as_str()).collect();
            let detail = format!(
                "no unique index covers {} ({}), so each delete is checked against Postgres; of two live rows, the audit keeps the one with fewer rooms",
                map.name,
                key.join(", ")
            );
            found.add("indexes", Level::Warn, detail, "");
        }
        if let Some(clock) = map.updated_at.as_ref().filter(|clock| clock.type_name == "timestamp")
        {
            let detail =
                format!("{}.{} has no time zone, and is taken to be in UTC", map.name, clock.name);
            found.add(
                "mapping",
                Level::Warn,
                detail,
                format!("If it is in local time, set tables.{}.updated_at = \"\".", map.table),
            );
        }
        let replaced = map
            .columns
            .iter()
            .find(|column| column.null_has_default && self.settings.capture == Capture::Debezium);
        if let Some(column) = replaced {
            let detail = format!(
                "Connect may send the default of {}.{} in place of a null",
                map.name, column.name
            );
            found.add(
                "mapping",
                Level::Warn,
                detail,
                "Set the connector's value.converter.replace.null.with.default=false.",
            );
        }
    }
}
