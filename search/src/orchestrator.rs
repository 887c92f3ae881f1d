//! The `search` role: opens searches, and answers for any search from what Redis holds.

mod dispatch;
mod inventory;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use cache::Freshness;
use futures::future::{join_all, select_all};
use jiff::Timestamp;
use model::{Markets, PersuasionRule};
use serde_json::json;
use service::{
    Shutdown,
    metrics::{SEARCH_CALL_SECONDS, SEARCHES, SUPPLIER_LOOKUPS},
};
use sha2::{Digest, Sha256};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::timeout,
};

use self::{dispatch::Dispatcher, inventory::Inventory};
use crate::{
    Question, Results, Settings, State, View,
    broker::{FORMAT, Task},
    merge::{Merger, Part},
    offer::Outcome,
    store::{Held, Origin, Search, Store},
    supplier::File,
};

/// Searches being opened or merged at once. The line for these places shows an overload early.
const AT_WORK_MAX: usize = 32;
/// A new search gives up its place in line soon, so that those under way can finish.
const OPEN_WAIT_MAX: Duration = Duration::from_millis(50);
const MERGE_WAIT_MAX: Duration = Duration::from_secs(3);
const CITY_HOTELS_MAX: usize = 20_000;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadQuestion(String),
    #[error("there is no such search, or it has expired")]
    Unknown,
    #[error("too many searches are in flight")]
    Busy,
    #[error("searches have used up their memory budget")]
    Full,
    #[error("Redis is unreachable")]
    NoRedis,
    #[error("the cache is being filled")]
    Rebuilding,
}

pub struct Orchestrator {
    settings: Settings,
    /// How long each supplier's stock may persuade.
    suppliers: BTreeMap<&'static str, Duration>,
    inventory: Inventory,
    markets: Markets,
    store: Arc<Store>,
    dispatcher: Dispatcher,
    running: Arc<Semaphore>,
    following: Arc<Semaphore>,
    at_work: Semaphore,
}

/// One client's hold on a search.
pub struct Following {
    orchestrator: Arc<Orchestrator>,
    search: Search,
    /// Of the calls, as last read.
    states: Vec<State>,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Now,
    /// Some supplier's state is not what the last results showed.
    Changed,
    Complete,
}

async fn from_redis<T>(read: impl Future<Output = Result<T>>) -> Result<T, Refusal> {
    cache::for_guest(read).await.ok_or(Refusal::NoRedis)
}

fn permit(of: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Refusal> {
    of.clone().try_acquire_owned().map_err(|_| Refusal::Busy)
}

impl Orchestrator {
    pub fn new(
        settings: &Settings,
        inventory: &cache::Settings,
        (freshness, markets): (Freshness, Markets),
    ) -> Result<Arc<Self>> {
        settings.check()?;
        let suppliers = settings.suppliers.iter().map(|(name, path)| {
            // Metrics' labels last as long as the process.
            Ok((&*name.clone().leak(), File::read(path)?.persuade_for))
        });
        let suppliers: BTreeMap<_, _> = suppliers.collect::<Result<_>>()?;
        let store = Arc::new(Store::new(settings, inventory)?);
        let permits = || Arc::new(Semaphore::new(settings.in_flight.get().into()));
        Ok(Arc::new(Self {
            dispatcher: Dispatcher::new(settings, suppliers.keys().copied(), store.clone())?,
            inventory: Inventory::new(inventory, freshness)?,
            running: permits(),
            following: permits(),
            at_work: Semaphore::new(AT_WORK_MAX),
            settings: settings.clone(),
            suppliers,
            markets,
            store,
        }))
    }

    pub async fn run(self: Arc<Self>, shutdown: Shutdown) {
        for outcome in ["started", "refused"] {
            SEARCHES.with([outcome]).increment(0);
        }
        for (supplier, state) in
            self.suppliers.keys().flat_map(|name| State::ENDED.map(|state| (name, state)))
        {
            // So that a rate can be taken of the first failure.
            _ = SEARCH_CALL_SECONDS.with([supplier, state.into()]);
        }
        shutdown.run_until_cancelled(self.dispatcher.run()).await;
    }

    pub async fn start(self: &Arc<Self>, question: Question) -> Result<Following, Refusal> {
        let question = (question.normalised(&self.settings))
            .map_err(|error| Refusal::BadQuestion(error.to_string()))?;
        self.rule(&question)?;
        let started = async {
            let permits = (permit(&self.running)?, permit(&self.following)?);
            // On a task, so that a client who leaves cannot strand calls that others may have joined.
            let opening = tokio::spawn(self.clone().open(question, permits));
            opening.await.unwrap_or(Err(Refusal::Unknown))
        };
        let started = started.await;
        SEARCHES.with([if started.is_ok() { "started" } else { "refused" }]).increment(1);
        started
    }

    pub async fn find(self: &Arc<Self>, id: &str) -> Result<Following, Refusal> {
        let permit = permit(&self.following)?;
        let search = from_redis(self.store.search(id)).await?.ok_or(Refusal::Unknown)?;
        let states = vec![State::Ok; search.calls.len()];
        Ok(Following { orchestrator: self.clone(), search, states, _permit: permit })
    }

    async fn open(
        self: Arc<Self>,
        question: Question,
        (running, following): (OwnedSemaphorePermit, OwnedSemaphorePermit),
    ) -> Result<Following, Refusal> {
        let place = self.place_at_work(OPEN_WAIT_MAX).await?;
        let hotels = from_redis(self.inventory.hotels_of(&question.city_id))
            .await?
            .ok_or(Refusal::Rebuilding)?;
        if hotels.len() > CITY_HOTELS_MAX {
            return Err(Refusal::BadQuestion(format!(
                "the city has over {CITY_HOTELS_MAX} hotels"
            )));
        }
        // With the hotels, or an answer about half a city that was being filled would serve the whole.
        let Question { city_id, check_in, check_out, guests, children, currency, country, .. } =
            &question;
        let identity =
            json!([city_id, check_in, check_out, guests, children, currency, country, hotels])
                .to_string();
        let digest = hex::encode(&Sha256::digest(identity)[..16]);
        let asks: Vec<_> =
            self.suppliers.keys().map(|name| (*name, format!("ask:{name}:{digest}"))).collect();
        let deadline = Timestamp::now() + self.settings.deadline;
        let search = from_redis(self.store.open(&question, &asks)).await?.ok_or(Refusal::Full)?;

        drop(place);

        let mut sent = Vec::new();
        for ((supplier, ask), call) in asks.into_iter().zip(&search.calls) {
            SUPPLIER_LOOKUPS.with([supplier, call.origin.into()]).increment(1);
            if call.origin == Origin::New {
                let (call, question, hotels) =
                    (call.call.clone(), question.clone(), hotels.clone());
                let task = Task { format: FORMAT, call, ask, deadline, question, hotels };
                sent.push(self.dispatcher.send(supplier, task));
            }
        }
        tokio::spawn(async move {
            join_all(sent).await;
            drop(running);
        });
        let states = search.calls.iter().map(|call| match call.origin {
            Origin::Cached => State::Ok,
            Origin::New | Origin::Joined => State::Pending,
        });
        Ok(Following { states: states.collect(), orchestrator: self, search, _permit: following })
    }

    async fn place_at_work(&self, wait_max: Duration) -> Result<SemaphorePermit<'_>, Refusal> {
        timeout(wait_max, self.at_work.acquire())
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(Refusal::Busy)
    }

    fn rule(&self, question: &Question) -> Result<&PersuasionRule, Refusal> {
        self.markets.rule(question.market.as_deref()).map_err(Refusal::BadQuestion)
    }
}

impl Following {
    /// Every wait ends by the search's deadline, when Redis forgets its pending calls.
    pub async fn results(&mut self, until: Until, view: &View) -> Result<Results, Refusal> {
        let shown = self.states.clone();
        let (outcomes, _place) = loop {
            self.await_news(until).await;
            let place = self.orchestrator.place_at_work(MERGE_WAIT_MAX).await?;
            let outcomes = self.read().await?;
            self.states = outcomes.iter().map(|outcome| outcome.state).collect();
            let is_due = until == Until::Now || (until == Until::Changed && self.states != shown);
            if is_due || !self.states.contains(&State::Pending) {
                break (outcomes, place);
            }
        };
        let (orchestrator, Search { id, question, calls }) = (&self.orchestrator, &self.search);
        let parts = calls.iter().zip(outcomes).filter_map(|(call, outcome)| {
            let (supplier, persuade_for) =
                orchestrator.suppliers.get_key_value(call.supplier.as_str())?;
            Some(Part { supplier, persuade_for: *persuade_for, outcome })
        });
        let (parts, rule) = (parts.collect(), orchestrator.rule(question)?);
        let own = from_redis(orchestrator.inventory.answers(question, rule)).await.ok().flatten();
        let rates = &orchestrator.settings.rates;
        Ok(Merger { currency: &question.currency, rates, rule, now: Timestamp::now() }
            .merge(id, own, parts, view))
    }

    async fn await_news(&self, until: Until) {
        let calls = self.search.calls.iter().zip(&self.states);
        let pending = calls.filter(|(_, state)| until != Until::Now && **state == State::Pending);
        let news: Vec<_> = pending
            .map(|(call, _)| Box::pin(self.orchestrator.dispatcher.news_of(&call.call)))
            .collect();
        if until == Until::Changed && !news.is_empty() {
            select_all(news).await;
        } else {
            join_all(news).await;
        }
    }

    async fn read(&self) -> Result<Vec<Outcome>, Refusal> {
        let held = from_redis(self.orchestrator.store.calls(&self.search)).await?;
        let outcomes = held.ok_or(Refusal::Unknown)?.into_iter().zip(&self.search.calls);
        outcomes
            .map(|(held, call)| match held {
                Held::Settled(outcome) => Ok(outcome),
                Held::Pending => Ok(Outcome::without_offers(State::Pending, None)),
                Held::Gone if call.origin == Origin::Cached => Err(Refusal::Unknown),
                Held::Gone => Ok(Outcome::without_offers(State::TimedOut, None)),
            })
            .collect()
    }
}
