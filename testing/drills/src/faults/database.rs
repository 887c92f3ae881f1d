//! Postgres crashes, fails over, is replaced, or is emptied.

use anyhow::{Context, Result, ensure};
use rig::{Pipeline, Server, free_port};
use tokio::process::Command;

use super::capture::restart_from_now;
use crate::{Trial, witness::ROOM};

pub(super) fn postgres(pipeline: &mut Pipeline) -> Result<&mut Server> {
    pipeline.postgres.as_mut().context("this drill needs a Postgres of its own")
}

pub async fn crash(trial: &mut Trial<'_>) -> Result<()> {
    postgres(trial.pipeline)?.crash();
    trial.pipeline.await_cause("postgres_down").await?;
    trial.await_unfresh().await?;
    postgres(trial.pipeline)?.start().await?;
    trial.pipeline.administer("select").await?;
    trial.fault_ends();
    trial.damage().await
}

/// The standby lacks the primary's last writes, and has no slot.
pub async fn promoted_standby(trial: &mut Trial<'_>) -> Result<()> {
    let standby = lagging_standby(trial).await?;
    trial.pipeline.sql(&format!("update inventory set price = 555 where room_id = {ROOM}")).await?;
    trial.pipeline.await_watermark().await?;
    promote(trial, standby).await
}

/// It has all that is committed so far, and gets no more.
pub(super) async fn lagging_standby(trial: &mut Trial<'_>) -> Result<Server> {
    let port = postgres(trial.pipeline)?.port;
    let mut standby =
        Server::new("standby", free_port()?, &[("PRIMARY_PORT", &port)], &trial.pipeline.folder)
            .await?;
    standby.crash();
    standby.port = port;
    Ok(standby)
}

pub(super) async fn promote(trial: &mut Trial<'_>, mut standby: Server) -> Result<()> {
    trial.fault_begins();
    trial.pipeline.stop_connector().await?;
    postgres(trial.pipeline)?.crash();
    standby.start().await?;
    trial.pipeline.postgres = Some(standby);
    trial.pipeline.administer("select pg_promote()").await?;
    trial.damage().await?;
    restart_from_now(trial.pipeline).await?;
    trial.fault_ends();
    trial.pipeline.await_incident("new_epoch").await
}

/// Restored from a dump, so its positions are far below those in the cache.
pub async fn different(trial: &mut Trial<'_>) -> Result<()> {
    for _ in 0..20 {
        trial
            .pipeline
            .sql("select pg_logical_emit_message(true, 'filler', ''), pg_switch_wal()")
            .await?;
    }
    trial.pipeline.sql("update inventory set price = price + 1 where room_id > 900000").await?;
    trial.pipeline.await_watermark().await?;

    trial.fault_begins();
    trial.pipeline.stop_connector().await?;
    let folder = trial.pipeline.folder.clone();
    let url = trial.pipeline.database_url.clone();
    let mut restored = Server::new("postgres", free_port()?, &[], &folder).await?;
    let copy = format!(
        "until pg_isready -q -p {0}; do sleep 0.1; done; pg_dump --create {url} | psql -Xq -v ON_ERROR_STOP=1 -p {0}",
        restored.port
    );
    let copied = Command::new("bash").args(["-o", "pipefail", "-c", &copy]).output().await?;
    ensure!(
        copied.status.success(),
        "the dump failed: {}",
        String::from_utf8_lossy(&copied.stderr)
    );
    restored.crash();
    restored.port = postgres(trial.pipeline)?.port;
    postgres(trial.pipeline)?.crash();
    restored.start().await?;
    trial.pipeline.postgres = Some(restored);
    trial.pipeline.administer("select").await?;
    restart_from_now(trial.pipeline).await?;
    trial.damage().await?;

    trial.pipeline.await_cause("different_database").await?;
    trial.await_unfresh().await?;
    trial.fault_ends();
    trial.pipeline.cli(&["adopt"]).await?.expect(0).map(drop)
}

/// The cache keeps its rows until a person says that Postgres is right.
pub async fn truncate(trial: &mut Trial<'_>) -> Result<()> {
    trial.pipeline.sql("truncate inventory").await?;
    trial.room_is_sold();
    trial.pipeline.await_cause("held_repair").await?;
    trial.await_unfresh().await?;
    let kept = trial.pipeline.differences().await?.len();
    ensure!(kept > 250, "only {kept} rows were kept");
    trial.fault_ends();
    trial.pipeline.cli(&["confirm"]).await?.expect(0).map(drop)
}
