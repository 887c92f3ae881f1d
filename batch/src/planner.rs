//! Queues the runs that nobody asks for: windows, repairs and the rolling audit.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use cache::Held;
use jiff::Timestamp;
use model::Scope;
use service::repeat;
use source::{Mode, Request, Run, Trigger, Work};
use tokio::time::Instant;
use tokio_cron_scheduler::{Job, JobScheduler};

use crate::{
    Batch, Schedule,
    healer::{self, BUDGET_PERIOD, Situation},
};

const PLAN_PERIOD: Duration = Duration::from_millis(250);
const FORGET_PERIOD: Duration = Duration::from_secs(60);
/// Bookings are short transactions. Longer ones are left to the hourly window and the audit.
const STALL_OVERLAP: Duration = Duration::from_secs(10);

/// The flag starts raised, so that a tick missed during downtime is made up for.
pub async fn start_clock(schedule: &Schedule) -> Result<(JobScheduler, Arc<AtomicBool>)> {
    let (scheduler, is_due) = (JobScheduler::new().await?, Arc::new(AtomicBool::new(true)));
    let flag = is_due.clone();
    scheduler
        .add(Job::new(schedule.text.as_str(), move |_, _| flag.store(true, Ordering::Relaxed))?)
        .await?;
    scheduler.start().await?;
    Ok((scheduler, is_due))
}

pub async fn run(batch: &Batch, window_is_due: &AtomicBool) {
    let began = Instant::now();
    tokio::join!(
        repeat("schedule", PLAN_PERIOD, || schedule(batch, window_is_due)),
        repeat("planner", PLAN_PERIOD, || plan(batch, began)),
        repeat("history", FORGET_PERIOD, || batch.ledger.forget_history(batch.settings.retention)),
    );
}

async fn schedule(
    Batch { ledger, source, settings, .. }: &Batch,
    is_due: &AtomicBool,
) -> Result<()> {
    let is_scheduled = |run: &Run| run.trigger == Trigger::Schedule;
    // A tick that falls during a window waits for its end.
    if !is_due.load(Ordering::Relaxed) || ledger.unfinished_runs().await?.iter().any(is_scheduled) {
        return Ok(());
    }
    let (last, now) = (ledger.last_success(Trigger::Schedule).await?, source.wal().await?.now);
    let request = match last.as_ref().map(covered_until) {
        // The first fill covers all that came before.
        None => Some(Request::new(Work::Window { since: now, until: now }, Mode::Replay)),
        // Another instance may have served this tick already.
        Some(end) if Some(end) >= settings.schedule.last_tick(Timestamp::now()) => None,
        Some(_) if !source.tables().have_clocks() => {
            Some(Request::new(Work::Scope(Scope::All), Mode::Audit))
        }
        Some(end) => Some(Request::new(
            Work::Window { since: end.saturating_sub(settings.overlap)?, until: now },
            Mode::Replay,
        )),
    };
    if let Some(request) = request {
        ledger.enqueue(Trigger::Schedule, &request).await?;
    }
    is_due.store(false, Ordering::Relaxed);
    Ok(())
}

async fn plan(batch: &Batch, began: Instant) -> Result<()> {
    let Batch { ledger, audit, settings, .. } = batch;
    let held = batch.redis.connect().await?.trust().await?;
    if held.trust.as_ref().and_then(model::Trust::epoch).is_none() {
        return Ok(());
    }
    // Runs before incidents: a repair closes its incidents before it ends.
    let (mut unfinished, open) = (ledger.unfinished_runs().await?, ledger.open_incidents().await?);
    let stream_is_current = held.is_current(batch.freshness.max_age);
    let is_idle = async |trigger, rest| {
        let is_waiting = unfinished.iter().any(|run| run.trigger == trigger);
        anyhow::Ok(!is_waiting && ledger.finished_runs(trigger, rest).await?.is_empty())
    };
    if stream_is_current {
        if audit.rolling && open.is_empty() && is_idle(Trigger::Rolling, audit.interval).await? {
            ledger
                .enqueue(Trigger::Rolling, &Request::new(Work::Scope(Scope::All), Mode::Audit))
                .await?;
        }
    // Just after a start the mark is old although nothing is wrong.
    } else if began.elapsed() > settings.stall_interval
        && is_idle(Trigger::Stall, settings.stall_interval).await?
    {
        ledger.enqueue(Trigger::Stall, &stall_window(batch, &held).await?).await?;
    }
    if !open.is_empty() {
        unfinished.retain(|run| run.trigger == Trigger::Incident);
        let finished = &ledger.finished_runs(Trigger::Incident, BUDGET_PERIOD).await?;
        let now = batch.source.wal().await?.now;
        let situation =
            Situation { now, stream_is_current, open: &open, unfinished: &unfinished, finished };
        for request in healer::plan(&situation, &batch.repair) {
            ledger.enqueue(Trigger::Incident, &request).await?;
        }
    }
    Ok(())
}

/// From the mark or from the last such window, whichever is later.
async fn stall_window(batch: &Batch, held: &Held) -> Result<Request> {
    let until = batch.source.wal().await?.now;
    // With no mark, a fill or a replay from Kafka is bringing what came before.
    let age = held.trust.as_ref().and_then(|trust| trust.mark_age(held.now));
    let covered = until - age.unwrap_or(batch.settings.stall_interval);
    let last = batch.ledger.last_success(Trigger::Stall).await?.as_ref().map(covered_until);
    let since = last.map_or(covered, |last| last.max(covered)) - STALL_OVERLAP;
    Ok(Request::new(Work::Window { since, until }, Mode::Replay))
}

fn covered_until(run: &Run) -> Timestamp {
    if let Work::Window { until, .. } = run.request.work { until } else { run.created_at }
}
