//! One call to a supplier: its batches, within the limits and the deadline.

use std::time::Duration;

use anyhow::anyhow;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use model::Id;
use service::metrics::{OFFERS_SKIPPED, SUPPLIER_PAUSED};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Driver, Supplier};
use crate::{Harvest, Question, State, offer::Outcome, store::Store};

const BATCHES_AT_ONCE_MAX: usize = 16;

/// What a [`Supplier`] is asked.
pub struct Call<'a> {
    pub question: &'a Question,
    /// Our ids, no more than `limits.hotels_per_request` of them.
    pub hotels: &'a [Id],
    supplier: &'a str,
    store: &'a Store,
    gap: Option<Duration>,
    deadline: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// With how long it asks to be left alone.
    #[error("it throttles us")]
    Throttled(Duration),
    #[error("it did not answer in time")]
    TimedOut,
    #[error("its rate limit is used up")]
    RateLimited,
    #[error("it is paused after failures")]
    Paused,
    /// Guests' clients see the outermost message, and the log all of them.
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

impl Call<'_> {
    /// Waits for the rate limit. A supplier does this before each request that it makes.
    pub async fn turn(&self) -> Result<(), Failure> {
        let Some(gap) = self.gap else { return Ok(()) };
        // The other half is for the request itself.
        let wait_max = self.deadline.saturating_duration_since(Instant::now()) / 2;
        let wait = self.store.take_turn(self.supplier, gap, wait_max).await;
        sleep(
            wait.map_err(|error| error.context("its rate limit cannot be read"))?
                .ok_or(Failure::RateLimited)?,
        )
        .await;
        Ok(())
    }
}

impl<S: Supplier> Driver<S> {
    pub(super) async fn call(
        &self,
        question: &Question,
        mut hotels: Vec<Id>,
        deadline: Instant,
    ) -> Outcome {
        let (at, limits) = (Timestamp::now(), &self.limits);
        hotels.retain(|hotel| self.supplier.sells(hotel));
        let batches = hotels.chunks(limits.hotels_per_request.get()).map(|hotels| {
            let gap = limits.requests_per_second.map(|rate| Duration::from_secs(1) / rate.get());
            self.batch(Call {
                question,
                hotels,
                supplier: self.name,
                store: &self.store,
                gap,
                deadline,
            })
        });
        let mut batches =
            stream::iter(Vec::from_iter(batches)).buffer_unordered(BATCHES_AT_ONCE_MAX);
        let (mut harvest, mut failure) = (Harvest::default(), None);
        while let Some(batch) = batches.next().await {
            match batch {
                Ok(more) => harvest.absorb(more, limits.offers_per_hotel.get()),
                Err(failed) => _ = failure.get_or_insert(failed),
            }
        }
        OFFERS_SKIPPED
            .with([self.name])
            .increment(harvest.skipped.values().copied().map(u64::from).sum());
        let (state, reason) = match (failure, harvest.offers.is_empty()) {
            (None, true) => (State::Empty, None),
            (None, false) => (State::Ok, None),
            (Some(Failure::TimedOut), true) => (State::TimedOut, None),
            (Some(failure), true) => (State::Failed, Some(failure.to_string())),
            (Some(failure), false) => {
                (State::Ok, Some(format!("some hotels are missing: {failure}")))
            }
        };
        Outcome { state, reason, at, offers: harvest.offers }
    }

    async fn batch(&self, call: Call<'_>) -> Result<Harvest, Failure> {
        let slot = timeout_at(call.deadline, self.requests.acquire()).await;
        let _slot = slot.map_err(|_| Failure::TimedOut)?.map_err(|closed| anyhow!(closed))?;
        if call.deadline <= Instant::now() {
            return Err(Failure::TimedOut);
        }
        let breaker = || self.breaker.lock().expect("no holder panics");
        let is_trial = {
            let mut breaker = breaker();
            breaker
                .admits(Instant::now().into_std())
                .then(|| breaker.is_tripped())
                .ok_or(Failure::Paused)?
        };
        let answer = timeout_at(call.deadline, self.supplier.offers(&call)).await;
        let (answer, mut breaker) = (answer.unwrap_or(Err(Failure::TimedOut)), breaker());
        match &answer {
            Ok(_) => breaker.succeeded(is_trial),
            Err(Failure::RateLimited) => {}
            Err(failure) => {
                let retry_after =
                    if let Failure::Throttled(pause) = failure { Some(*pause) } else { None };
                breaker.failed(Instant::now().into_std(), retry_after);
                self.report(&format!("{failure:#}"));
            }
        }
        SUPPLIER_PAUSED.with([self.name]).set(u8::from(breaker.is_tripped()));
        answer
    }
}
