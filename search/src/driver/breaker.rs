//! Leaves a failing supplier alone for a while, then lets one call try it.

use std::time::{Duration, Instant};

/// Whatever a supplier asks for in Retry-After.
const PAUSE_MAX: Duration = Duration::from_secs(300);

pub struct Breaker {
    failures_max: u32,
    pause: Duration,
    failures: u32,
    paused_until: Option<Instant>,
}

impl Breaker {
    pub fn new(failures_max: u32, pause: Duration) -> Self {
        Self { failures_max, pause, failures: 0, paused_until: None }
    }

    pub fn is_tripped(&self) -> bool {
        self.paused_until.is_some()
    }

    pub fn admits(&mut self, now: Instant) -> bool {
        match &mut self.paused_until {
            Some(until) if now < *until => false,
            // This call is the trial, and the others wait for how it goes.
            Some(until) => {
                *until = now + self.pause;
                true
            }
            None => true,
        }
    }

    /// A call that was under way before the pause does not end it.
    pub fn succeeded(&mut self, was_trial: bool) {
        self.failures = 0;
        self.paused_until.take_if(|_| was_trial);
    }

    pub fn failed(&mut self, now: Instant, retry_after: Option<Duration>) {
        self.failures = self.failures.saturating_add(1);
        let pause = retry_after.or((self.failures >= self.failures_max).then_some(self.pause));
        self.paused_until = self.paused_until.max(pause.map(|pause| now + pause.min(PAUSE_MAX)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn failures_in_a_row_trip_it_and_one_trial_mends_it() {
        let (mut breaker, start) = (Breaker::new(2, 10 * SECOND), Instant::now());
        breaker.failed(start, None);
        breaker.succeeded(false);
        breaker.failed(start, None);
        assert!(breaker.admits(start));
        breaker.failed(start, None);
        let admitted = [9, 10, 10].map(|seconds| breaker.admits(start + seconds * SECOND));
        assert_eq!(admitted, [false, true, false]);
        breaker.succeeded(true);
        assert!(breaker.admits(start + 10 * SECOND) && !breaker.is_tripped());
    }

    #[test]
    fn a_request_to_wait_holds_though_an_earlier_call_succeeds() {
        let (mut breaker, start) = (Breaker::new(5, SECOND), Instant::now());
        breaker.failed(start, Some(30 * SECOND));
        breaker.succeeded(false);
        assert_eq!([29, 30].map(|seconds| breaker.admits(start + seconds * SECOND)), [false, true]);
    }
}
