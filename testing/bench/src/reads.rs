//! The same questions to lastroom on Redis, and to the reference hotels API on Postgres.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use reqwest::Client;
use rig::{Pipeline, Usage, results::Figure};
use serde_json::{Value, json};

use crate::{
    estate::{HOTELS, NIGHTS},
    runs::{RUNS, Runs},
};

const CONNECTIONS: usize = 32;
/// Each with how many there are, and how many reads make a run.
const ROUTES: [(&str, u32, usize); 2] = [("hotels", HOTELS, 10_000), ("cities", HOTELS / 12, 2500)];
const BACKENDS: &str = "select array_agg(pid) from pg_stat_activity
    where datname = current_database() and application_name = 'lastroom'";
const ANSWERS_COMPARED: usize = 200;

pub async fn measure(pipeline: &mut Pipeline) -> Result<Vec<Figure>> {
    let client = Client::builder().no_proxy().build()?;
    let ports = [pipeline.api_port, pipeline.hotels_api_port];
    // The reference fills its pool while it is alone, which tells its backends from the others'.
    let reference = pipeline.start("hotels-api").await?;
    let warming = format!("/v1/cities/1/availability?{}", Pipeline::stay(1, 8));
    ask(&client, ports[1], &vec![warming; ANSWERS_COMPARED]).await?;
    let mut of_reference: Vec<u32> = serde_json::from_value(pipeline.select(BACKENDS).await?)?;
    of_reference.push(reference.process.id());
    let speed = pipeline.start("speed,batch").await?;
    // A reconciler would load the reference. Without one, persuasions that await its checks would pause.
    pipeline.set("reconciler.claims_per_second", 0);
    let api = pipeline.start("api").await?;
    pipeline.environment.pop();
    // Until then, the status may be that which the instance before has left.
    pipeline.await_watermark().await?;
    pipeline.await_cause("healthy").await?;
    let mut figures = Vec::new();
    let rng = &mut StdRng::seed_from_u64(1);
    for (route, ids, reads) in ROUTES {
        let paths = (0..reads).map(|_| {
            let first = rng.random_range(1..i64::from(NIGHTS) - 8);
            let stay = Pipeline::stay(first, first + rng.random_range(1..=7));
            format!("/v1/{route}/{}/availability?{stay}", rng.random_range(1..=ids))
        });
        let paths: Vec<_> = paths.collect();
        let some = &paths[..ANSWERS_COMPARED];
        let ours = ask(&client, ports[0], some).await?;
        let theirs = ask(&client, ports[1], some).await?;
        for ((path, ours), theirs) in some.iter().zip(ours).zip(theirs) {
            let (ours, theirs) = (timeless(&ours)?, timeless(&theirs)?);
            ensure!(
                ours == theirs,
                "the two differ at {path}:\n{}\n{}",
                json!(ours),
                json!(theirs)
            );
        }
        let mut own = Runs::default();
        let mut other = Runs::default();
        for _ in 0..RUNS {
            let processes = [api.process.id(), pipeline.redis.process()?.id()];
            own.0.push(per_cpu_second(&processes, ask(&client, ports[0], &paths)).await?);
            other.0.push(per_cpu_second(&of_reference, ask(&client, ports[1], &paths)).await?);
        }
        figures.extend([
            own.figure(&format!("reads: {route}, lastroom and Redis"), "per CPU-second"),
            other.figure(&format!("reads: {route}, the hotels API and Postgres"), "per CPU-second"),
            own.over(&other)
                .figure(&format!("reads: {route}, to the hotels API"), "ratio")
                .at_least(3.0),
        ]);
    }
    tokio::try_join!(
        api.process.stop("TERM"),
        reference.process.stop("TERM"),
        speed.process.stop("TERM")
    )?;
    Ok(figures)
}

pub async fn ask(client: &Client, port: u16, paths: &[String]) -> Result<Vec<String>> {
    let answers = stream::iter(paths).map(async |path| {
        client
            .get(format!("http://127.0.0.1:{port}{path}"))
            .send()
            .await?
            .error_for_status()?
            .text()
            .await
    });
    Ok(answers.buffered(CONNECTIONS).try_collect().await?)
}

async fn per_cpu_second(
    processes: &[u32],
    reads: impl Future<Output = Result<Vec<String>>>,
) -> Result<f64> {
    let cpu = || processes.iter().map(|id| Ok(Usage::of(*id)?.cpu_seconds)).sum::<Result<f64>>();
    let before = cpu()?;
    let answers = reads.await?;
    let seconds = cpu()? - before;
    ensure!(
        answers.iter().all(|answer| answer.contains(r#""fresh":true"#)),
        "an answer was not fresh"
    );
    Ok(answers.len() as f64 / seconds)
}

/// The answer's hotels, without `as_of`.
fn timeless(answer: &str) -> Result<Vec<Value>> {
    let answer: Value = serde_json::from_str(answer)?;
    let mut hotels = answer["hotels"].as_array().cloned().unwrap_or_else(|| vec![answer]);
    hotels.iter_mut().for_each(|hotel| hotel["as_of"] = Value::Null);
    Ok(hotels)
}
