//! The `driver` role: takes one supplier's tasks, and leaves its offers in Redis.

mod breaker;
mod call;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use futures::StreamExt;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use lapin::{BasicProperties, Channel, message::Delivery};
use model::Id;
use service::{
    Failures, Shutdown,
    liveness::{idle, mortal},
    metrics::{RABBITMQ_UP, TASK_FAILURES},
};
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::task::TaskTracker;

use self::breaker::Breaker;
pub use self::call::{Call, Failure};
use crate::{
    Harvest, Question, Settings, State,
    broker::{Broker, FORMAT, Notice, Task},
    offer::Outcome,
    store::{Settled, Store},
    supplier::{File, Limits},
};

/// Kept back from the deadline, to store the batches that did answer.
const STORE_ALLOWANCE: Duration = Duration::from_millis(50);
/// How soon a driver hears that a supplier has told another one to wait.
const PAUSE_LOOK_PERIOD: Duration = Duration::from_millis(50);

/// A source of offers. A supplier's file makes one; Rust can make any other.
pub trait Supplier: Send + Sync + 'static {
    /// Hotels that it does not sell are left out of its calls.
    fn sells(&self, _hotel: &Id) -> bool {
        true
    }

    /// Why it cannot be asked this.
    fn cannot_ask(&self, question: &Question) -> Option<String> {
        (question.room_count() > 1).then(|| "it cannot be asked for several rooms".into())
    }

    /// Whether it is asked about the whole place in one call, and so may list hotels that are not ours.
    fn lists_others(&self, _question: &Question) -> bool {
        false
    }

    fn offers(&self, call: &Call<'_>) -> impl Future<Output = Result<Harvest, Failure>> + Send;
}

pub struct Driver<S> {
    name: &'static str,
    supplier: S,
    limits: Limits,
    max_age: Duration,
    deadline: Duration,
    broker: Broker,
    store: Store,
    requests: Semaphore,
    breaker: Mutex<Breaker>,
    pause_looks: DefaultDirectRateLimiter,
    failures: Failures,
}

impl<S: Supplier> Driver<S> {
    pub fn new(
        settings: &Settings,
        inventory: &cache::Settings,
        name: &str,
        file: &File,
        supplier: S,
    ) -> Result<Self> {
        settings.check()?;
        let limits = file.limits.clone();
        // Metrics' labels last as long as the process.
        let name: &'static str = name.to_owned().leak();
        RABBITMQ_UP.with(["driver", name]).set(0);
        Ok(Self {
            name,
            supplier,
            max_age: file.max_age,
            deadline: settings.deadline,
            broker: Broker::new(settings)?,
            store: Store::new(settings, inventory)?,
            requests: Semaphore::new(limits.concurrency.get().into()),
            breaker: Mutex::new(Breaker::new(limits.failures_to_pause.get(), limits.pause)),
            pause_looks: RateLimiter::direct(
                Quota::with_period(PAUSE_LOOK_PERIOD).expect("not zero"),
            ),
            failures: Failures::new(),
            limits,
        })
    }

    /// On shutdown it takes no more tasks, and finishes those that it has.
    pub async fn run(self, shutdown: Shutdown) {
        let driver = Arc::new(self);
        service::persist("driver", || async {
            RABBITMQ_UP.with(["driver", driver.name]).set(0);
            if shutdown.is_cancelled() { Ok(()) } else { driver.consume(&shutdown).await }
        })
        .await
    }

    async fn consume(self: &Arc<Self>, shutdown: &Shutdown) -> Result<()> {
        let (listener, publisher) = tokio::try_join!(self.broker.connect(), self.broker.connect())?;
        let channel = listener.create_channel().await?;
        let replies = publisher.create_channel().await?;
        let queue = self.broker.declare(&channel, self.name).await?;
        // This bounds the tasks under way; the rest wait in the queue, which has its own bound.
        channel.basic_qos(self.limits.concurrency.get(), Default::default()).await?;
        let mut deliveries = channel
            .basic_consume(queue.into(), "".into(), Default::default(), Default::default())
            .await?;
        RABBITMQ_UP.with(["driver", self.name]).set(1);

        let under_way = TaskTracker::new();
        let mut is_draining = false;
        loop {
            let delivery = tokio::select! {
                delivery = idle(deliveries.next()) => delivery,
                () = shutdown.cancelled(), if !is_draining => {
                    is_draining = true;
                    channel.basic_cancel(deliveries.tag(), Default::default()).await?;
                    continue;
                }
            };
            if is_draining && delivery.is_none() {
                under_way.close();
                _ = idle(tokio::time::timeout(self.deadline, under_way.wait())).await;
                return Ok(());
            }
            let delivery = delivery.context("RabbitMQ ended the tasks")??;
            anyhow::ensure!(replies.status().connected(), "RabbitMQ ended the replies");
            under_way.spawn(mortal("driver-call", self.clone().serve(delivery, replies.clone())));
        }
    }

    /// Redis first, then the notice, then the acknowledgement: a crash between them only repeats work.
    async fn serve(self: Arc<Self>, delivery: Delivery, replies: Channel) {
        let served = async {
            let task = serde_json::from_slice(&delivery.data).ok();
            let task =
                task.filter(|task: &Task| task.format == FORMAT).context("a task is unreadable")?;
            let state = self.settle(task).await?;
            let sender = delivery
                .properties
                .reply_to()
                .clone()
                .zip(delivery.properties.correlation_id().clone());
            if let Some((state, (queue, call))) = state.zip(sender) {
                let notice = serde_json::to_vec(&Notice { format: FORMAT, state })?;
                let properties = BasicProperties::default().with_correlation_id(call);
                replies
                    .basic_publish("".into(), queue, Default::default(), &notice, properties)
                    .await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = served.await {
            TASK_FAILURES.with(["driver"]).increment(1);
            self.report(&format!("{error:#}"));
        }
        // Never requeued: its search ends by its deadline anyway. If this fails, so has the consumer.
        _ = delivery.ack(Default::default()).await;
    }

    /// None if the call had ended already.
    async fn settle(&self, task: Task) -> Result<Option<State>> {
        let began = Instant::now();
        let Some(left) = self.store.time_left(&task.call).await? else { return Ok(None) };
        let mut outcome = self.call(&task, began + left.saturating_sub(STORE_ALLOWANCE)).await;
        let max_age = if task.check.is_some() { Duration::ZERO } else { self.max_age };
        let reuse = max_age.saturating_sub(began.elapsed());
        let mut settled = self.store.settle(&task.call, &task.ask, &outcome, reuse).await?;
        if settled == Settled::Full {
            outcome = Outcome::without_offers(
                State::Failed,
                Some("its offers do not fit search.megabytes"),
            );
            settled = self.store.settle(&task.call, &task.ask, &outcome, reuse).await?;
        }
        Ok((settled == Settled::Stored).then_some(outcome.state))
    }

    fn report(&self, error: &str) {
        if let Some(failures) = self.failures.add() {
            tracing::warn!(supplier = self.name, failures, error, "a call failed");
        }
    }
}
