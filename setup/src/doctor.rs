//! Checks the set-up before anything runs. Each finding comes with the SQL or setting that mends it.

mod kafka;
mod postgres;
mod redis;
mod tables;

use anyhow::Result;
use cache::{Freshness, Redis};
use reconciler::Oracle;
use serde::Serialize;
use source::{Postgres, Source};
use topics::Kafka;

pub struct Doctor {
    pub settings: source::Settings,
    pub postgres: Postgres,
    /// With the standby, if there is one.
    pub batch_source: Source,
    pub redis: Redis,
    pub kafka: Option<Kafka>,
    pub oracle: Oracle,
    pub freshness: Freshness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Ok,
    /// It works, but slowly or with a weaker promise.
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub detail: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn of(check: &'static str, outcome: Result<()>) -> Self {
        let (level, detail) = match outcome {
            Ok(()) => (Level::Ok, String::new()),
            Err(error) => (Level::Fail, format!("{error:#}")),
        };
        Self { check, level, detail, fix: None }
    }
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(
        &mut self,
        check: &'static str,
        level: Level,
        detail: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let fix = Some(fix.into()).filter(|fix| !fix.is_empty());
        self.0.push(Finding { check, level, detail: detail.into(), fix });
    }

    /// Marks as passed those of `checks` that found nothing. An error fails the first, and leaves the rest unsaid.
    fn conclude(&mut self, checks: &[&'static str], outcome: Result<()>) -> bool {
        if outcome.is_err() {
            self.0.push(Finding::of(checks[0], outcome));
            return false;
        }
        for check in checks {
            if self.0.iter().all(|finding| finding.check != *check) {
                self.add(check, Level::Ok, "", "");
            }
        }
        true
    }
}

impl Doctor {
    pub async fn examine(&self) -> Result<Vec<Finding>> {
        let (mut found, pool) = (Findings::default(), self.settings.pool(1)?);
        macro_rules! check {
            ($checks:expr, $look:expr) => {{
                let outcome = $look.await;
                found.conclude(&$checks, outcome)
            }};
        }
        let has_postgres = check!(["postgres", "wal level"], self.server(&pool, &mut found));
        let has_tables = has_postgres
            && check!(
                ["mapping", "rights", "replica identity", "indexes", "publication"],
                self.tables(&pool, &mut found)
            );
        if has_postgres {
            check!(["own tables"], self.ledger(&mut found));
            check!(["slot"], self.slot(&pool, &mut found));
        }
        if has_tables && self.settings.standby_url.is_some() {
            check!(["standby"], async { self.batch_source.rows(&[]).await.map(drop) });
        }
        if check!(["redis", "eviction policy"], self.redis(&mut found)) && has_postgres {
            check!(["clock skew"], self.clocks(&mut found));
        }
        if let Some(kafka) = &self.kafka
            && check!(["kafka", "topics"], self.topics(kafka, &mut found))
            && has_tables
            && !kafka.names.tables().is_empty()
        {
            check!(["record format"], self.formats(kafka, &mut found));
            check!(["heartbeat"], self.heartbeat(kafka, &mut found));
        }
        if has_tables && self.oracle.has_api() {
            check!(["hotels api"], self.oracle.try_once());
        }
        Ok(found.0)
    }
}
