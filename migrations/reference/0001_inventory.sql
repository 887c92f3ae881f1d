-- The reference schema. It has no foreign keys: rows may arrive before their parents.

create table if not exists public.hotels (
    id bigint primary key,
    city_id bigint not null,
    name text not null,
    stars smallint,
    time_zone text not null default 'UTC',
    active boolean not null default true,
    description text,
    updated_at timestamptz not null default now()
);

create table if not exists public.rooms (
    id bigint primary key,
    hotel_id bigint not null,
    name text not null,
    max_guests smallint not null,
    active boolean not null default true,
    updated_at timestamptz not null default now()
);

create table if not exists public.inventory (
    room_id bigint,
    stay_date date,
    available integer not null,
    price numeric(12, 2) not null,
    currency char(3) not null,
    closed boolean not null default false,
    updated_at timestamptz not null default now(),
    primary key (room_id, stay_date)
);

create index if not exists hotels_by_city on public.hotels (city_id);
create index if not exists rooms_by_hotel on public.rooms (hotel_id);

-- A window pages by these. The key is in them because a bulk load gives many rows one time.
create index if not exists hotels_by_update on public.hotels (updated_at, id);
create index if not exists rooms_by_update on public.rooms (updated_at, id);
create index if not exists inventory_by_update on public.inventory (updated_at, room_id, stay_date);

create or replace function public.touch_updated_at() returns trigger language plpgsql as $$
begin
    new.updated_at := clock_timestamp();
    return new;
end
$$;

create or replace trigger touch before update on public.hotels for each row execute function public.touch_updated_at();
create or replace trigger touch before update on public.rooms for each row execute function public.touch_updated_at();
create or replace trigger touch before update on public.inventory for each row execute function public.touch_updated_at();
