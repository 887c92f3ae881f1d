//! The storefront, in a real browser and by keyboard.

use anyhow::{Result, ensure};
use fantoccini::key::Key;
use rig::{KEY, Pipeline, Plan, Shape, eventually};
use serde_json::json;

use crate::browser::Browser;

/// Two of the demo's cities, with nine rooms of each kind for 45 days.
async fn with_showcase(trial: impl AsyncFnOnce(&mut Pipeline) -> Result<()>) -> Result<()> {
    Pipeline::run(Plan { hotels: 0, ..super::plan(Shape::Rates) }, async |pipeline| {
        simulator::seed_showcase(&pipeline.pool).await?;
        pipeline
            .sql(
                "delete from hotels where id > 15; delete from rooms where hotel_id > 15;
                  delete from inventory where room_id > 1599 or stay_date > current_date + 45;
                  delete from rates where plan_id > 15999 or stay_date > current_date + 45;
                  update inventory set available = 9",
            )
            .await?;
        pipeline.add_key();
        pipeline.set("demo.key", KEY);
        pipeline.set("search.rates.EUR", "1");
        pipeline.set("search.rates.GBP", "1.2");
        trial(pipeline).await
    })
    .await
}

fn lisbon(more: &str) -> String {
    format!("/results?city=1&place=Lisbon&{}&{more}", Pipeline::stay(3, 5))
}

#[tokio::test]
async fn a_guest_books_the_last_room_and_another_tab_sees_it_go() -> Result<()> {
    with_showcase(async |pipeline| {
        pipeline.sql("update inventory set available = 1 where room_id = 401").await?;
        let _lastroom = pipeline.start_healthy().await?;
        Browser::run(pipeline, async |browser| {
            browser.open(&format!("/results?{}", Pipeline::stay(3, 5))).await?;
            browser.await_text(".places", "Barcelona").await?;
            browser.review("home").await?;
            browser.press("#destination", "lisbn").await?;
            browser.await_text("[role=option]", "12 hotels").await?;
            browser.press_here(&format!("{}\n", Key::Down)).await?;
            browser.await_text("#count", "12 hotels with rooms in Lisbon").await?;
            browser.await_text("[data-hotel='4']", "Last room left").await?;
            browser.review("results").await?;
            browser.press("#hotel-4", "\n").await?;
            browser.await_text("[data-room='401']", "Free cancellation until").await?;
            browser.press("[data-room='401'] summary", "\n").await?;
            browser.await_text("[data-room='401'] details", "City tax").await?;
            browser.review("hotel").await?;

            let (hotel_page, first) =
                (browser.client.current_url().await?, browser.client.window().await?);
            let second = browser.client.new_window(false).await?.handle;
            browser.client.switch_to_window(second.clone()).await?;
            browser.client.goto(hotel_page.as_str()).await?;
            browser.await_text("[data-room='401']", "Last room left").await?;
            browser.client.switch_to_window(first).await?;
            browser.press("#choose-401-4011", "\n").await?;
            browser.await_text("#quote", "just confirmed this price").await?;
            browser.review("checkout").await?;
            pipeline.sql("update rates set price = price + 5 where plan_id = 4011").await?;
            browser.press("#book", " ").await?;
            browser.await_text("#quote", "The price has changed").await?;
            pipeline
                .expect("(select min(available) from inventory where room_id = 401) = 1")
                .await?;
            browser.press("#book", "  ").await?;
            browser.await_text("h1", "You are booked").await?;
            pipeline.expect("(select count(*) from inventory where available = 0) = 2").await?;
            browser.client.refresh().await?;
            browser.await_text("h1", "You are booked").await?;

            let checkout = browser.client.current_url().await?;
            browser.client.switch_to_window(second).await?;
            browser.await_text("[data-room='401']", "Sold out").await?;
            browser.client.goto(checkout.as_str()).await?;
            browser.await_text("#quote", "no longer on offer").await
        })
        .await
    })
    .await
}

#[tokio::test]
async fn the_address_holds_the_search_and_a_days_price_is_that_of_its_list() -> Result<()> {
    with_showcase(async |pipeline| {
        let name = format!("<img src=x onerror=alert(1)> {}", "Long".repeat(20));
        pipeline
            .sql(&format!(
                "update hotels set name = '{name}' where id = 4; update rooms set name = '{name}'"
            ))
            .await?;
        let _lastroom = pipeline.start_healthy().await?;
        Browser::run(pipeline, async |browser| {
            browser.open(&lisbon("")).await?;
            browser.press("#more", " ").await?;
            browser.await_count("#results article", 12).await?;
            browser.await_text("[data-hotel='4'] h2", &name).await?;
            browser.await_count("main img", 0).await?;
            browser.press("#hotel-7", "\n").await?;
            browser.await_text("h1", "Quinta").await?;
            browser.client.back().await?;
            browser.await_true("document.activeElement.id == 'hotel-7'").await?;

            browser.press("#stars-4", " ").await?;
            browser.await_text("#count", "3 hotels").await?;
            browser.await_count("[id^=stars-]", 4).await?;
            browser.press("#board-breakfast", " ").await?;
            browser.press("#guests", " ").await?;
            browser.press("#more-rooms", " ").await?;
            browser.press("#more-children-2", "  ").await?;
            browser.review("guests").await?;
            browser.press("#done", " ").await?;
            browser.await_text("#guests", "4 adults · 2 children · 2 rooms").await?;

            browser.press("#dates", " ").await?;
            browser
                .press(&format!("#day-{}", Pipeline::day(3)), &format!("{} ", Key::Down))
                .await?;
            let day = format!("#day-{}[aria-pressed=true]", Pipeline::day(10));
            browser.await_text(&day, "€").await?;
            let title = browser.value_of(&format!("document.querySelector('{day}').title")).await?;
            let promised = title.as_str().and_then(|title| title.strip_prefix("from ")).unwrap();
            browser.review("dates").await?;
            browser.press("#done", " ").await?;
            browser.client.refresh().await?;
            browser.await_text(".price strong", promised).await?;
            browser.await_count("#filters :checked", 2).await?;
            browser.client.back().await?;
            browser.client.back().await?;
            browser.await_true("guests.textContent == '2 adults'").await?;

            browser.press("#dates", " ").await?;
            browser.press("[value=exact]", &Key::Right.to_string()).await?;
            browser.press("#done", " ").await?;
            browser.await_text(".deal", "Fri").await?;

            browser.set_width(390).await?;
            let first_hotel =
                "document.querySelector('.result').getBoundingClientRect().top + scrollY";
            browser
                .await_true(&format!("{first_hotel} < 300 && !filters.checkVisibility()"))
                .await?;
            browser.press("#show-filters", " ").await?;
            browser.await_text("#filters", "4 stars").await?;

            browser
                .emulate(
                    "setUserAgentOverride",
                    json!({"userAgent": "", "acceptLanguage": "de-DE"}),
                )
                .await?;
            browser.open(&lisbon("currency=gbp")).await?;
            browser
                .await_true(
                    r"/^\d+,\d\d\s£$/.test(document.querySelector('.price strong')?.textContent)",
                )
                .await
        })
        .await
    })
    .await
}

#[tokio::test]
async fn no_claim_outlives_its_answer_and_each_dead_end_is_in_a_guests_words() -> Result<()> {
    with_showcase(async |pipeline| {
        pipeline.sql("update inventory set available = 1").await?;
        let lastroom = pipeline.start_healthy().await?;
        Browser::run(pipeline, async |browser| {
            browser.open("/results?city=1&check_in=2020-02-30&check_out=x&party=2-300&party=4,&currency=XXQ&sort=1").await?;
            browser.await_text("#count", "hotels with rooms").await?;
            browser.await_text("#guests", "2 adults").await?;
            browser.press("#destination", "Atlantis\n").await?;
            browser.await_text("[role=alert]", "no city or hotel called “Atlantis”").await?;
            for (path, words) in [
                ("/results?city=Lisbon".into(), "no hotels in this place"),
                ("/results?hotel=404".into(), "no longer have this hotel"),
                (lisbon("max_price=1&amenity=moat"), "No hotel fits all your filters"),
                (lisbon("party=8"), "No room fits your party"),
            ] {
                browser.open(&path).await?;
                browser.await_text("main", words).await?;
            }

            // One hotel's unreadable row marks that hotel, and takes no other's claim.
            browser.open(&lisbon("")).await?;
            pipeline.sql("update plans set extra_adult = 'NaN' where id = 4013").await?;
            browser.await_text("[data-hotel='4']", "Prices are being updated").await?;
            browser.await_text("[data-hotel='8']", "Last room left").await?;
            browser.await_count("[data-hotel='4'] .persuasion", 0).await?;

            // No newer answer and no error can come now, so only the clock takes the claims away.
            lastroom.process.signal("STOP")?;
            eventually(async || {
                let list = browser.text("#results").await?;
                ensure!(list.contains("Elétrico") && !list.contains("Last room left"), "{list}");
                Ok(())
            })
            .await?;
            drop(lastroom);
            browser.await_text("#results", "cannot reach our rooms").await
        })
        .await
    })
    .await
}

#[tokio::test]
async fn suppliers_offers_join_the_list_and_their_price_can_be_checked() -> Result<()> {
    with_showcase(async |pipeline| {
        pipeline.sql("update inventory set available = 0 where room_id / 100 = 4").await?;
        let _mocks = pipeline.add_suppliers(&["alpha"]).await?;
        let lastroom = pipeline.start_healthy().await?;
        for user in ["search", "alpha"] {
            lastroom.await_broker(user, true).await?;
        }
        Browser::run(pipeline, async |browser| {
            browser.open(&lisbon("")).await?;
            // It is sold out with us, so our own first page does not have it.
            browser.await_text("[data-hotel='4']", "from Alpha").await?;
            browser.await_text("#count", "12 hotels with rooms").await?;
            let prices = r"[...document.querySelectorAll('.price strong')].map((it) => Number(it.textContent.replace(/[^\d.]/g, '')))";
            browser.await_true(&format!("{prices}.length == 10 && {prices}.every((it, at, all) => !at || it >= all[at - 1])")).await?;
            browser.press("#hotel-4", "\n").await?;
            browser.press("#supplied button", " ").await?;
            browser.await_text("#supplied", "Still €").await
        })
        .await
    })
    .await
}
