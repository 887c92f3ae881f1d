//! From a supplier's `[request]` to an HTTP request.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use minijinja::value::ValueKind;
use reqwest::{
    Client, Method, RequestBuilder, Url,
    header::{HeaderName, HeaderValue},
};
use serde::Deserialize;

use super::language::{ASKED, Expression, Scope, Text, is_absent};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: String,
    #[serde(default)]
    query: BTreeMap<String, String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// With one, the request is a POST.
    body: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth2Settings {
    url: String,
    client_id: String,
    client_secret: String,
    scope: Option<String>,
}

pub struct Template {
    url: Text,
    query: Vec<(String, Expression)>,
    headers: Vec<(HeaderName, Text)>,
    body: Option<Expression>,
    /// Where tokens come from, and the form that asks for one.
    oauth2: Option<(Text, Vec<(&'static str, Text)>)>,
}

fn url(template: &Text, scope: &Scope) -> Result<Url> {
    let url = Url::parse(&template.render(scope)?).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .context("its url is not an HTTP address")
}

impl Template {
    pub fn new<'a>(
        settings: &Settings,
        oauth2: Option<&OAuth2Settings>,
        environment: impl Iterator<Item = &'a String>,
    ) -> Result<Self> {
        let mut known = vec!["now", "page"];
        for name in environment.map(String::as_str) {
            ensure!(
                !known.contains(&name) && !ASKED.contains(&name),
                "environment.{name} hides a variable"
            );
            known.push(name);
        }
        let query = settings.query.iter().map(|(name, source)| {
            Ok((name.clone(), Expression::new(&format!("request.query.{name}"), source, &known)?))
        });
        let headers = settings.headers.iter().map(|(name, source)| {
            let setting = format!("request.headers.{name}");
            Ok((name.parse().context(setting.clone())?, Text::plain(&setting, source, &known)?))
        });
        let oauth2 = oauth2.map(|OAuth2Settings { url, client_id, client_secret, scope }| {
            let form = [
                ("client_id", Some(client_id)),
                ("client_secret", Some(client_secret)),
                ("scope", scope.as_ref()),
            ];
            let form = form.into_iter().filter_map(|(name, source)| {
                Some(
                    Text::plain(&format!("oauth2.{name}"), source?, &known)
                        .map(|text| (name, text)),
                )
            });
            anyhow::Ok((Text::url("oauth2.url", url, &known)?, form.collect::<Result<_>>()?))
        });
        Ok(Self {
            url: Text::url("request.url", &settings.url, &known)?,
            query: query.collect::<Result<_>>()?,
            headers: headers.collect::<Result<_>>()?,
            body: Expression::optional("request.body", &settings.body, &known)?,
            oauth2: oauth2.transpose()?,
        })
    }

    pub fn build(&self, client: &Client, scope: &Scope) -> Result<RequestBuilder> {
        let mut query = Vec::new();
        for (name, expression) in &self.query {
            let value = expression.value(scope)?;
            match value.kind() {
                ValueKind::Seq | ValueKind::Iterable => {
                    query.extend(value.try_iter()?.map(|item| (name, item.to_string())));
                }
                ValueKind::Bool => query.push((name, value.is_true().to_string())),
                _ => query.extend((!is_absent(&value)).then(|| (name, value.to_string()))),
            }
        }
        let method = if self.body.is_some() { Method::POST } else { Method::GET };
        let mut request = client.request(method, url(&self.url, scope)?).query(&query);
        for (name, text) in &self.headers {
            let mut value: HeaderValue =
                text.render(scope)?.parse().with_context(|| format!("request.headers.{name}"))?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        Ok(match &self.body {
            Some(body) => request.json(&body.value(scope)?),
            None => request,
        })
    }

    pub fn needs_token(&self) -> bool {
        self.oauth2.is_some()
    }

    pub fn build_for_token(&self, client: &Client, scope: &Scope) -> Result<RequestBuilder> {
        let (address, fields) = self.oauth2.as_ref().context("it has no [oauth2]")?;
        let mut form = vec![("grant_type", "client_credentials".to_owned())];
        for (name, text) in fields {
            form.push((name, text.render(scope)?));
        }
        Ok(client.post(url(address, scope)?).form(&form))
    }
}
