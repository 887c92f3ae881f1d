//! A file of real bookings through the whole pipeline, with replays beside it and speed killed twice.

use std::{cell::Cell, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use rig::{Mode, PATIENCE, Pipeline, Plan, results::Figure, within};

/// Speed is killed each time that it has applied this many changes, or when the file ends.
const CHANGES_BEFORE_KILL: f64 = 100_000.0;
const KILLS: usize = 2;
const DRAIN_TIME_MAX: Duration = Duration::from_secs(900);

pub async fn run(file: &Path, mode: Mode) -> Result<Vec<Figure>> {
    ensure!(
        file.is_file(),
        "there is no bookings file at {}; docs/development.md says where to get one",
        file.display()
    );
    let file = file.to_str().context("the path is not text")?;
    Pipeline::run(Plan { mode, hotels: 0, ..Plan::default() }, async |pipeline| {
        let (_others, mut speed) = (
            pipeline.start("api,hotels-api,batch,reconciler").await?,
            pipeline.start("speed").await?,
        );
        pipeline.await_cause("healthy").await?;
        let (is_over, replays, kills) = (Cell::new(false), Cell::new(0.0), Cell::new(0.0));
        let book = async {
            let ran = pipeline.cli(&["--json", "simulate", "--bookings", file]).await;
            is_over.set(true);
            ran?.expect(0)?.json()
        };
        let replay = async {
            while !is_over.get() {
                for scope in [&["--since", "1h"][..], &["--all"], &["--hotel", "1"]] {
                    // While speed is dead or far behind, the command gives up and the run stays queued.
                    let ran = pipeline.cli(&[&["replay"], scope].concat()).await?;
                    replays.set(replays.get() + f64::from(ran.code == Some(0)));
                }
            }
            anyhow::Ok(())
        };
        let kill = async {
            for _ in 0..KILLS {
                within(PATIENCE * 5, async || {
                    let applied = speed
                        .metric("lastroom_changes_total{input=\"inventory\"}")
                        .await
                        .unwrap_or(0.0);
                    ensure!(
                        applied >= CHANGES_BEFORE_KILL || is_over.get(),
                        "only {applied} changes were applied"
                    );
                    Ok(())
                })
                .await?;
                kills.set(kills.get() + f64::from(!is_over.get()));
                speed.process.signal("KILL")?;
                speed = pipeline.start("speed").await?;
            }
            Ok(())
        };
        let (booked, (), ()) = tokio::try_join!(book, replay, kill)?;
        within(DRAIN_TIME_MAX, async || pipeline.await_mark().await).await?;
        ensure!(replays.get() > 0.0, "no replay succeeded");
        let count = |name, value: Option<f64>| Figure::new(name, value.unwrap_or(0.0), "");
        let none = |name, lines: rig::Lines| Figure::new(name, lines.len() as f64, "").at_most(0.0);
        let mut figures = vec![
            count("bookings", booked["bookings"].as_f64()),
            count("cancellations", booked["cancellations"].as_f64()),
            count("kills of speed on the way", Some(kills.get())),
            count("replays beside them", Some(replays.get())),
            count("room-nights", pipeline.select("select count(*) from inventory").await?.as_f64()),
            none("differences in Redis", pipeline.differences().await?),
        ];
        if mode != Mode::Direct {
            figures.push(none(
                "differences in the enriched topic",
                pipeline.enriched_differences().await?,
            ));
        }
        Ok(figures)
    })
    .await
}
