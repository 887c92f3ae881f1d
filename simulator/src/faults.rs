//! Ways to break a pipeline on purpose, for the demo and the drills.

use std::time::Duration;

use anyhow::{Context, Result};
use redis::AsyncCommands;
use sqlx::{AssertSqlSafe, PgPool};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Takes a room from, or gives some to, about a third of the nights.
pub const SCATTERED_BOOKINGS: &str =
    "update inventory set available = case when available > 1 then available - 1 else 3 end
     where (room_id, stay_date) in (
         select room_id, stay_date from inventory where (room_id + (stay_date - date 'epoch')) % 3 = 0
         for update skip locked)";

/// Runs `sql` where the connector cannot see it. No beat is lost, so only a comparison can tell.
pub async fn change_unseen(pool: &PgPool, publication: &str, sql: &str) -> Result<()> {
    let (name, tables) = (publication.replace('"', "\"\""), "hotels, rooms, inventory");
    // Statements sent together are one transaction, so a failure leaves the publication whole.
    let script = format!(
        "alter publication \"{name}\" drop table {tables}; {sql}; alter publication \"{name}\" add table {tables}"
    );
    sqlx::raw_sql(AssertSqlSafe(script)).execute(pool).await?;
    Ok(())
}

/// `verb` is Kafka Connect's: `pause`, `resume` or `stop`.
pub async fn tell_connector(connector_url: &str, verb: &str) -> Result<()> {
    let client = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).no_proxy().build()?;
    let answer = client.put(format!("{connector_url}/{verb}")).send().await;
    (answer.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url))
        .with_context(|| format!("cannot {verb} the connector"))
        .map(drop)
}

pub async fn pause_direct_capture(ledger: &PgPool, is_paused: bool) -> Result<()> {
    let query = sqlx::query(
        "insert into lastroom.state values ('capture_paused', to_jsonb($1)) on conflict (name) do update set value = excluded.value",
    );
    Ok(query.bind(is_paused).execute(ledger).await.map(drop)?)
}

pub async fn empty_redis(url: &str) -> Result<()> {
    let mut connection = redis::Client::open(url)?.get_multiplexed_async_connection().await?;
    Ok(connection.flushdb().await?)
}
