//! Notices that Postgres's positions may repeat, and begins a new epoch.

use anyhow::Result;
use model::{Epoch, Offsets, Scope, Sign, Succession, Witness, succession};
use source::{Report, Wal};

use crate::Speed;

/// What Redis should remember of the database. None while that is a different one.
pub(super) async fn witness(speed: &Speed, before: Option<&Witness>) -> Result<Option<Witness>> {
    let (step, wal) = look(speed, before).await?;
    let epoch = match step {
        Succession::Same(number) => number,
        Succession::Foreign(_) => return Ok(None),
        Succession::First => {
            let first =
                Epoch { number: 1, lineage: wal.lineage.clone(), begins_at: Offsets::default() };
            speed.ledger.begin_epoch(&first).await.map(|()| first.number)?
        }
        Succession::Forked(number) => {
            begin(
                speed,
                number,
                &wal,
                "Postgres was promoted or restored, or postgres.capture changed",
            )
            .await?
        }
    };
    Ok(Some(Witness { epoch, lineage: wal.lineage, flushed: wal.flushed }))
}

/// Accepts a different database, and returns its epoch. None if it is the one already cached.
pub async fn adopt(speed: &Speed) -> Result<Option<u32>> {
    let trust = speed.redis.connect().await?.trust().await?.trust.unwrap_or_default();
    match look(speed, trust.witness.as_ref()).await? {
        (Succession::Foreign(number), wal) => {
            begin(speed, number, &wal, "a different database was adopted").await.map(Some)
        }
        _ => Ok(None),
    }
}

async fn look(speed: &Speed, witness: Option<&Witness>) -> Result<(Succession, Wal)> {
    let (epochs, wal) = (speed.ledger.epochs().await?, speed.source.wal().await?);
    Ok((succession(epochs.current(), witness, &wal.lineage, wal.flushed), wal))
}

async fn begin(speed: &Speed, number: u32, wal: &Wal, reason: &str) -> Result<u32> {
    let Speed { kafka, ledger, .. } = speed;
    let epoch = Epoch {
        number,
        lineage: wal.lineage.clone(),
        begins_at: match kafka {
            Some(kafka) => kafka.ends(kafka.names.tables()).await?,
            None => Offsets::default(),
        },
    };
    let report =
        Report::new(Sign::NewEpoch, Scope::All, format!("{reason}: epoch {number} begins"));
    // Before, so that a crash cannot hide the loss. After, so that no repair of the old epoch closes it.
    ledger.report(&report).await?;
    ledger.begin_epoch(&epoch).await?;
    ledger.report(&report).await.map(|()| number)
}
