//! Reading rows together with a version that is true of them. `docs/architecture.md` has the argument.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use model::{Epoch, Key, Row, Version};
use sqlx::PgConnection;
use tokio::time::Instant;

use super::{rows, wal};
use crate::{Source, explained};

/// Past this the page is postponed, so that other runs get their turn.
const WRITER_WAIT_MAX: Duration = Duration::from_secs(3);
const WRITER_POLL_PERIOD: Duration = Duration::from_millis(5);
const WRITER_POLL_PERIOD_MAX: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// The rows hold every change below the version, so they may be sent as corrections.
    Wait,
    /// Only for looking. The version says no more than where the future begins.
    Skip,
}

#[derive(Clone, Debug)]
pub struct Reading {
    pub version: Version,
    pub rows: HashMap<Key, Row>,
}

/// What a repair needs of the database. The simulation has its own.
pub trait Truth: Sync {
    fn read(
        &self,
        epoch: &Epoch,
        keys: &[Key],
        fence: Fence,
    ) -> impl Future<Output = Result<Reading>> + Send;
}

impl Truth for Source {
    /// Every step on the primary is on one connection, so no restart or failover can fall between them.
    async fn read(&self, epoch: &Epoch, keys: &[Key], fence: Fence) -> Result<Reading> {
        let tables = Vec::from_iter(keys.iter().map(Key::table).collect::<BTreeSet<_>>());
        let (mapping, tables) = (self.mapping().await?, self.table_names(&tables).await?);
        let mut primary = self.primary.acquire().await.map_err(explained)?;
        let wal = wal::read(&mut primary, self.capture()).await?;
        ensure!(
            wal.lineage == epoch.lineage,
            "Postgres is no longer the database of epoch {}",
            epoch.number
        );
        // After a crash, Postgres hands out again the positions that it had not flushed.
        let flush = async |primary: &mut PgConnection| match fence {
            Fence::Wait => wal::emit(primary, "lastroom.fence", "").await,
            Fence::Skip => Ok(()),
        };
        if fence == Fence::Wait {
            await_writers(&mut primary, &tables).await?;
        }
        let rows = if self.standby.is_some() {
            flush(&mut primary).await?;
            rows::by_key(&mut *self.reader().await?, &mapping, keys).await?
        } else {
            let rows = rows::by_key(&mut primary, &mapping, keys).await?;
            flush(&mut primary).await.map(|()| rows)?
        };
        Ok(Reading {
            version: Version::fenced(epoch.number, wal.inserted),
            rows: rows.into_iter().collect(),
        })
    }
}

impl Source {
    /// A commit is in the WAL, and so in the stream, a moment before a query can see it.
    pub async fn await_commits(&self, transactions: &BTreeSet<u64>) -> Result<()> {
        let ids: Vec<_> = transactions.iter().map(|id| (*id as u32).to_string()).collect();
        let started = Instant::now();
        loop {
            let query = sqlx::query_scalar(
                "select not exists (select from pg_locks where mode = 'ExclusiveLock' and transactionid::text = any($1))",
            );
            if query.bind(&ids).fetch_one(&self.primary).await.map_err(explained)? {
                return Ok(());
            }
            ensure!(
                started.elapsed() < WRITER_WAIT_MAX,
                "a commit waits for a synchronous standby"
            );
            tokio::time::sleep(WRITER_POLL_PERIOD).await;
        }
    }
}

async fn await_writers(connection: &mut PgConnection, tables: &[String]) -> Result<()> {
    let (started, mut pause) = (Instant::now(), WRITER_POLL_PERIOD);
    let mut awaited = writers(connection, tables).await?;
    while let Some((_, pid)) = awaited.first() {
        if started.elapsed() > WRITER_WAIT_MAX {
            let writer =
                pid.map_or("a prepared transaction".into(), |pid| format!("process {pid}"));
            bail!(
                "postponed: {writer} has held a write to {} open for over {WRITER_WAIT_MAX:?}",
                tables.join(" or ")
            );
        }
        tokio::time::sleep(pause).await;
        pause = WRITER_POLL_PERIOD_MAX.min(pause * 2);
        let mut still = writers(connection, tables).await?;
        // A writer that has been prepared since may be listed under another name, with no process.
        still.retain(|(name, pid)| pid.is_none() || awaited.iter().any(|(known, _)| known == name));
        awaited = still;
    }
    Ok(())
}

async fn writers(
    connection: &mut PgConnection,
    tables: &[String],
) -> Result<Vec<(String, Option<i32>)>> {
    let query = sqlx::query_as(concat!(
        "select distinct virtualtransaction, pid from pg_locks
         where locktype = 'relation' and mode = 'RowExclusiveLock' and granted
           and database = (select oid from pg_database where datname = current_database())
           and relation in ",
        wal::partitions!()
    ));
    query.bind(tables).fetch_all(connection).await.map_err(explained)
}
