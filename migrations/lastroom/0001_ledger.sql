-- lastroom's own records. docs/formats.md describes them.

create table lastroom.leases (
    name text primary key,
    owner text not null,
    expires_at timestamptz not null
);

create table lastroom.state (
    name text primary key,
    value jsonb not null
);

create table lastroom.epochs (
    number integer primary key,
    lineage jsonb not null,
    begins_at jsonb not null,
    began_at timestamptz not null default now()
);

-- Rises with every report, so that a repair can tell one that came after it began.
create sequence lastroom.reports;

create table lastroom.incidents (
    id bigint generated always as identity primary key,
    sign text not null,
    scope jsonb not null,
    detail text not null,
    last_report bigint not null default nextval('lastroom.reports'),
    opened_at timestamptz not null default now(),
    last_at timestamptz not null default now(),
    closed_at timestamptz,
    closed_by_run bigint
);

create unique index incidents_open on lastroom.incidents (sign, scope) where closed_at is null;
create index incidents_by_opening on lastroom.incidents (opened_at);

create table lastroom.runs (
    id bigint generated always as identity primary key,
    trigger text not null,
    request jsonb not null,
    status text not null default 'queued',
    tally jsonb not null default '{}',
    -- Where the walk goes on. Only the batch role reads it.
    place jsonb,
    note text,
    -- The firing of an alert that asked for it.
    alert text unique,
    deletes_confirmed boolean not null default false,
    created_at timestamptz not null default now(),
    started_at timestamptz,
    finished_at timestamptz
);

create index runs_unfinished on lastroom.runs (id) where finished_at is null;
create index runs_by_finish on lastroom.runs (trigger, finished_at);

create table lastroom.dead_letters (
    id bigint generated always as identity primary key,
    letter jsonb not null
);
