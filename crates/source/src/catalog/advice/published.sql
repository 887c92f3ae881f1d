-- What advice::PublishedTable adds to the table $1, whose parts are $2. $3 is lastroom's publication.
-- What older versions of Postgres lack is read through to_jsonb and pg_depend.
with recursive above as (
    select $1::bigint::oid as oid
    union all
    select inhparent from above join pg_inherits on inhrelid = above.oid
    join pg_class parent on parent.oid = inhparent and parent.relkind = 'p'),
-- With the array hidden from the planner, Postgres keeps one plan. Planning takes longer than running.
parts as (select * from pg_class where oid = any((select $2::bigint[])::oid[]))
select jsonb_build_object(
    'has_row_security', exists (select from parts where oid = $1::bigint::oid and relrowsecurity),
    'publication_comment', (select obj_description(oid, 'pg_publication') from pg_publication where pubname = $3),
    'parts', array(
        select jsonb_build_object(
            'oid', p.oid::bigint,
            'schema', (select nspname from pg_namespace where oid = p.relnamespace),
            'replica_identity', case p.relreplident when 'd' then '"default"' when 'f' then '"full"' when 'n' then '"nothing"'
                else jsonb_build_object('index', coalesce((
                    select relname from pg_index join pg_class c on c.oid = indexrelid where indrelid = p.oid and indisreplident), '')) end,
            'invalid_indexes', array(
                select relname from pg_index join pg_class c on c.oid = indexrelid where indrelid = p.oid and not indisvalid))
        from parts p order by p.oid),
    'publishers', array(
        select jsonb_build_object(
            'name', pubname, 'listed_oid', prrelid::bigint,
            'listed_name', (select format('%s.%I', relnamespace::regnamespace, relname) from pg_class where oid = prrelid),
            'sends_generated', to_jsonb(p) ->> 'pubgencols' is not distinct from 's',
            'column_list', (select array_agg(attname) from pg_attribute where attrelid = prrelid and to_jsonb(r) -> 'prattrs' @> to_jsonb(attnum)),
            'filter_columns', array(
                select attname from pg_attribute where attrelid = prrelid and strpos(to_jsonb(r) ->> 'prqual', format(':varattno %s ', attnum)) > 0))
        from pg_publication p
        left join pg_publication_rel r on prpubid = p.oid and prrelid in (select oid from above union select oid from parts)
        where (pubupdate or pubdelete) and (prrelid is not null or puballtables or exists (
            -- It publishes the table's whole schema.
            select from pg_depend d join pg_depend s using (classid, objid)
            where classid = to_regclass('pg_publication_namespace')
              and d.refclassid = 'pg_publication'::regclass and d.refobjid = p.oid and s.refclassid = 'pg_namespace'::regclass
              and s.refobjid in (select relnamespace from above join pg_class using (oid))))
        order by pubname))
