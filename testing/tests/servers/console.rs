//! The console, in a real browser.

use anyhow::Result;
use fantoccini::key::Key;
use rig::{Mode, Pipeline, Plan, Shape, TOKEN, free_port};
use simulator::faults::change_unseen;

use crate::{
    browser::Browser,
    commands::{NO_RECONCILER, unattended},
    prometheus::Prometheus,
};

#[tokio::test]
async fn the_console_status_and_an_alert_name_the_same_cause() -> Result<()> {
    let settings = vec![
        ("reconciler.interval", "4s"),
        ("audit.rolling", "false"),
        ("batch.stall_interval", "1h"),
    ];
    Pipeline::run(Plan { settings, ..Plan::default() }, async |pipeline| {
        pipeline.set("demo.connector_url", pipeline.connector_url()?);

        let _lastroom = pipeline.start_healthy().await?;
        let prometheus = Prometheus::start(pipeline, free_port()?).await?;
        Browser::run(pipeline, async |browser| {
            browser.open(&format!("/#token={TOKEN}")).await?;
            for (fault, cause, hop) in [
                ("lose-changes", "bad_rows", "redis"),
                ("empty-redis", "rebuilding", "redis"),
                ("pause-capture", "capture_stalled", "debezium"),
            ] {
                browser.await_text("#cause", "healthy").await?;
                // An open writer postpones every repair, which here would be over in a moment.
                let mut writer = pipeline.pool.begin().await?;
                sqlx::query("lock inventory in row exclusive mode").execute(&mut *writer).await?;
                browser.press(&format!("[data-fault={fault}]"), " ").await?;

                browser.await_text("#cause", cause).await?;
                browser.await_text(&format!("[data-hop={hop}]"), "here").await?;
                assert_eq!(
                    pipeline.cli(&["--json", "status"]).await?.expect(1)?.json()?["cause"],
                    cause
                );
                prometheus
                    .await_series(&format!("ALERTS{{alertstate=\"firing\", cause=\"{cause}\"}}"))
                    .await?;
                writer.rollback().await?;
            }
            browser.press("[data-fault=resume-capture]", " ").await?;
            browser.await_text("#cause", "healthy").await?;
            browser.press("#incident-1 summary", "\n").await?;
            browser.press("#incident-1 a", "\n").await?;
            browser.await_text("#run-list [open]", "incident 1").await?;
            browser.await_text("#age-chart", "limit 10 s").await?;
            browser.press("#age-chart svg", &Key::Left.to_string()).await?;
            browser
                .await_true(
                    r"/\d:\d\d:\d\d: /.test(document.querySelector('.reading').textContent)",
                )
                .await?;
            browser.review("console").await
        })
        .await
    })
    .await
}

fn priced() -> Plan {
    Plan { mode: Mode::Direct, shape: Shape::Rates, ..unattended() }
}

#[tokio::test]
async fn a_person_finds_what_differs_and_replays_it_by_keyboard() -> Result<()> {
    Pipeline::run(priced(), async |pipeline| {
        let name = "<img src=x onerror=alert(1)>";
        pipeline.sql(&format!("update hotels set name = 'Zed {name}' where id = 1; update hotels set active = false where id = 2")).await?;
        pipeline.sql("insert into inventory values (101, current_date - 70, 1, 1, 'INR')").await?;
        let api = pipeline.start("api").await?;
        let workers = pipeline.start(&NO_RECONCILER.replace(",api", "")).await?;
        pipeline.await_watermark().await?;
        let unseen = format!(
            "update hotels set stars = 1 where id = 1; update charges set percent = 5 where id = 12;
             update inventory set currency = 'EUR' where room_id = 101 and stay_date = '{day}';
             update rates set max_stay = 7 where plan_id = 1044 and stay_date = '{day}'",
            day = Pipeline::day(11)
        );
        pipeline.await_cause("healthy").await?;
        change_unseen(&pipeline.pool, &pipeline.name, &unseen).await?;
        Browser::run(pipeline, async |browser| {
            browser.open("/").await?;
            browser.await_text("#detail", "Enter the token").await?;
            browser.press("#hotel", "2\n").await?;
            browser.await_text("#nights", "Enter the right token").await?;
            browser.await_count("#run-list", 0).await?;
            browser.press("#token", TOKEN).await?;
            browser.await_text("#run-list", "replay of everything").await?;
            browser.await_text("#ratio-chart", "not being measured").await?;
            browser.await_text("#verdict[data-tone=warn]", "Healthy, but unchecked").await?;
            browser.press("#hotel", "\n").await?;
            browser.await_text("#nights h3", "inactive: not on sale").await?;

            browser.press("#hotel", &format!("{}zed", Key::Backspace)).await?;
            browser.await_text("[role=option]", name).await?;
            browser.press_here(&format!("{}\n", Key::Down)).await?;
            for words in ["stars is 3 in Redis and 1 in Postgres", "percent is 12 in Redis and 5 in", "currency is INR in Redis and EUR in", "max_stay is"] {
                browser.await_text("#differences", words).await?;
            }
            browser.await_count("main img, #demo", 0).await?;
            browser.review("rows").await?;
            let past = format!("Object.assign(document.getElementById('first-night'), {{value: '{}'}})", Pipeline::day(-70));
            browser.value_of(&format!("{past}.dispatchEvent(new Event('input'))")).await?;
            browser.press("#hotel", "\n").await?;
            browser.await_text("#nights", "are past").await?;
            browser.await_count("td.differs", 0).await?;

            browser.press("#replay-place", "404\n").await?;
            browser.await_text("#replay-outcome", "neither Redis nor Postgres has hotel 404").await?;
            browser.press("#replay-place", &format!("{}1\n", Key::Backspace.repeat(3))).await?;
            browser.await_text("#replay-outcome", "4 would be corrected").await?;
            browser.await_text("#replay-outcome", "stars 1").await?;
            browser.press("#start-replay", "  ").await?;
            browser.await_text("#replay-outcome [data-status=done]", "4 corrections sent").await?;
            pipeline.expect("(select count(*) from lastroom.runs where trigger = 'manual') = 2").await?;

            drop(workers);
            browser.press("#replay-scope", "R").await?;
            browser.press("#start-replay", " ").await?;
            browser.press("#replay-outcome .cancel", " ").await?;
            browser.await_text("#replay-outcome", "cancelled").await?;

            // The title is all that shows of a tab in the background.
            browser.value_of("Object.defineProperty(document, 'hidden', {value: true}) && 0").await?;
            drop(api);
            browser.await_true("document.title.includes('lost lastroom')").await?;
            browser.await_count("#nights [data-tone=good]", 0).await
        })
        .await
    })
    .await
}

#[tokio::test]
async fn a_mass_deletion_is_confirmed_only_after_a_prompt() -> Result<()> {
    Pipeline::run(Plan { mode: Mode::Direct, ..unattended() }, async |pipeline| {
        let _lastroom = pipeline.start_healthy().await?;
        pipeline.sql("truncate inventory").await?;
        Browser::run(pipeline, async |browser| {
            browser.open(&format!("/#token={TOKEN}")).await?;
            browser.press("#run-list .confirm", " ").await?;
            assert!(
                browser.client.get_alert_text().await?.contains("Guests will no longer see them")
            );
            browser.client.dismiss_alert().await?;
            pipeline
                .expect("not exists (select from lastroom.runs where deletes_confirmed)")
                .await?;
            browser.press("#run-list .confirm", " ").await?;
            browser.client.accept_alert().await?;
            browser.await_text("#cause", "healthy").await
        })
        .await
    })
    .await
}
