//! What the mapped tables need, as SQL. We ask for an index or a replica identity, and nothing else.

use anyhow::Result;
use mapping::{Column, TableMap};
use source::{explained, sql};
use sqlx::PgPool;

fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Vec<&'a str> {
    columns.into_iter().map(|column| column.name.as_str()).collect()
}

/// None if a delete already says which row went.
pub async fn replica_identity(pool: &PgPool, map: &TableMap) -> Result<Option<String>> {
    if map.old_key_is_sent {
        return Ok(None);
    }
    // Each partition has an identity of its own.
    let query = sqlx::query_scalar::<_, String>(
        "select format('alter table %I.%I replica identity full;', nspname, relname)
         from pg_class c join pg_namespace n on n.oid = relnamespace
         where c.oid = $1::text::regclass or c.oid in (select relid from pg_partition_tree($1::text::regclass)) order by c.oid",
    );
    Ok(Some(query.bind(sql::table(map)).fetch_all(pool).await.map_err(explained)?.join("\n")))
}

/// Each missing index, with what it is for.
pub async fn indexes(pool: &PgPool, map: &TableMap) -> Result<Vec<(&'static str, String)>> {
    let query = sqlx::query_scalar::<_, Vec<String>>(
        "select array(select coalesce(attname::text, '') from unnest(indkey::int2[]) with ordinality k(number, place)
                      left join pg_attribute on attrelid = indrelid and attnum = number order by place)
         from pg_index where indrelid = $1::text::regclass and indisvalid and indpred is null",
    );
    let present = query.bind(sql::table(map)).fetch_all(pool).await.map_err(explained)?;
    let key = map.key_columns();
    // Each with how many of its columns an index must begin with to do.
    let wanted = [
        ("reading rows by key", names(key), key.len()),
        ("replaying a city or a hotel", names(map.parent_column()), 1),
        (
            "the hourly window",
            map.updated_at
                .as_ref()
                .map_or(Vec::new(), |clock| names([clock].into_iter().chain(key))),
            1,
        ),
    ];
    let missing = wanted.into_iter().filter(|(_, columns, needed)| {
        !columns.is_empty()
            && !present.iter().any(|index| index.iter().take(*needed).eq(&columns[..*needed]))
    });
    // Postgres cannot build an index on a partitioned table concurrently.
    let how = if map.partitioned { "" } else { " concurrently" };
    let create = |columns: Vec<&str>| {
        let columns: Vec<_> = columns.into_iter().map(sql::quoted).collect();
        format!("create index{how} on {} ({});", sql::table(map), columns.join(", "))
    };
    Ok(missing.map(|(purpose, columns, _)| (purpose, create(columns))).collect())
}

pub fn grant_select(map: &TableMap, role: &str) -> String {
    let (schema, role) = (sql::quoted(&map.schema), sql::quoted(role));
    format!(
        "grant usage on schema {schema} to {role};\ngrant select on {} to {role};",
        sql::table(map)
    )
}
