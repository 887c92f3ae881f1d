//! `./dev bench`. `docs/performance.md` has the method.

mod drain;
mod fill;
mod latency;
mod mapping;
mod search;
mod transaction;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use rig::{
    Pipeline, Plan,
    results::{Choice, Figure},
};

const NAMES: [&str; 5] = ["fill", "drain", "latency", "transaction", "search"];
/// With four rooms each, just over a million room-nights.
const HOTELS: u32 = 685;
const NIGHTS: u32 = 365;
const RESIDENT_MB_MAX: f64 = 150.0;

/// Measures lastroom on a million room-nights, and checks the cache after each benchmark.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    choice: Choice,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let Arguments { choice } = Arguments::parse();
    let chosen = choice.pick(&NAMES, |name| name)?;
    if choice.list {
        chosen.iter().for_each(|name| println!("{name}"));
        return Ok(ExitCode::SUCCESS);
    }
    let (searches, inventory): (Vec<&str>, Vec<&str>) =
        chosen.into_iter().partition(|name| **name == "search");
    let mut figures =
        if inventory.is_empty() { Vec::new() } else { measure_inventory(&inventory).await? };
    if !searches.is_empty() {
        eprintln!("search");
        figures.extend(search::measure().await?);
    }
    Ok(choice.print(&figures, &["min", "max"]))
}

async fn measure_inventory(chosen: &[&str]) -> Result<Vec<Figure>> {
    Pipeline::run(Plan { hotels: HOTELS, nights: NIGHTS, ..Plan::default() }, async |pipeline| {
        eprintln!("fill");
        // The others need a filled cache too.
        let mut figures = fill::measure(pipeline).await?;
        figures.retain(|_| chosen.contains(&"fill"));
        for name in chosen.iter().filter(|name| **name != "fill") {
            eprintln!("{name}");
            figures.extend(match *name {
                "drain" => drain::measure(pipeline).await?,
                "latency" => latency::measure(pipeline).await?,
                _ => transaction::measure(pipeline).await?,
            });
        }
        Ok(figures)
    })
    .await
}

async fn go_direct(pipeline: &mut Pipeline) -> Result<()> {
    pipeline.delete_connector().await?;
    pipeline.mode = rig::Mode::Direct;
    Ok(())
}

async fn check_cache(pipeline: &Pipeline) -> Result<()> {
    pipeline.await_mark().await?;
    Pipeline::expect_none("Redis", &pipeline.differences().await?)
}
