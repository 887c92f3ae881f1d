//! Every role in one process fills an empty Redis.

use anyhow::{Context, Result};
use rig::{PATIENCE, Pipeline, results::Figure, within};
use tokio::time::Instant;

use crate::{RESIDENT_MB_MAX, check_cache};

const BYTES_PER_NIGHT_MAX: f64 = 80.0;

async fn used_memory(pipeline: &Pipeline) -> Result<f64> {
    let info: redis::InfoDict = pipeline.tell_redis(&["INFO", "memory"]).await?;
    info.get("used_memory").context("Redis does not say what it uses")
}

pub async fn measure(pipeline: &Pipeline) -> Result<Vec<Figure>> {
    let nights =
        pipeline.select("select count(*) from inventory").await?.as_f64().context("no count")?;
    let (empty, began) = (used_memory(pipeline).await?, Instant::now());
    let lastroom = pipeline.start("").await?;
    within(PATIENCE * 5, async || pipeline.await_cause("healthy").await).await?;
    let seconds = began.elapsed().as_secs_f64();
    check_cache(pipeline).await?;
    let bytes = (used_memory(pipeline).await? - empty) / nights;
    let resident = lastroom.process.usage()?.peak_resident_mb;
    lastroom.process.stop("TERM").await?;
    Ok(vec![
        Figure::new("fill: room-nights", nights / seconds, "per second", None),
        Figure::new("fill: peak resident memory", resident, "MB", Some(RESIDENT_MB_MAX)),
        Figure::new("fill: Redis memory", bytes, "bytes per room-night", Some(BYTES_PER_NIGHT_MAX)),
    ])
}
