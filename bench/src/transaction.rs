//! One transaction of five million rows, through direct capture.

use anyhow::Result;
use rig::{PATIENCE, Pipeline, results::Figure, within};
use tokio::time::Instant;

use crate::{RESIDENT_MB_MAX, check_cache};

/// Of every row.
const UPDATES: usize = 5;

pub async fn measure(pipeline: &mut Pipeline) -> Result<Vec<Figure>> {
    crate::go_direct(pipeline).await?;
    let lastroom = pipeline.start("").await?;
    pipeline.await_mark().await?;
    within(PATIENCE * 5, async || pipeline.await_cause("healthy").await).await?;
    let rows = pipeline.select("select count(*) from inventory").await?.as_f64().unwrap_or(0.0)
        * UPDATES as f64;
    // The trigger is off, so that no window can bring these rows first.
    let updates = "update inventory set price = price + 1;".repeat(UPDATES);
    pipeline.sql(&format!("set local session_replication_role = replica; {updates}")).await?;
    let committed = Instant::now();
    let applied = async || {
        lastroom
            .await_metric("lastroom_changes_total{input=\"inventory\"}", |count| count >= rows)
            .await
    };
    within(PATIENCE * 10, applied).await?;
    let rate = rows / committed.elapsed().as_secs_f64();
    check_cache(pipeline).await?;
    Ok(vec![
        Figure::new("transaction: rows", rows, "", None),
        Figure::new("transaction: rows applied", rate, "per second", None),
        Figure::new(
            "transaction: peak resident memory",
            lastroom.process.usage()?.peak_resident_mb,
            "MB",
            Some(RESIDENT_MB_MAX),
        ),
    ])
}
