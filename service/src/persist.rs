use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior};

use crate::metrics::TASK_FAILURES;

const RETRY_DELAY_MIN: Duration = Duration::from_millis(100);
const RETRY_DELAY_MAX: Duration = Duration::from_secs(2);
/// A task that lasted this long had recovered, so its next failure is a new one.
const RECOVERED_AFTER: Duration = Duration::from_secs(60);

/// Runs `attempt` until it succeeds. Each failure is counted; the first is logged, and then the
/// 2nd, 4th, 8th and so on, so that an outage stays visible without filling the log.
pub async fn persist<T, F>(task: &'static str, mut attempt: impl FnMut() -> F) -> T
where
    F: Future<Output = anyhow::Result<T>>,
{
    let (mut failures, mut delay) = (0_u64, RETRY_DELAY_MIN);
    loop {
        let started = Instant::now();
        let error = match attempt().await {
            Ok(value) => return value,
            Err(error) => error,
        };
        if started.elapsed() > RECOVERED_AFTER {
            (failures, delay) = (0, RETRY_DELAY_MIN);
        }
        failures += 1;
        TASK_FAILURES.with([task]).increment(1);
        if failures.is_power_of_two() {
            tracing::warn!(task, failures, error = format!("{error:#}"), "failed, will retry");
        }
        tokio::time::sleep(delay).await;
        delay = RETRY_DELAY_MAX.min(delay * 2);
    }
}

/// Runs `step` once a `period` for ever, retrying it as [`persist`] does.
pub async fn repeat<F>(task: &'static str, period: Duration, mut step: impl FnMut() -> F)
where
    F: Future<Output = anyhow::Result<()>>,
{
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        persist(task, &mut step).await;
    }
}
