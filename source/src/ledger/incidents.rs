use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use model::{Scope, Sign};
use serde::{Deserialize, Serialize};
use service::metrics::{INCIDENTS, TIME_TO_DETECT, TIME_TO_REPAIR};
use sqlx::types::Json;

use crate::{Ledger, explained};

/// Ten times what the trust record lists singly, so a list that is cut here doubts everything.
const OPEN_READ_MAX: i64 = 10 * model::DOUBTED_SCOPES_MAX as i64;
const DETAIL_CHARS_MAX: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub sign: Sign,
    pub scope: Scope,
    pub detail: String,
    /// How long ago the scope was last known to be sound.
    pub unnoticed_for: Option<Duration>,
}

impl Report {
    pub fn new(sign: Sign, scope: Scope, detail: impl Into<String>) -> Self {
        Self { sign, scope, detail: detail.into(), unnoticed_for: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Incident {
    pub id: i64,
    pub sign: Sign,
    pub scope: Scope,
    pub detail: String,
    /// Rises each time that the sign is seen again.
    pub last_report: i64,
    pub opened_at: Timestamp,
    pub last_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    pub closed_by_run: Option<i64>,
}

impl Ledger {
    /// Opens an incident, or renews the one that is open for this sign and scope.
    pub async fn report(
        &self,
        Report { sign, scope, detail, unnoticed_for }: &Report,
    ) -> Result<()> {
        let query = sqlx::query_scalar::<_, bool>(
            "insert into lastroom.incidents (sign, scope, detail) values ($1, $2, $3)
             on conflict (sign, scope) where closed_at is null
             do update set last_report = excluded.last_report, detail = excluded.detail, last_at = now()
             returning last_at = opened_at",
        );
        let detail: String = detail.chars().filter(|c| *c != '\0').take(DETAIL_CHARS_MAX).collect();
        let query = query.bind(<&str>::from(sign)).bind(Json(scope)).bind(&detail);
        if query.fetch_one(&self.pool).await.map_err(explained)? {
            tracing::warn!(%sign, scope = scope.to_string(), detail, "incident opened");
            INCIDENTS.with([sign.into()]).increment(1);
            if let Some(delay) = unnoticed_for {
                TIME_TO_DETECT.with([sign.class().into()]).record(*delay);
            }
        }
        Ok(())
    }

    /// Those about everything come first.
    pub async fn open_incidents(&self) -> Result<Vec<Incident>> {
        let query = sqlx::query_scalar(
            r#"select to_jsonb(i) from lastroom.incidents i where closed_at is null
               order by scope = '"all"' desc, id limit $1"#,
        );
        self.all(query.bind(OPEN_READ_MAX)).await
    }

    /// Newest first.
    pub async fn incidents(&self, limit: u32) -> Result<Vec<Incident>> {
        let query = sqlx::query_scalar(
            "select to_jsonb(i) from lastroom.incidents i order by id desc limit $1",
        );
        self.all(query.bind(i64::from(limit))).await
    }

    /// Each scope that was found wrong within `period`, with how often it was then repaired.
    pub async fn repaired_scopes(&self, period: Duration) -> Result<Vec<(Scope, u32)>> {
        let query = sqlx::query_scalar(
            "select jsonb_build_array(scope, count(distinct closed_by_run)) from lastroom.incidents
             where opened_at > now() - $1 and closed_at is not null and sign in ('mismatch', 'drift')
             group by scope order by count(*) desc limit $2",
        );
        self.all(query.bind(period).bind(OPEN_READ_MAX)).await
    }

    /// Closes the incidents whose last report is one of these. One that has been seen again since stays open.
    pub async fn close_incidents(&self, reports: &[i64], run: i64) -> Result<()> {
        let query = sqlx::query_scalar(
            "update lastroom.incidents i set closed_at = now(), closed_by_run = $2
             where closed_at is null and last_report = any($1) returning to_jsonb(i)",
        );
        for incident in self.all::<Incident>(query.bind(reports).bind(run)).await? {
            let lasted =
                incident.closed_at.unwrap_or(incident.opened_at).duration_since(incident.opened_at);
            tracing::info!(sign = %incident.sign, scope = incident.scope.to_string(), run, "incident repaired");
            TIME_TO_REPAIR.with([incident.sign.class().into()]).record(lasted.as_secs_f64());
        }
        Ok(())
    }
}
