-- What backs a scarcity claim. docs/formats.md describes it.

create table lastroom.low_counts (
    stay_date date not null,
    room_id text not null,
    version text not null,
    -- When Redis had it, on Redis's clock.
    at timestamptz not null,
    rooms_left integer,
    committed_at timestamptz,
    held boolean not null,
    -- Set where this change sold out a night that had reopened.
    seconds_to_sell double precision,
    -- Orders the changes of one millisecond.
    number bigint generated always as identity,
    primary key (stay_date, room_id, at, version)
);

create index low_counts_sales on lastroom.low_counts (at) where seconds_to_sell is not null;

-- Each row holds until the next begins.
create table lastroom.freshness (
    began_at timestamptz primary key,
    -- The mark was young enough up to this moment.
    current_until timestamptz not null,
    loss boolean not null,
    emptied boolean not null,
    doubts jsonb not null
);
