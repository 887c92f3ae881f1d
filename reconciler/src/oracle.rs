//! What the cache is compared with: the hotels API or, where there is none, Postgres.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use model::{Date, HotelAnswer, Id, Key, Stay};
use reqwest::{Client, StatusCode, Url, redirect::Policy};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use source::Source;

const BODY_BYTES_MAX: usize = 8 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HotelsApiSettings {
    /// Where the reconciler asks. It may hold a password.
    pub url: Option<SecretString>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Where the reference hotels API serves.
    pub listen: Option<SocketAddr>,
}

impl Default for HotelsApiSettings {
    fn default() -> Self {
        Self { url: None, timeout: Duration::from_secs(5), listen: None }
    }
}

#[derive(Clone)]
pub struct Oracle {
    api: Option<(Client, Url)>,
    source: Source,
}

impl Oracle {
    pub fn new(settings: &HotelsApiSettings, source: Source) -> Result<Self> {
        let connect = |url: &SecretString| {
            let url = Url::parse(url.expose_secret())
                .ok()
                .filter(|url| ["http", "https"].contains(&url.scheme()));
            let url = url.context("hotels_api.url is not a URL such as http://host:8082")?;
            let client = Client::builder().timeout(settings.timeout).redirect(Policy::none());
            anyhow::Ok((client.no_proxy().build()?, url))
        };
        Ok(Self { api: settings.url.as_ref().map(connect).transpose()?, source })
    }

    /// None for an unknown or inactive hotel.
    pub(crate) async fn answer(&self, hotel: &Id, date: Date) -> Result<Option<HotelAnswer>> {
        let Some((client, base)) = &self.api else {
            let stock = self.source.hotel_stock(hotel, Stay::one_night(date)).await?.pop();
            return Ok(stock.and_then(|stock| stock.answer(0)));
        };
        let mut url = base.clone();
        (url.path_segments_mut().expect("an http URL has a path").pop_if_empty()).extend([
            "v1",
            "hotels",
            hotel.as_str(),
            "availability",
        ]);
        let request = client.get(url).query(&[("check_in", date), ("check_out", date.tomorrow()?)]);
        let mut response = request.send().await.map_err(unreachable)?;
        if response.status() == StatusCode::NOT_FOUND {
            return self.confirm_absent(hotel).await.map(|()| None);
        }
        ensure!(response.status().is_success(), "the hotels API answered {}", response.status());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend(chunk);
            ensure!(
                body.len() <= BODY_BYTES_MAX,
                "the hotels API sent over {BODY_BYTES_MAX} bytes"
            );
        }
        serde_json::from_slice(&body).context("the hotels API's answer is not a hotel")
    }

    /// A wrong URL answers 404 too, and must not pass for a wrong cache.
    async fn confirm_absent(&self, hotel: &Id) -> Result<()> {
        let rows = self.source.rows(&[Key::Hotel(hotel.clone())]).await?;
        ensure!(
            !rows.iter().any(|(_, row)| row.hotel().is_some_and(|hotel| hotel.active)),
            "the hotels API answered 404 for hotel {hotel}, which Postgres has; is hotels_api.url right?"
        );
        Ok(())
    }
}

fn unreachable(error: reqwest::Error) -> anyhow::Error {
    anyhow!(error.without_url()).context("cannot reach the hotels API")
}
