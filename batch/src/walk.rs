//! Goes through a window or a scope in small steps, and finds what deserves a fenced look.
//!
//! Everything is walked in four phases: hotels and rooms from Postgres; a scan of Redis, for what
//! Postgres lacks; then nights, room by room and both ways. A room is whole once the last has passed it.

mod nights;

use std::collections::BTreeSet;

use anyhow::Result;
use cache::{Cache, Cell, Hash, Store, read};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use model::{Dates, Epoch, Id, Key, Month, Row, Scope, Table, Version};
use serde::{Deserialize, Serialize};
use source::{Changed, Fence, Source, Work};

use self::nights::CachedMonth;
use crate::compare::{Fault, Target, compare};

/// A walk stops to deal with this many. All are in memory while they are mended.
pub const SUSPECTS_MAX: usize = 10_000;
const ROWS_PER_STEP_MAX: usize = 5000;
const NIGHTS_PER_PAGE_MAX: usize = 12_000;
const PAGES_AT_ONCE_MAX: usize = 4;
const HOTELS_PER_STEP_MAX: usize = 10;
const ROOMS_PER_READ_MAX: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cursor {
    #[default]
    Begin,
    Window(Table, Changed),
    Rows(Table, Option<String>),
    /// A scan's cursor means nothing to another Redis process.
    Scan {
        redis_run: String,
        at: u64,
    },
    Nights(Option<String>),
    CityAfter(Id),
    End,
}

#[derive(Debug, Default)]
pub struct Found {
    pub rows_read: u64,
    keys_scanned: u64,
    /// For a window, every row in it.
    pub suspects: Vec<Target>,
    /// Rooms that are whole once the suspects are mended.
    pub rooms_passed: Vec<Id>,
}

impl Found {
    /// What counts against a run's rate. A scan loads both servers too, though it reads no new rows.
    pub fn effort(&self) -> u64 {
        self.rows_read + self.keys_scanned
    }

    fn add(&mut self, (rows_read, suspects): (usize, Vec<Target>)) {
        self.rows_read += rows_read as u64;
        self.suspects.extend(suspects);
    }
}

pub struct Walk<'a> {
    pub cache: &'a Cache,
    pub source: &'a Source,
    pub epoch: &'a Epoch,
    pub dates: Dates,
    /// More than a page of them keeps Postgres, Redis and this process busy at once.
    pub nights_per_step: usize,
    pub keys_per_scan: usize,
}

impl Walk<'_> {
    pub async fn step(&self, work: &Work, cursor: Cursor, found: &mut Found) -> Result<Cursor> {
        match (work, cursor) {
            (Work::Window { since, until }, Cursor::Window(table, after)) => {
                self.window(table, after, (*since, *until), found).await
            }
            (Work::Window { since, .. }, _) => {
                Ok(Cursor::Window(Table::Hotels, Changed::before(*since)))
            }
            (Work::Scope(Scope::All), Cursor::Rows(table, after)) => {
                self.rows(table, after, found).await
            }
            (Work::Scope(Scope::All), Cursor::Scan { redis_run, at }) => {
                self.scan(&redis_run, at, found).await
            }
            (Work::Scope(Scope::All), Cursor::Nights(after)) => self.nights(after, found).await,
            (Work::Scope(Scope::All), _) => Ok(Cursor::Rows(Table::Hotels, None)),
            (Work::Scope(Scope::City(city)), Cursor::CityAfter(after)) => {
                self.city(city, Some(after), found).await
            }
            (Work::Scope(Scope::City(city)), _) => self.city(city, None, found).await,
            (Work::Scope(Scope::Hotel(id)), _) => self.hotel(id, found).await.map(|()| Cursor::End),
            (Work::Scope(Scope::Room(id)), _) => {
                self.rooms(std::slice::from_ref(id), found).await.map(|()| Cursor::End)
            }
        }
    }

    async fn window(
        &self,
        table: Table,
        after: Changed,
        range: (Timestamp, Timestamp),
        found: &mut Found,
    ) -> Result<Cursor> {
        let (keys, next) =
            self.source.changed(table, (after, range.1), self.dates, ROWS_PER_STEP_MAX).await?;
        found.rows_read += keys.len() as u64;
        found.suspects.extend(keys.into_iter().map(Target::Row));
        Ok(match (next, Table::ALL.get(table as usize + 1)) {
            (Some(next), _) => Cursor::Window(table, next),
            (None, Some(table)) => Cursor::Window(*table, Changed::before(range.0)),
            (None, None) => Cursor::End,
        })
    }

    async fn rows(&self, table: Table, after: Option<String>, found: &mut Found) -> Result<Cursor> {
        let (ids, next) = self.source.ids(table, after.as_deref(), ROWS_PER_STEP_MAX).await?;
        let key = if table == Table::Hotels { Key::Hotel } else { Key::Room };
        found.rows_read += ids.len() as u64;
        self.sift(ids.into_iter().map(key).map(Target::Row).collect(), found).await?;
        Ok(match (next, table) {
            (Some(next), _) => Cursor::Rows(table, Some(next)),
            (None, Table::Hotels) => Cursor::Rows(Table::Rooms, None),
            (None, _) => Cursor::Scan { redis_run: String::new(), at: 0 },
        })
    }

    async fn scan(&self, begun_on: &str, at: u64, found: &mut Found) -> Result<Cursor> {
        let redis_run = self.cache.server().await?.run_id;
        let (at, hashes) =
            self.cache.scan(if redis_run == begun_on { at } else { 0 }, self.keys_per_scan).await?;
        found.keys_scanned += hashes.len() as u64;
        let (mut whole, mut months, mut indexed) = (Vec::new(), Vec::new(), Vec::new());
        for hash in hashes {
            match hash {
                Hash::Nights(room, month) if self.dates.touches(month) => {
                    months.push((room, month))
                }
                Hash::Months(room) => indexed.push(room),
                Hash::Nights(..) | Hash::Republish => {}
                hash => whole.push(hash),
            }
        }
        whole.extend(self.unlisted(months).await?);
        whole.extend(self.orphaned(indexed).await?);

        let targets = read::cells(self.cache, &whole)
            .await?
            .into_iter()
            .filter_map(|(cell, _)| Target::of(cell, self.dates));
        let differences =
            compare((self.cache, self.source, self.epoch), &Vec::from_iter(targets), Fence::Skip)
                .await?;
        // The other phases meet every row that Postgres has, and it must be counted once.
        let only_here = differences
            .into_iter()
            .filter(|seen| seen.source.is_none() || seen.fault == Fault::Stray);
        found.suspects.extend(only_here.map(|seen| seen.target));
        Ok(if at == 0 { Cursor::Nights(None) } else { Cursor::Scan { redis_run, at } })
    }

    /// The last phase reaches a month only through its room's index.
    async fn unlisted(&self, months: Vec<(Id, Month)>) -> Result<Vec<Hash>> {
        let places = Vec::from_iter(months.iter().map(|(room, month)| Cell::month(room, *month)));
        let listed = months.into_iter().zip(self.cache.read_cells(&places).await?);
        Ok(listed
            .filter(|(_, listed)| listed.is_none())
            .map(|((room, month), _)| Hash::Nights(room, month))
            .collect())
    }

    /// The months of those rooms that have no row in Postgres, which the last phase may never meet.
    async fn orphaned(&self, mut rooms: Vec<Id>) -> Result<BTreeSet<Hash>> {
        let keys = Vec::from_iter(rooms.iter().cloned().map(Key::Room));
        let known: BTreeSet<_> =
            self.source.rows(&keys).await?.into_iter().map(|(key, _)| key.id().clone()).collect();
        rooms.retain(|room| !known.contains(room));
        read::months(self.cache, &rooms, self.dates).await
    }

    async fn nights(&self, after: Option<String>, found: &mut Found) -> Result<Cursor> {
        let per_page = self.nights_per_step.min(NIGHTS_PER_PAGE_MAX);
        let pages = stream::try_unfold(Some(after), |after| async move {
            let Some(after) = after else { return anyhow::Ok(None) };
            let page = self.source.nights_page(after, per_page).await?;
            let next = page.last.clone().map(Some);
            Ok(Some((page, next)))
        });
        let sifts = pages.take(self.nights_per_step / per_page).map_ok(|page| async move {
            let sifted = self.sift_nights(&page.rooms, self.source.nights_of(&page, self.dates));
            Ok((sifted.await?, page))
        });
        let (mut sifts, mut last) = (sifts.try_buffered(PAGES_AT_ONCE_MAX).boxed(), None);
        while let Some((sifted, page)) = sifts.try_next().await? {
            found.add(sifted);
            found.rooms_passed.extend(page.rooms);
            last = page.last;
            if found.suspects.len() >= SUSPECTS_MAX {
                break;
            }
        }
        Ok(last.map_or(Cursor::End, |last| Cursor::Nights(Some(last))))
    }

    async fn city(&self, city: &Id, after: Option<Id>, found: &mut Found) -> Result<Cursor> {
        let hotels = self.children(Table::Hotels, city).await?;
        let next: Vec<_> = hotels
            .iter()
            .filter(|id| Some(*id) > after.as_ref())
            .take(HOTELS_PER_STEP_MAX)
            .collect();
        for hotel in &next {
            self.sift(
                vec![Target::Field(Cell::member(&Key::Hotel((*hotel).clone()), city))],
                found,
            )
            .await?;
            self.hotel(hotel, found).await?;
        }
        Ok(next.last().map_or(Cursor::End, |last| Cursor::CityAfter((*last).clone())))
    }

    async fn hotel(&self, hotel: &Id, found: &mut Found) -> Result<()> {
        let rooms = Vec::from_iter(self.children(Table::Rooms, hotel).await?);
        let members =
            rooms.iter().map(|room| Target::Field(Cell::member(&Key::Room(room.clone()), hotel)));
        found.rows_read += 1;
        self.sift(members.chain([Target::Row(Key::Hotel(hotel.clone()))]).collect(), found).await?;
        for rooms in rooms.chunks(ROOMS_PER_READ_MAX) {
            self.rooms(rooms, found).await?;
        }
        Ok(())
    }

    async fn rooms(&self, rooms: &[Id], found: &mut Found) -> Result<()> {
        found.rows_read += rooms.len() as u64;
        self.sift(rooms.iter().cloned().map(Key::Room).map(Target::Row).collect(), found).await?;
        found.add(self.sift_nights(rooms, self.source.nights(rooms, self.dates)).await?);
        Ok(())
    }

    /// Those that either side lists.
    async fn children(&self, table: Table, parent: &Id) -> Result<BTreeSet<Id>> {
        let parent = std::slice::from_ref(parent);
        let cached = read::members(self.cache, table, parent).await?.concat();
        Ok(self.source.children(table, parent).await?.into_iter().chain(cached).collect())
    }

    async fn sift(&self, targets: Vec<Target>, found: &mut Found) -> Result<()> {
        let differences =
            compare((self.cache, self.source, self.epoch), &targets, Fence::Skip).await?;
        found.suspects.extend(differences.into_iter().map(|difference| difference.target));
        Ok(())
    }

    /// As `sift`, for whole rooms whose nights are read in one range scan. Both sides are read at
    /// once, since a suspect is compared again in any case. Returns the count of nights, and the suspects.
    async fn sift_nights(
        &self,
        rooms: &[Id],
        nights: impl Future<Output = Result<Vec<(Key, Row)>>>,
    ) -> Result<(usize, Vec<Target>)> {
        let (nights, mut months) = tokio::try_join!(nights, self.cached_months(rooms))?;
        let mut unread = BTreeSet::from_iter(
            nights.chunk_by(|a, b| a.0.id() == b.0.id()).map(|room| room[0].0.id()),
        );
        rooms.iter().for_each(|room| _ = unread.remove(room));
        months.extend(self.cached_months(&Vec::from_iter(unread.into_iter().cloned())).await?);

        let now = Version::fenced(self.epoch.number, self.source.wal().await?.inserted);
        Ok((nights.len(), nights::suspects(&nights, months, (self.dates, now))))
    }

    /// A month that the index lacks is not read, so its nights stay unmatched.
    async fn cached_months(&self, rooms: &[Id]) -> Result<Vec<CachedMonth>> {
        let months = Vec::from_iter(read::months(self.cache, rooms, self.dates).await?);
        let contents = self.cache.read_hashes(&months).await?;
        Ok(months.into_iter().zip(contents).collect())
    }
}
