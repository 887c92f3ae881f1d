//! Puts a kind of question to lastroom or to a baseline, and counts the CPU that an answer takes.

use std::{
    sync::atomic::Ordering::Relaxed,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rand::{SeedableRng, rngs::StdRng};
use rig::{Instance, PATIENCE, Pipeline, eventually, results::Figure};

use super::{
    areas::Area,
    baselines::{Baseline, gist},
    bookings::Bookings,
    costs::{Costs, Meter, cpu_seconds},
    guests::{self, Guest, Tally},
    questions::{Kind, Route},
};
use crate::runs::{RUNS, Runs, flush_disks, percentiles};

const BOOKINGS_PER_SECOND: u32 = 500;
const SMALL_BOOKINGS_PER_SECOND: u32 = 20;
const BOOKINGS_MADE_SHARE_MIN: f64 = 0.95;
/// Claim checks and evidence follow the answers by about this. A run is timed once they are under way.
const LEAD_IN: Duration = Duration::from_secs(1);
const WARMING_ROUND: Duration = Duration::from_millis(500);
/// Refusals that last this long are not those of a cold copy, so the timed runs are left to show them.
const COLD_TIME_MAX: Duration = Duration::from_secs(20);
/// Of the hotels read in a round, when the copy counts as warm.
const FROM_REDIS_SHARE_MAX: f64 = 0.001;
const QUESTIONS_CHECKED: usize = 20;
const BOOKABLE_SHARE_MIN: f64 = 0.4;

pub struct Contest<'a> {
    pub pipeline: &'a Pipeline,
    pub run_time: Duration,
    lastroom: &'a Instance,
    is_small: bool,
    bookings: Bookings,
    meter: Meter,
    /// What lastroom's process takes under the bookings, with no questions.
    idle_cores: Option<f64>,
    /// Of all timed runs.
    tally: Tally,
    rng: StdRng,
}

impl<'a> Contest<'a> {
    pub async fn new(
        pipeline: &'a Pipeline,
        lastroom: &'a Instance,
        seconds: u64,
        is_small: bool,
    ) -> Result<Self> {
        let per_second = if is_small { SMALL_BOOKINGS_PER_SECOND } else { BOOKINGS_PER_SECOND };
        let bookings = Bookings::connect(pipeline, per_second).await?;
        let postgres = pipeline.postgres.as_ref().context("it needs a Postgres of its own")?;
        let meter = Meter {
            lastroom: lastroom.process.id(),
            redis: pipeline.redis.process()?.id(),
            postgres: postgres.process()?.id(),
            booking_backends: bookings.backends(),
        };
        Ok(Self {
            pipeline,
            run_time: Duration::from_secs(seconds),
            lastroom,
            is_small,
            bookings,
            meter,
            idle_cores: None,
            tally: Tally::default(),
            rng: StdRng::seed_from_u64(1),
        })
    }

    pub fn kind(&self, name: &'static str, area: Area, route: Route) -> Kind {
        Kind::new(name, area.sized(self.is_small), route)
    }

    /// Asks until the answers are fresh and come from memory. Refusals here are not counted.
    pub async fn warm(&mut self, kind: Kind) -> Result<()> {
        let (lastroom, began) = (self.lastroom, Instant::now());
        let reads = async |from| {
            lastroom.metric(&format!("lastroom_hotel_reads_total{{from=\"{from}\"}}")).await
        };
        loop {
            let before = [reads("redis").await?, reads("memory").await?];
            let tally = Tally::default();
            guests::saturate(lastroom.port, kind, &mut self.rng, &tally, || {
                sleep(WARMING_ROUND);
                Ok(())
            })?;
            let [redis, memory] =
                [reads("redis").await? - before[0], reads("memory").await? - before[1]];
            let missed = tally.not_fresh.into_inner() + tally.refused.into_inner();
            let is_served = missed == 0 || began.elapsed() > COLD_TIME_MAX;
            if is_served && redis <= memory * FROM_REDIS_SHARE_MAX {
                eprintln!("{}: warm after {:.1?}", kind.name, began.elapsed());
                return self.expect_offers(kind).await;
            }
            ensure!(
                began.elapsed() < PATIENCE,
                "{} never warmed: {redis} hotels were read from Redis, and {memory} from memory",
                kind.name
            );
        }
    }

    /// Answers with little to sell would be cheap, and would flatter lastroom.
    async fn expect_offers(&mut self, kind: Kind) -> Result<()> {
        let mut guest = Guest::connect(self.lastroom.port)?;
        let mut share = 0.0;
        for _ in 0..QUESTIONS_CHECKED {
            let question = kind.question(&mut self.rng);
            let answer = eventually(async || guest.answer(&question)).await?;
            share += question.bookable_share(kind.area, &answer)? / QUESTIONS_CHECKED as f64;
        }
        ensure!(share >= BOOKABLE_SHARE_MIN, "only {share:.2} of {} can be booked", kind.name);
        Ok(())
    }

    /// Warms each kind, and then runs them in turn. `between` is called after each round.
    pub async fn costs<const N: usize>(
        &mut self,
        kinds: [Kind; N],
        mut between: impl AsyncFnMut(&mut Self) -> Result<()>,
    ) -> Result<[Costs; N]> {
        for kind in kinds {
            self.warm(kind).await?;
        }
        let mut costs = kinds.map(|kind| Costs { name: kind.name, ..Costs::default() });
        for _ in 0..RUNS {
            for (costs, kind) in costs.iter_mut().zip(kinds) {
                self.run(kind, costs).await?;
            }
            between(self).await?;
        }
        Ok(costs)
    }

    async fn run(&mut self, kind: Kind, costs: &mut Costs) -> Result<()> {
        let Self { bookings, meter, rng, tally, run_time, lastroom, .. } = self;
        let idle_cores = match self.idle_cores {
            Some(cores) => cores,
            None => {
                let idle = bookings.beside(kind.area, || {
                    sleep(LEAD_IN);
                    meter.cores(*run_time)
                });
                *self.idle_cores.insert(idle.await?[0])
            }
        };
        let watch = || {
            sleep(LEAD_IN);
            let (before, began) = (tally.fresh.load(Relaxed), Instant::now());
            let cores = meter.cores(*run_time)?;
            let answers = tally.fresh.load(Relaxed) - before;
            ensure!(answers > 0, "{} had no fresh answer", kind.name);
            Ok((cores, answers as f64 / began.elapsed().as_secs_f64()))
        };
        let saturate = || guests::saturate(lastroom.port, kind, rng, tally, watch);
        let (cores, per_second) = bookings.beside(kind.area, saturate).await?;
        let [own, redis, postgres] = cores.map(|cores| cores * 1e6 / per_second);
        eprintln!(
            "{}: {per_second:.0} a second; lastroom {own:.0} + Redis {redis:.0} + Postgres {postgres:.0} µs",
            kind.name
        );
        costs.total.0.push(own + redis + postgres);
        costs.api.0.push(own - idle_cores * 1e6 / per_second);
        costs.per_second.0.push(per_second);
        Ok(())
    }

    /// The median and the p99 in milliseconds, each from when its request was due.
    pub async fn latency(&mut self, kind: Kind, per_second: f64) -> Result<[Runs; 2]> {
        flush_disks()?;
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            let schedule = guests::schedule(kind, per_second, self.run_time * 2, &mut self.rng);
            let follow = || guests::follow(self.lastroom.port, &schedule, &self.tally);
            runs.push(percentiles(self.bookings.beside(kind.area, follow).await?));
        }
        Ok([0, 1].map(|at| Runs::of(&runs, |run| run[at])))
    }

    /// Nothing may have been booked since the baseline was made.
    pub async fn expect_agreement(
        &mut self,
        kind: Kind,
        baseline: &mut impl Baseline,
    ) -> Result<()> {
        self.pipeline.await_watermark().await?;
        let mut guest = Guest::connect(self.lastroom.port)?;
        for _ in 0..QUESTIONS_CHECKED {
            let question = kind.question(&mut self.rng);
            let own = gist(&eventually(async || guest.answer(&question)).await?);
            let other = baseline.answer(&question).await?;
            let other = gist(&baseline.read(&other)?);
            ensure!(own == other, "{question:?} gives\n{own}\nand in the baseline\n{other}");
        }
        Ok(())
    }

    /// One run, in microseconds for each answer. Nothing is booked meanwhile, which spares the baseline.
    pub async fn cost_of(&mut self, kind: Kind, baseline: &mut impl Baseline) -> Result<f64> {
        let (before, began) = (cpu_seconds(baseline.process())?, Instant::now());
        let mut answers = 0.0;
        while began.elapsed() < self.run_time / 2 {
            baseline.answer(&kind.question(&mut self.rng)).await?;
            answers += 1.0;
        }
        Ok((cpu_seconds(baseline.process())? - before) * 1e6 / answers)
    }

    /// Whether the runs so far were what they are said to be.
    pub async fn conditions(&self) -> Result<[Figure; 3]> {
        ensure!(self.lastroom.drops("mismatch").await? == 0.0, "memory differed from Redis");
        let Tally { fresh, not_fresh, refused } = &self.tally;
        let [fresh, not_fresh, refused] =
            [fresh, not_fresh, refused].map(|it| it.load(Relaxed) as f64);
        let missed = |name, count| {
            Figure::new(name, count, "answers")
                .at_most(0.0)
                .and("of", Some(fresh + not_fresh + refused))
        };
        Ok([
            missed("not fresh", not_fresh),
            missed("refused", refused),
            Figure::new("bookings meanwhile", self.bookings.made_per_second(), "per second")
                .at_least(f64::from(BOOKINGS_PER_SECOND) * BOOKINGS_MADE_SHARE_MIN),
        ])
    }
}
