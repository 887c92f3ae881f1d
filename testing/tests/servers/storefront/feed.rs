//! The manual's price alert. The drill `priced-feed` covers the feed through faults.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result};
use rig::{KEY, PATIENCE, Pipeline, Plan, Shape};
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn the_alert_of_the_manual_tells_of_a_drop() -> Result<()> {
    let script = include_str!("../../../../deploy/recipes/price-alert.sh");
    Pipeline::run(Plan { hotels: 4, ..super::plan(Shape::Rates) }, async |pipeline| {
        pipeline
            .sql("update inventory set available = 9; delete from charges;
                  update rates set price = 100, adult_prices = null, min_stay = null, closed_to_arrival = false")
            .await?;
        pipeline.add_key();
        let _lastroom = pipeline.start_healthy().await?;
        let mut alert = tokio::process::Command::new("sh")
            .args(["-c", script, "alert", "2", &Pipeline::day(3), &Pipeline::day(6)])
            .envs([("API", pipeline.url("")), ("KEY", KEY.into())])
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut lines = BufReader::new(alert.stdout.take().context("no output")?).lines();
        let mut next = async |limit: Duration| anyhow::Ok(tokio::time::timeout(limit, lines.next_line()).await??);
        assert_eq!(next(PATIENCE).await?.as_deref(), Some("Hotel 2 is now from 100.00"));
        pipeline.sql("update rates set price = 120 where plan_id / 1000 = 2 and stay_date = current_date + 3").await?;
        pipeline.sql("update rates set price = 80 where plan_id / 1000 = 2 and stay_date = current_date + 4").await?;
        assert_eq!(next(PATIENCE).await?.as_deref(), Some("Hotel 2 is now from 80.00"));
        Ok(())
    })
    .await
}
