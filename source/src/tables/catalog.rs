//! Reads what the mapping is checked against.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use mapping::{Catalog, Mapping};
use model::Table;
use sqlx::{PgPool, types::Json};

use super::Source;
use crate::explained;

/// How long a renamed or retyped column can go unnoticed.
const MAPPING_LIFETIME: Duration = Duration::from_secs(1);

const DESCRIBE: &str = "
    with t as (select c.* from pg_class c join pg_namespace n on n.oid = relnamespace
               where nspname = $1 and relname = $2 and relkind in ('r', 'p')),
    leaf as (select c.* from t left join pg_partition_tree(t.oid) p on isleaf join pg_class c on c.oid = coalesce(p.relid, t.oid)),
    ix as (select i.*, array(select attname::text from pg_attribute where attrelid = indrelid
                             and attnum = any((indkey::int2[])[0:indnkeyatts - 1])) as names
           from pg_index i where indrelid in (select oid from t union select oid from leaf) and indisvalid),
    col as (select a.*, coalesce(base.oid, own.oid) as type_id, case when own.typtype = 'd' then own.typtypmod else atttypmod end as modifier
            from t join pg_attribute a on attrelid = t.oid and attnum > 0 and not attisdropped
            join pg_type own on own.oid = atttypid left join pg_type base on base.oid = own.typbasetype)
    select jsonb_build_object(
        'partitioned', relkind = 'p',
        'columns', array(select jsonb_build_object('name', attname, 'modifier', nullif(modifier, -1),
                                                   'type', case when typtype = 'e' then 'enum' else typname end,
                                                   'null_has_default', atthasdef and not attnotnull)
                         from col join pg_type on oid = type_id order by attnum),
        'primary_key', coalesce((select names from ix where indrelid = t.oid and indisprimary), '{}'),
        'unique', array(select to_jsonb(names) from ix where indrelid = t.oid and indisunique and indimmediate
                        and indpred is null and indexprs is null order by indexrelid),
        'identity', array(select attname from col where not exists (
            select from leaf where relreplident <> 'f' and not exists (
                select from ix where indrelid = leaf.oid and attname = any(names) and indimmediate
                and case relreplident when 'd' then indisprimary when 'i' then indisreplident end)) order by attnum))
    from t";

/// None if there is no such table.
pub async fn describe(pool: &PgPool, schema: &str, table: &str) -> Result<Option<Catalog>> {
    let query = sqlx::query_scalar::<_, Json<Catalog>>(DESCRIBE).bind(schema).bind(table);
    Ok(query.fetch_optional(pool).await.map_err(explained)?.map(|catalog| catalog.0))
}

impl Source {
    pub async fn mapping(&self) -> Result<Arc<Mapping>> {
        let resolved = || self.resolved.lock().expect("no holder panics");
        if let Some((_, mapping)) =
            resolved().as_ref().filter(|(at, _)| at.elapsed() < MAPPING_LIFETIME)
        {
            return Ok(mapping.clone());
        }
        let (asked, mut catalogs) = (Instant::now(), [None, None, None]);
        for (catalog, place) in
            catalogs.iter_mut().zip(Table::ALL.map(|table| self.tables.place(table)))
        {
            *catalog = describe(&self.primary, place.schema, place.table).await?;
        }
        let mapping = Arc::new(self.tables.resolve(catalogs)?);
        *resolved() = Some((asked, mapping.clone()));
        Ok(mapping)
    }
}
