//! A session reads one share of the partitions, in one epoch, over one Redis connection. When any
//! of those changes, or anything fails, it ends; the next starts from the checkpoints in Redis.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use cache::Cache;
use mapping::Mapping;
use model::{Offsets, Scope};
use service::Shutdown;
use source::Report;
use tokio::{sync::Notify, time::sleep};
use topics::{Kafka, Layout};

use crate::{
    Speed,
    applier::Applier,
    intake::Intake,
    pump::{Inflow, Pump},
    resume::{self, Found},
};

const WATCH_PERIOD: Duration = Duration::from_millis(500);
const EPOCH_POLL_PERIOD: Duration = Duration::from_millis(100);
/// An instance that is silent for this long loses its partitions. Should it wake, versions stop it.
const INSTANCE_TIMEOUT: Duration = Duration::from_secs(3);

/// What a session takes as given.
#[derive(PartialEq, Eq)]
struct Setting {
    instances: Vec<String>,
    layout: Layout,
    mapping: Arc<Mapping>,
}

struct Opened<'a> {
    setting: Setting,
    pump: Pump<'a>,
    inflow: Inflow,
    starts: Offsets,
}

pub async fn run(speed: &Speed, kafka: &Kafka, shutdown: &Shutdown) -> Result<()> {
    let Some(opened) = shutdown.run_until_cancelled(open(speed, kafka)).await else {
        return Ok(());
    };
    let Some(Opened { setting, pump, inflow, starts }) = opened? else {
        sleep(EPOCH_POLL_PERIOD).await;
        return Ok(());
    };
    let (end, cache) = (shutdown.child_token(), pump.applier.cache.clone());
    let watching = async {
        let _end_on_return = end.drop_guard_ref();
        end.run_until_cancelled(watch(speed, kafka, &cache, &setting)).await.unwrap_or(Ok(()))
    };
    let pumping = async {
        let _end_on_return = end.drop_guard_ref();
        pump.run(inflow, starts, &end).await
    };
    tokio::try_join!(watching, pumping).map(drop)
}

/// None until the instance that keeps the mark has said which epoch this is.
async fn open<'a>(speed: &'a Speed, kafka: &Kafka) -> Result<Option<Opened<'a>>> {
    let cache = speed.redis.connect().await?;
    let trust = cache.trust().await?.trust.unwrap_or_default();
    let Some(epoch) = trust.epoch() else { return Ok(None) };
    let epochs = speed.ledger.epochs().await?;
    if epochs.current().is_none_or(|current| current.number != epoch) {
        return Ok(None);
    }
    kafka.create_own_topics().await?;
    let setting = look(speed, kafka, &cache).await?;
    let applier = Applier::new(speed, cache).await?;
    let starts = resume(speed, kafka, &applier, &setting.instances, trust.filling).await?;

    let arrival = Arc::new(Notify::new());
    let reader = |corrections: bool| {
        let wanted = starts.iter().filter(|(partition, _)| {
            (partition.topic == *kafka.names.corrections()) == corrections
        });
        kafka.reader(
            wanted.map(|(partition, at)| (partition.clone(), at.clone())).collect(),
            &arrival,
        )
    };
    let pump = Pump { applier, epoch, live: reader(false)?, corrections: reader(true)? };
    let intake = Intake::new(kafka.clone(), setting.mapping.clone(), epochs, starts.clone());
    Ok(Some(Opened { setting, pump, inflow: Inflow::new(intake, arrival), starts }))
}

async fn resume(
    speed: &Speed,
    kafka: &Kafka,
    applier: &Applier<'_>,
    instances: &[String],
    filling: bool,
) -> Result<Offsets> {
    let (cache, inputs) = (&applier.cache, kafka.names.inputs());
    // Checkpoints before ends: another instance may move them, but never past a later end.
    let checkpoints = &cache.checkpoints().await?;
    let (beginnings, ends) = (&kafka.beginnings(inputs).await?, &kafka.ends(inputs).await?);
    let unplaced = ends.keys().any(|partition| !checkpoints.contains_key(partition));
    let committed = if filling && unplaced { Some(kafka.committed(ends).await?) } else { None };
    let found = Found { checkpoints, beginnings, ends, filling_from: committed.as_ref() };
    let plan = resume::plan(&found, &resume::share(ends, instances, speed.ledger.instance()));
    if !plan.losses.is_empty() {
        let held = cache.trust().await?;
        let unnoticed_for = held.trust.and_then(|trust| trust.mark_age(held.now));
        for (sign, detail) in plan.losses {
            speed.ledger.report(&Report { sign, scope: Scope::All, detail, unnoticed_for }).await?;
        }
        applier.republish_all().await?;
    }
    cache.reset_checkpoints(&plan.resets, &plan.gone).await?;
    Ok(plan.starts)
}

async fn watch(speed: &Speed, kafka: &Kafka, cache: &Cache, setting: &Setting) -> Result<()> {
    loop {
        sleep(WATCH_PERIOD).await;
        if look(speed, kafka, cache).await? != *setting {
            return Ok(());
        }
    }
}

/// Also tells the other instances that this one is alive, but only if it can reach Kafka.
async fn look(speed: &Speed, kafka: &Kafka, cache: &Cache) -> Result<Setting> {
    let names = &kafka.names;
    let topics = [names.inputs(), &[names.enriched.clone(), names.dead_letters.clone()]].concat();
    let layout = kafka.layout(&topics).await?;
    let mapping = speed.followed_mapping().await?;
    Ok(Setting {
        mapping,
        layout,
        instances: cache.instances(Some(speed.ledger.instance()), INSTANCE_TIMEOUT).await?,
    })
}
